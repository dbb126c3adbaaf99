//! The definition of a materialized view.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaterializedView {
    pub sql: String,
    pub enable_refresh: bool,
    pub refresh_interval_ms: i64,
    pub allow_non_incremental_definition: bool,
}
