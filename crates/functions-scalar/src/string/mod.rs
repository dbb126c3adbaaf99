//! Functions of STRING and BYTES.

mod build;
mod case;
mod code_points;
mod collated;
mod column;
mod contains;
mod encoding;
mod flat_regex;
mod format;
mod format_number;
mod json_scope;
mod like;
mod magnitude;
mod number_model;
mod re2;
mod regexp;
mod search;
mod similarity;
mod slice;
mod text_search;
mod units;

use collet_types::ValueResult;

/// BigQuery's limit on a row, which no one value may pass.
const MAX_VALUE_BYTES: usize = 100 << 20;

/// BigQuery's limit on text that is made from a count, as by `REPEAT`.
const MAX_GENERATED_BYTES: usize = 1 << 20;

#[inline]
fn check_size(bytes: usize) -> ValueResult<()> {
    crate::require(bytes <= MAX_VALUE_BYTES, "Output exceeds max allowed output size of 100MB")
}
