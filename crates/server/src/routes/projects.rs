//! The `projects` methods.

use serde_json::json;

use super::paging::page_by_id;
use crate::error::ApiResult;
use crate::request::Call;

pub async fn list(call: Call) -> ApiResult {
    let projects = call.warehouse.list_projects(&call.principal).await?;
    let render = |id: &String| {
        json!({
            "kind": "bigquery#project",
            "id": id,
            "numericId": "0",
            "projectReference": { "projectId": id },
            "friendlyName": id,
        })
    };
    let names = ("bigquery#projectList", "projects");
    Ok(page_by_id(&call.parameters, names, &projects, String::as_str, render)?.into())
}
