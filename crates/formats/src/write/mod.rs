//! Writes rows in the formats that BigQuery exports.

mod public_arrow;

use collet_types::Error;

pub use public_arrow::PublicArrow;

fn geography(field: &str) -> Error {
    Error::not_implemented(format!("exporting the GEOGRAPHY column {field}"))
}

fn null_element(field: &str) -> Error {
    Error::invalid_query(format!(
        "Array cannot have a null element; error in writing field {field}"
    ))
}
