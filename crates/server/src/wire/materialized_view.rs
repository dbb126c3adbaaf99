//! The parts of the Table and Job resources that concern materialized views.

use collet_definitions::{MaterializedView, TableDefinition};
use collet_types::Result;
use collet_warehouse::ViewUse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Integer, int64, read, reference, required};
use crate::error::error_proto;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    query: Option<String>,
    enable_refresh: Option<bool>,
    refresh_interval_ms: Option<Integer>,
    allow_non_incremental_definition: bool,
}

/// Reads the `materializedView` of a table, if it has one.
pub fn parse(table: &Value) -> Result<Option<MaterializedView>> {
    let Some(message) = table.get("materializedView").filter(|message| !message.is_null()) else {
        return Ok(None);
    };
    let message: Message = read(message)?;
    let default = MaterializedView::new(required(message.query, "materializedView.query")?);
    Ok(Some(MaterializedView {
        enable_refresh: message.enable_refresh.unwrap_or(default.enable_refresh),
        refresh_interval_ms: (message.refresh_interval_ms)
            .map_or(default.refresh_interval_ms, |interval| interval.0),
        allow_non_incremental_definition: message.allow_non_incremental_definition,
        ..default
    }))
}

pub fn render(table: &mut Value, definition: &TableDefinition) {
    let Some(view) = definition.materialized_view() else { return };
    table["materializedView"] = json!({
        "query": view.sql,
        "lastRefreshTime": view.refreshed_ms().map(int64),
        "enableRefresh": view.enable_refresh,
        "refreshIntervalMs": int64(view.refresh_interval_ms),
        "allowNonIncrementalDefinition": view.allow_non_incremental_definition.then_some(true),
    });
    let watermark = view.refreshed_ms().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    table["materializedViewStatus"] = json!({
        "refreshWatermark": watermark.map(|time| format!("{time:.3}")),
        "lastRefreshStatus": view.refresh_error().map(error_proto),
    });
}

/// The `materializedViewStatistics` of a job.
pub fn render_uses(uses: &[ViewUse]) -> Option<Value> {
    let each = uses.iter().map(|used| {
        json!({
            "tableReference": reference::table(&used.view),
            "chosen": used.rejection.is_none(),
            "estimatedBytesSaved": used.bytes_saved.map(int64),
            "rejectedReason": used.rejection,
        })
    });
    (!uses.is_empty()).then(|| json!({ "materializedView": each.collect::<Value>() }))
}
