//! Whether a job and a dataset are in the same place.
//!
//! A job that states no location is recorded as being in the default one, where BigQuery would
//! infer it. So only a job somewhere else is held to its location.

use collet_definitions::DEFAULT_LOCATION;
use collet_types::{DatasetName, Error, Result};

use crate::jobs::Run;
use crate::lookup::in_location;

impl Run {
    pub(crate) fn stated_location(&self) -> Option<&str> {
        Some(self.job.location.as_str()).filter(|name| !name.eq_ignore_ascii_case(DEFAULT_LOCATION))
    }

    /// Whether the job states a location other than `location`.
    pub(crate) fn is_outside(&self, location: Option<&str>) -> bool {
        let both = self.stated_location().zip(location.filter(|name| !name.is_empty()));
        both.is_some_and(|(own, other)| !own.eq_ignore_ascii_case(other))
    }

    /// A dataset in another location is not found. One that is missing passes.
    pub(crate) fn require_location(&self, name: &DatasetName) -> Result<()> {
        let dataset = self.stated_location().and_then(|_| self.transaction.find_dataset(name));
        if dataset.is_some_and(|dataset| self.is_outside(dataset.properties.location.as_deref())) {
            let error = Error::not_found(format!("Not found: Dataset {name}"));
            return Err(in_location(error, &self.job.location));
        }
        Ok(())
    }
}
