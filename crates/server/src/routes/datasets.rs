//! The `datasets` methods.

use std::sync::Arc;

use axum::http::StatusCode;
use collet_types::{Error, Result};
use collet_warehouse::{Dataset, Labels};

use super::paging::page_by_id;
use crate::error::ApiResult;
use crate::request::{Call, Change, JsonBody, invalid_value};
use crate::wire::{choose, copy, dataset, without_nulls};

pub async fn insert(call: Call, JsonBody(body): JsonBody) -> ApiResult {
    let (identity, properties) = dataset::parse(&without_nulls(body))?;
    let name = identity.dataset_reference.dataset(&call.project())?;
    let created = call.warehouse.create_dataset(&call.principal, &name, properties).await?;
    Ok(dataset::render(&created).into())
}

pub async fn get(call: Call) -> ApiResult {
    Ok(dataset::render(&*call.warehouse.dataset(&call.principal, &call.dataset()).await?).into())
}

pub async fn list(call: Call) -> ApiResult {
    let wanted = label_filter(call.parameters.text("filter").unwrap_or_default())?;
    let with_hidden = call.parameters.flag("all")?;
    let mut datasets =
        call.warehouse.list_datasets(&call.principal, &call.project(), with_hidden).await?;
    datasets.retain(|dataset| has_labels(&dataset.properties.about.labels, &wanted));
    let names = ("bigquery#datasetList", "datasets");
    let id: fn(&Arc<Dataset>) -> &str = |dataset| &dataset.name.dataset;
    Ok(page_by_id(&call.parameters, names, &datasets, id, |listed| dataset::render_listed(listed))?
        .into())
}

/// Reads terms of the form `labels.NAME[:VALUE]`.
fn label_filter(filter: &str) -> Result<Vec<(&str, &str)>> {
    let terms = filter.split_whitespace().filter(|term| *term != "AND");
    terms
        .map(|term| {
            let label =
                term.strip_prefix("labels.").ok_or_else(|| invalid_value("filter", term))?;
            Ok(label.split_once(':').unwrap_or((label, "*")))
        })
        .collect()
}

fn has_labels(labels: &Labels, wanted: &[(&str, &str)]) -> bool {
    wanted.iter().all(|(name, wanted)| {
        labels.get(*name).is_some_and(|value| *wanted == "*" || value == wanted.trim_matches('"'))
    })
}

pub async fn update(call: Call, change: Change) -> ApiResult {
    let modes = [
        ("UPDATE_FULL", (true, true)),
        ("UPDATE_METADATA", (true, false)),
        ("UPDATE_ACL", (false, true)),
    ];
    let mode = choose("updateMode", call.parameters.text("updateMode"), &modes)?;
    let (sets_metadata, sets_access) = mode.unwrap_or((true, true));
    let edit = move |current: &Dataset| {
        let old = dataset::render(current);
        let new = change.apply(old.clone())?;
        let access = if sets_access { &new } else { &old }["access"].clone();
        let mut resource = if sets_metadata { new } else { old };
        resource["access"] = access;
        let (identity, mut properties) = dataset::parse(&without_nulls(resource))?;
        // The default window is rendered too, and sending it back does not choose it.
        if properties.time_travel_hours() == current.properties.time_travel_hours() {
            properties.max_time_travel_hours = current.properties.max_time_travel_hours;
        }
        if identity
            .location
            .is_some_and(|place| !place.eq_ignore_ascii_case(current.properties.location()))
        {
            return Err(Error::invalid("The location of a dataset cannot be changed"));
        }
        Ok(properties)
    };
    let changed = call.warehouse.update_dataset(&call.principal, &call.dataset(), edit).await?;
    Ok(dataset::render(&changed).into())
}

pub async fn delete(call: Call) -> ApiResult<StatusCode> {
    let with_contents = call.parameters.flag("deleteContents")?;
    call.warehouse.delete_dataset(&call.principal, &call.dataset(), with_contents).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The only method that is a POST to a dataset. Its name follows the dataset's, after a colon.
pub async fn undelete(call: Call, JsonBody(body): JsonBody) -> ApiResult {
    let mut name = call.dataset();
    let Some(dataset) = name.dataset.strip_suffix(":undelete") else {
        return Err(Error::not_found(format!("Not found: Method POST on dataset {name}")).into());
    };
    name.dataset = dataset.into();
    let deleted_ms = copy::time_ms(&body, "deletionTime")?;
    let restored = call.warehouse.undelete_dataset(&call.principal, &name, deleted_ms).await?;
    Ok(dataset::render(&restored).into())
}
