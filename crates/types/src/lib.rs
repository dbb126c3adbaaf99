//! SQL types, values and errors, with their text forms, casts and Arrow encodings.

mod cast;
mod civil;
mod civil_text;
mod collation;
mod compare;
mod compare_op;
mod conform;
mod conversion;
mod decimal;
mod decimal_text;
mod encoding;
mod error;
mod interval;
mod interval_text;
pub mod json;
mod key;
mod name;
mod native;
mod nested;
mod number;
mod scanner;
mod schema;
mod schema_rules;
mod size;
mod sql_type;
mod value;
mod value_array;
mod value_text;
mod zone;

pub use cast::{cast_array, cast_value};
pub use civil::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
pub use compare::compare;
pub use compare_op::CompareOp;
pub use conversion::{can_cast, can_coerce, cast_can_fail};
pub use decimal::{Rounding, divide_big};
pub use decimal_text::decimal_places;
pub use encoding::{INTERVAL_BYTES, UTC, element_field, struct_fields};
pub use error::{Error, Reason, Result, Span, ValueError, ValueResult, line_and_column};
pub use interval_text::IntervalField;
pub use key::{compare_values, float_key, key_type, to_key};
pub use name::{DatasetName, RoutineName, TableName};
pub use native::{Native, Raw};
pub use nested::{visible_elements, visible_field, with_nulls};
pub use number::{
    float_to_int64, format_float, format_general, parse_bool, parse_float, parse_int64,
};
pub use scanner::Scanner;
pub use schema::{Field, FieldId, FieldKind, Mode, TableSchema, TypeParameters};
pub use size::logical_bytes;
pub use sql_type::{Collation, StructField, Type};
pub use value::{BigNumeric, Date, DateTime, Interval, Numeric, Time, Timestamp, Value};
pub use value_array::{list_array, struct_array, values_to_array};
pub use value_text::{bytes_literal, string_literal};
pub use zone::TimeZone;
