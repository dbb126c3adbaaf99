//! JSON Lines files: one object on each line.

mod detect;
mod node;
mod rows;

pub use detect::detect;
pub use rows::read;
