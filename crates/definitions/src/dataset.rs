//! A dataset's properties.

use collet_types::{Collation, Result, Rounding};
use serde::{Deserialize, Serialize};

use crate::{About, check_labels};

pub const DEFAULT_LOCATION: &str = "US";

const DEFAULT_TIME_TRAVEL_HOURS: u32 = 7 * 24;

/// Each `default_` is what a new table gets if it states none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatasetProperties {
    pub about: About,
    pub location: Option<String>,
    pub default_collation: Collation,
    pub default_rounding: Option<Rounding>,
    pub default_table_expiration_ms: Option<i64>,
    pub default_partition_expiration_ms: Option<i64>,
    /// Whether its name and its tables' names match in any letter case.
    pub is_case_insensitive: bool,
    /// Zero only in Collet's own datasets, which keep no history.
    pub max_time_travel_hours: Option<u32>,
}

impl DatasetProperties {
    pub fn location(&self) -> &str {
        self.location.as_deref().filter(|name| !name.is_empty()).unwrap_or(DEFAULT_LOCATION)
    }

    pub fn time_travel_hours(&self) -> u32 {
        self.max_time_travel_hours.unwrap_or(DEFAULT_TIME_TRAVEL_HOURS)
    }

    /// The catalog stores none that fail this.
    pub fn validate(&self) -> Result<()> {
        check_labels(&self.about.labels)
    }
}
