//! Operators, and the mathematical, string, search, array, bit, hash, network and utility functions.
//!
//! Each function registers itself, so this crate exports nothing: link it with `use ... as _`.

mod array;
mod bits;
mod farmhash;
mod hash;
mod ip;
mod math;
mod ordering;
mod string;
mod url;
mod utility;

use collet_types::{ValueError, ValueResult};

/// Fails with `message` unless `condition` holds.
#[inline]
fn require(condition: bool, message: &str) -> ValueResult<()> {
    if condition { Ok(()) } else { Err(ValueError::new(message)) }
}
