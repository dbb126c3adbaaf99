//! SQL types, values and errors, with their text forms, casts and Arrow encodings.

mod compare_op;
mod conversion;
mod encoding;
mod error;
mod name;
mod native;
mod schema;
mod sql_type;
mod value;
mod value_array;
mod zone;

pub use compare_op::CompareOp;
pub use conversion::{can_cast, can_coerce, cast_can_fail};
pub use encoding::{INTERVAL_BYTES, UTC, element_field, struct_fields};
pub use error::{Error, Reason, Result, Span, ValueError, ValueResult};
pub use name::{DatasetName, TableName};
pub use native::{Native, Raw};
pub use schema::{Field, FieldId, FieldKind, Mode, TableSchema, TypeParameters};
pub use sql_type::{Collation, StructField, Type};
pub use value::{BigNumeric, Date, DateTime, Interval, Numeric, Time, Timestamp, Value};
pub use value_array::{list_array, struct_array, values_to_array};
pub use zone::TimeZone;
