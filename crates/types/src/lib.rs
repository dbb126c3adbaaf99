//! SQL types, values and errors, with their text forms, casts and Arrow encodings.

mod encoding;
mod error;
mod name;
mod schema;
mod sql_type;
mod value;
mod zone;

pub use encoding::{INTERVAL_BYTES, UTC, element_field, struct_fields};
pub use error::{Error, Reason, Result, Span, ValueError, ValueResult};
pub use name::{DatasetName, TableName};
pub use schema::{Field, FieldId, FieldKind, Mode, TableSchema, TypeParameters};
pub use sql_type::{Collation, StructField, Type};
pub use value::{BigNumeric, Date, DateTime, Interval, Numeric, Time, Timestamp, Value};
pub use zone::TimeZone;
