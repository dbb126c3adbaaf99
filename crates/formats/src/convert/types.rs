//! The SQL types that the Arrow types of a file stand for.

use arrow::datatypes::{DataType, FieldRef, Fields, IntervalUnit};
use collet_types::{Field, FieldKind, Mode, Result, Type};

use crate::{DecimalTarget, data_error};

/// The metadata key of a field whose 12 bytes are a Parquet interval.
pub const INTERVAL_MARK: &str = "collet.interval";

pub fn table_fields(fields: &Fields, decimal_targets: &[DecimalTarget]) -> Result<Vec<Field>> {
    let table_field = |field: &FieldRef| {
        let (mode, element) = match field.data_type() {
            DataType::List(element) => (Mode::Repeated, element),
            _ if field.is_nullable() => (Mode::Nullable, field),
            _ => (Mode::Required, field),
        };
        let kind = match element.data_type() {
            _ if element.metadata().contains_key(INTERVAL_MARK) => {
                FieldKind::Scalar(Type::Interval)
            }
            DataType::List(_) => {
                return Err(data_error(format!(
                    "Column {} is an array of arrays or maps, which BigQuery cannot load.",
                    field.name()
                )));
            }
            DataType::Struct(fields) => FieldKind::Record(table_fields(fields, decimal_targets)?),
            ty => FieldKind::Scalar(scalar_type(ty, decimal_targets).ok_or_else(|| {
                data_error(format!(
                    "Column {} has the type {ty}, which BigQuery cannot load.",
                    field.name()
                ))
            })?),
        };
        Ok(Field { kind, mode, ..Field::new(field.name(), &Type::STRING) })
    };
    fields.iter().map(table_field).collect()
}

/// The type that a column has unless a schema says otherwise.
pub fn scalar_type(ty: &DataType, decimal_targets: &[DecimalTarget]) -> Option<Type> {
    Some(match *ty {
        DataType::Boolean => Type::Bool,
        // A column of only NULLs is stored as integers.
        DataType::Null => Type::Int64,
        _ if ty.is_integer() => Type::Int64,
        _ if ty.is_floating() => Type::Float64,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => {
            decimal_type(i16::from(precision) - i16::from(scale), scale, decimal_targets)
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Type::STRING,
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => Type::Bytes,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time,
        DataType::Timestamp(..) => Type::Timestamp,
        DataType::Interval(IntervalUnit::MonthDayNano) => Type::Interval,
        DataType::Dictionary(_, ref values) => scalar_type(values, decimal_targets)?,
        _ => return None,
    })
}

/// The narrowest of the targets that holds every value, or else the widest.
fn decimal_type(whole_digits: i16, scale: i8, targets: &[DecimalTarget]) -> Type {
    let holds = |target: &&DecimalTarget| match target {
        DecimalTarget::Numeric => whole_digits <= 29 && scale <= 9,
        DecimalTarget::BigNumeric => whole_digits <= 38 && scale <= 38,
        DecimalTarget::String => true,
    };
    match targets.iter().filter(holds).min().or(targets.iter().max()) {
        None | Some(DecimalTarget::Numeric) => Type::Numeric,
        Some(DecimalTarget::BigNumeric) => Type::BigNumeric,
        Some(DecimalTarget::String) => Type::STRING,
    }
}
