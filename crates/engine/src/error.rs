//! Carries our errors through DataFusion's operators, and puts theirs in BigQuery's terms.

use collet_types::{Error, Result};
use datafusion_common::DataFusionError;

pub(crate) trait IntoOurs<T> {
    fn ours(self) -> Result<T>;
}

impl<T> IntoOurs<T> for datafusion_common::Result<T> {
    fn ours(self) -> Result<T> {
        self.map_err(|error| from_datafusion(&error))
    }
}

pub(crate) trait IntoDataFusion<T> {
    fn theirs(self) -> datafusion_common::Result<T>;
}

impl<T> IntoDataFusion<T> for Result<T> {
    fn theirs(self) -> datafusion_common::Result<T> {
        self.map_err(|error| DataFusionError::External(Box::new(error)))
    }
}

fn from_datafusion(error: &DataFusionError) -> Error {
    let mut causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match error.find_root() {
        DataFusionError::ResourcesExhausted(cause) => Error::resources_exceeded(format!(
            "Resources exceeded during query execution: The query could not be executed in the \
             allotted memory ({cause}). Raise --memory-limit to allow more."
        )),
        DataFusionError::IoError(cause) => spill_failure(cause),
        other => Error::internal(other.strip_backtrace()),
    }
}

pub(crate) fn spill_failure(cause: &std::io::Error) -> Error {
    Error::resources_exceeded(format!(
        "Resources exceeded during query execution: could not spill to disk: {cause}"
    ))
}
