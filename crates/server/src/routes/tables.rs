//! The `tables` and `tabledata` methods.

use axum::http::{HeaderMap, StatusCode};
use collet_warehouse::{Table, select_fields};
use serde_json::{Value, json};

use super::paging::page_by_id;
use crate::error::ApiResult;
use crate::request::{Call, JsonBody, check_etag};
use crate::wire::rows::PageRequest;
use crate::wire::{merge, required, table, without_nulls};

pub async fn insert(call: Call, JsonBody(body): JsonBody) -> ApiResult {
    let (reference, definition) = table::parse(&without_nulls(body))?;
    let name = call.dataset().table(required(reference.table_id, "tableReference.tableId")?);
    let created = call.warehouse.create_table(&call.principal, &name, definition).await?;
    Ok(table::render(&created).into())
}

pub async fn get(call: Call) -> ApiResult {
    let mut found = call.warehouse.table(&call.principal, &call.table()).await?;
    if let Some(fields) = call.parameters.text("selectedFields") {
        let schema = &mut found.definition.schema;
        *schema = select_fields(schema, fields)?;
    }
    Ok(table::render(&found).into())
}

pub async fn list(call: Call) -> ApiResult {
    let tables = call.warehouse.list_tables(&call.principal, &call.dataset()).await?;
    let names = ("bigquery#tableList", "tables");
    let id: fn(&Table) -> &str = |table| &table.name.table;
    Ok(page_by_id(&call.parameters, names, &tables, id, table::render_listed)?.into())
}

pub async fn patch(call: Call, headers: HeaderMap, JsonBody(body): JsonBody) -> ApiResult {
    change(call, headers, body, merge).await
}

pub async fn update(call: Call, headers: HeaderMap, JsonBody(body): JsonBody) -> ApiResult {
    change(call, headers, body, |resource, body| *resource = body).await
}

async fn change(
    call: Call,
    headers: HeaderMap,
    body: Value,
    apply: fn(&mut Value, Value),
) -> ApiResult {
    let edit = move |current: &Table| {
        check_etag(&headers, &current.etag)?;
        let mut resource = table::render(current);
        apply(&mut resource, body.clone());
        let (_, mut definition) = table::parse(&without_nulls(resource))?;
        if body["schema"].is_null() {
            definition.schema = current.definition.schema.clone();
        }
        Ok(definition)
    };
    let changed = call.warehouse.update_table(&call.principal, &call.table(), edit).await?;
    Ok(table::render(&changed).into())
}

pub async fn delete(call: Call) -> ApiResult<StatusCode> {
    call.warehouse.delete_table(&call.principal, &call.table()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn list_rows(call: Call) -> ApiResult {
    let page = PageRequest::from_parameters(&call.parameters)?;
    let fields = call.parameters.text("selectedFields");
    let rows = call.warehouse.rows(&call.principal, &call.table(), page.start, fields).await?;
    Ok(page.reply(json!({ "kind": "bigquery#tableDataList" }), rows).await?)
}
