//! Users' JavaScript functions and aggregates, on QuickJS.
//!
//! A job registers each function with its [`Sandbox`], and gets a handle. The plan then calls one
//! of this crate's fixed functions with that handle among the arguments.
//!
//! Invariant: a script reaches nothing but the language's own library, and no other script.

mod aggregate;
mod convert;
mod instance;
mod sandbox;
mod scalar;

pub use aggregate::AGGREGATE;
pub use sandbox::{Limits, Sandbox};
pub use scalar::{CONSTANT, SCALAR};

/// Which argument of `function` is the handle, if it is one of this crate's.
pub fn handle_position(function: &collet_functions::Function) -> Option<usize> {
    let positions = [(&SCALAR, 0), (&CONSTANT, 0), (&AGGREGATE, 1)];
    positions.into_iter().find(|(own, _)| *own == function).map(|(_, position)| position)
}
