//! The procedures that `CALL` finds without their having been created.

use collet_types::{Error, Result, Value};

use super::Execution;

impl Execution<'_> {
    /// `name` is in upper case, as `BQ.JOBS.CANCEL`. The call is a statement with its own commit.
    pub(super) async fn built_in_procedure(
        &mut self,
        name: &str,
        arguments: &[Value],
    ) -> Result<()> {
        match (name, arguments) {
            ("BQ.REFRESH_EXTERNAL_METADATA_CACHE", _) => Err(Error::not_implemented(name)),

            _ => Err(Error::invalid_query(format!(
                "Procedure not found: {name}, with these {} arguments",
                arguments.len()
            ))),
        }
    }
}
