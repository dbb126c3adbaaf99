//! Compact encodings of columns, and the kernels that work on them.
//!
//! A *packed* column is an Arrow array with a SQL type's values, in one of these encodings or in
//! the canonical one. Two batches of one column may differ in theirs.
//!
//! | SQL type | Encoding |
//! | --- | --- |
//! | INT64 | Int8, Int16, Int32 |
//! | NUMERIC | Decimal32 or Decimal64, with a scale from 0 to 9. The precision means nothing |
//! | STRING, BYTES and their kin | A dictionary, with UInt8, UInt16 or UInt32 codes |
//! | ARRAY, STRUCT | Packed children; a dictionary, which picks rows without copying them |
//!
//! Invariant: a dictionary's row is NULL exactly if its code is, so `nulls()` holds for any array.
//! Its values are no dictionary themselves. They may repeat, and may be unused.

mod arithmetic;
mod blend;
mod compare;
mod dictionary;
mod footprint;
mod numbers;
mod pack;
mod pick;
mod simd;
mod slots;
mod unpack;
mod views;

pub use arithmetic::{Arithmetic, as_numeric};
pub use blend::blend;
pub use compare::{compare_columns, compare_to_constant};
pub use dictionary::{Coded, dictionary};
pub use footprint::{Footprint, unpacked_bytes};
pub use numbers::{Numbers, Units, extremes, map};
pub use pack::{narrowest, pack, with_fewest_decimals};
pub use pick::{Subset, concat, copy, runs, take, true_rows};
pub use simd::{bits_at, bits_where, compress, set_rows, vectorized};
pub use unpack::{detach, is_packed, unpack, unpack_all};
pub use views::{ViewList, Views};
