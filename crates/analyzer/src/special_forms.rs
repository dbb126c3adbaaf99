//! Lists the built-ins that the analyzer resolves itself, so that the registry does not hold them.

use crate::expr::{MATCH_FUNCTIONS, SPECIAL_FUNCTIONS};
use crate::query::TABLE_FUNCTIONS;

/// Their names, under the name of each kind.
pub fn special_forms() -> [(&'static str, Vec<&'static str>); 4] {
    [
        ("Conditions, errors and types", SPECIAL_FUNCTIONS.into()),
        ("Syntax", vec!["ARRAY", "CAST", "EXTRACT", "GROUPING", "SAFE_CAST"]),
        ("In MATCH_RECOGNIZE", MATCH_FUNCTIONS.into()),
        ("Table", TABLE_FUNCTIONS.map(|(name, _)| name).into()),
    ]
}
