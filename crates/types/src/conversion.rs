//! Which types convert to which: by CAST, and implicitly.

use crate::Type;

/// Whether `CAST` accepts the pair.
pub fn can_cast(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        _ if from.is_equivalent(to) => true,
        (Struct(_), Struct(_)) => fields_pair(from, to, can_cast),
        (Json | Geography | Array(_) | Struct(_), _) => false,
        (_, Json | Geography | Array(_) | Struct(_)) => false,
        (String(_), _) | (_, String(_)) => true,
        (Int64, Bool) | (Bool, Int64) => true,
        (Date | DateTime | Timestamp, Date | DateTime | Timestamp) => true,
        (DateTime | Timestamp, Time) => true,
        _ => from.is_numeric() && to.is_numeric(),
    }
}

/// Whether any expression of type `from` converts implicitly. Literals convert more freely.
pub fn can_coerce(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (Int64, Numeric | BigNumeric | Float64)
        | (Numeric, BigNumeric | Float64)
        | (BigNumeric, Float64)
        | (Date, DateTime) => true,
        _ => from.is_equivalent(to),
    }
}

/// Whether the cast raises an error for some value, in some time zone.
pub fn cast_can_fail(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        _ if can_coerce(from, to) => false,
        (Struct(_), Struct(_)) => !fields_pair(from, to, |from, to| !cast_can_fail(from, to)),
        (Bytes, String(_)) => true,
        (_, String(_)) | (String(_), Bytes) | (Int64, Bool) | (Bool, Int64) => false,
        (DateTime, Date) | (_, Time) => matches!(from, String(_)),
        _ => true,
    }
}

fn fields_pair(from: &Type, to: &Type, test: fn(&Type, &Type) -> bool) -> bool {
    let (from, to) = (from.fields().unwrap_or_default(), to.fields().unwrap_or_default());
    from.len() == to.len() && from.iter().zip(to).all(|(from, to)| test(&from.ty, &to.ty))
}
