//! The JSON functions.
//!
//! A JSON value is its canonical text. Functions that read scan that text, or a STRING's, without
//! building a tree; functions that change it parse it, and write it back.
//!
//! Each function registers itself, so this crate exports nothing: link it with `use ... as _`.

mod absence;
mod construct;
mod convert;
mod encode;
mod extract;
mod inspect;
mod mutate;
mod path;
mod scan;

use collet_types::ValueResult;
use collet_types::json::{Json, MAX_DEPTH, WideNumbers, too_deep};

/// The tree of a JSON value.
fn tree(canonical: &str) -> ValueResult<Json> {
    Json::parse(canonical, WideNumbers::Round)
}

/// The JSON value of a tree.
fn canonical(json: &Json) -> ValueResult<String> {
    if json.depth() > MAX_DEPTH { Err(too_deep()) } else { Ok(json.to_text()) }
}
