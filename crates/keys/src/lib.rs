//! Hashes and numbers the keys that rows are grouped or joined by.
//!
//! Key columns may be packed, and are equal if their values are: NULL equals NULL. Floats, collated
//! strings and the like must have been through `collet_types::to_key`.

mod column;
mod combined;
mod direct;
mod hash;
mod integers;
mod row_table;
mod runs;
mod stored;
mod table;

pub use combined::Combination;
pub use hash::{Hashes, hash_rows};
pub use integers::{IntegerSet, integer_range};
pub use row_table::RowTable;
pub use table::{KeyTable, MISSING};
