//! The function registry and the machinery that every built-in shares.

pub mod aggregate;
mod call;
mod function;
pub mod window;

pub use call::{Call, Context, Datum};
pub use function::{Body, Function, Kernel, Volatility};
