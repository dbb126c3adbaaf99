//! One protobuf value as a SQL value, in each encoding that the Storage Write API takes.

use arrow::datatypes::i256;
use collet_types::{
    BigNumeric, Date, Interval, MICROS_PER_SECOND, Numeric, Result, Rounding, Time, TimeZone,
    Timestamp, Type, Value, parse_float,
};

use super::descriptor::{EnumNames, ProtoField, ProtoSchema, ProtoType, invalid};
use super::wire::{BYTES, Decoded, FIXED32, FIXED64, VARINT, Wire, last_field};
use crate::text::excerpt;

/// A value as the writer meant it, before it has a column's type.
#[derive(Clone, Copy)]
pub enum Given<'a> {
    Int(i128),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// How the values of one protobuf field are encoded.
pub enum Encoding {
    Plain(ProtoType),
    /// In a message such as `google.protobuf.Int64Value`.
    Wrapped(ProtoType),
    EnumName(EnumNames),
    /// `google.protobuf.Timestamp` or `Duration`, read as microseconds.
    SecondsAndNanos,
}

impl Encoding {
    /// `None` if the field's type cannot give values of `ty`.
    pub fn of(
        schema: &ProtoSchema,
        scope: &str,
        field: &ProtoField,
        ty: &Type,
    ) -> Result<Option<Self>> {
        // Clients nest a copy of a well-known type under a name such as google_protobuf_Duration.
        let last_name = field.type_name.rsplit(['.', '_']).next().unwrap_or_default();
        Ok(match (field.ty, last_name, ty) {
            (ProtoType::Message, "Timestamp", Type::Timestamp)
            | (ProtoType::Message, "Duration", Type::Interval) => Some(Self::SecondsAndNanos),
            (ProtoType::Message, ..) => {
                wrapped(last_name).filter(|inner| converts(*inner, ty)).map(Self::Wrapped)
            }
            (ProtoType::Enum, _, Type::String(_)) => {
                Some(Self::EnumName(schema.enum_names(scope, &field.type_name)?))
            }
            (plain, ..) => converts(plain, ty).then_some(Self::Plain(plain)),
        })
    }

    pub fn wire_type(&self) -> u64 {
        use ProtoType::*;
        match self {
            Self::Plain(Double | Fixed64 | SFixed64) => FIXED64,
            Self::Plain(Float | Fixed32 | SFixed32) => FIXED32,
            Self::Plain(String | Bytes) | Self::Wrapped(_) | Self::SecondsAndNanos => BYTES,
            Self::Plain(_) | Self::EnumName(_) => VARINT,
        }
    }

    #[inline]
    pub fn read<'a>(&'a self, wire: Wire<'a>) -> Decoded<Given<'a>> {
        match (self, wire) {
            (Self::Plain(ty), _) => plain(*ty, wire),
            (Self::Wrapped(ty), Wire::Bytes(message)) => {
                plain(*ty, last_field(message, 1)?.unwrap_or_else(|| zero(*ty)))
            }
            (Self::EnumName(names), Wire::Varint(number)) => match names.get(&(number as i32)) {
                Some(name) => Ok(Given::Text(name)),
                None => Err(format!("The enum has no value {}", number as i32)),
            },
            (Self::SecondsAndNanos, Wire::Bytes(message)) => {
                let part = |number| match last_field(message, number)? {
                    None => Ok(0),
                    Some(Wire::Varint(value)) => Ok(i128::from(value as i64)),
                    Some(_) => Err(wrong_wire_type()),
                };
                Ok(Given::Int(part(1)? * i128::from(MICROS_PER_SECOND) + part(2)? / 1000))
            }
            _ => Err(wrong_wire_type()),
        }
    }
}

/// What the descriptor says a field holds when it is absent, which is how proto3's zeros arrive.
pub fn default_value(
    schema: &ProtoSchema,
    scope: &str,
    field: &ProtoField,
    ty: &Type,
) -> Result<Option<Decoded<Value>>> {
    let Some(text) = field.default.as_deref() else { return Ok(None) };
    let bytes = unescape(text.as_bytes());
    let given = match field.ty {
        ProtoType::Enum if *ty == Type::Int64 => {
            let names = schema.enum_names(scope, &field.type_name)?;
            let found = names.iter().find(|(_, name)| *name == text);
            found.map(|(number, _)| Given::Int((*number).into()))
        }
        ProtoType::Enum | ProtoType::String => Some(Given::Text(text)),
        ProtoType::Bytes => bytes.as_deref().map(Given::Bytes),
        ProtoType::Bool => text.parse().ok().map(|value: bool| Given::Int(value.into())),
        ProtoType::Double => parse_float(text).ok().map(Given::Float),
        ProtoType::Float => parse_float(text).ok().map(|value| Given::Float((value as f32).into())),
        _ => text.parse().ok().map(Given::Int),
    };
    let given =
        given.ok_or_else(|| invalid(format!("field {} has a bad default", field.column)))?;
    Ok(Some(given.into_value(ty, Rounding::default())))
}

/// Undoes the C escapes that a descriptor writes bytes with.
fn unescape(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(&byte) = text.split_off_first() {
        let digits = text.iter().take(3).take_while(|digit| digit.is_ascii_digit()).count();
        bytes.push(match byte {
            b'\\' if digits > 0 => {
                u8::from_str_radix(str::from_utf8(text.split_off(..digits)?).ok()?, 8).ok()?
            }
            b'\\' => match *text.split_off_first()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                quoted @ (b'"' | b'\'' | b'\\') => quoted,
                _ => return None,
            },
            plain => plain,
        });
    }
    Some(bytes)
}

fn wrapped(name: &str) -> Option<ProtoType> {
    Some(match name {
        "BoolValue" => ProtoType::Bool,
        "BytesValue" => ProtoType::Bytes,
        "DoubleValue" => ProtoType::Double,
        "FloatValue" => ProtoType::Float,
        "Int32Value" => ProtoType::Int32,
        "Int64Value" => ProtoType::Int64,
        "StringValue" => ProtoType::String,
        "UInt32Value" => ProtoType::UInt32,
        "UInt64Value" => ProtoType::UInt64,
        _ => return None,
    })
}

fn zero(ty: ProtoType) -> Wire<'static> {
    match Encoding::Plain(ty).wire_type() {
        FIXED64 => Wire::Fixed64(0),
        FIXED32 => Wire::Fixed32(0),
        BYTES => Wire::Bytes(&[]),
        _ => Wire::Varint(0),
    }
}

fn converts(from: ProtoType, to: &Type) -> bool {
    use ProtoType as P;
    let is_decimal = matches!(to, Type::Numeric | Type::BigNumeric);
    let is_civil = matches!(to, Type::Time | Type::DateTime);
    let is_counted =
        is_decimal || matches!(to, Type::Bool | Type::Int64 | Type::Date | Type::Timestamp);
    match from {
        P::Bool => *to == Type::Bool,
        P::Enum => *to == Type::Int64,
        P::Double | P::Float => is_decimal || *to == Type::Float64,
        P::Bytes => is_decimal || *to == Type::Bytes,
        P::String => !matches!(to, Type::Bool | Type::Int64 | Type::Float64),
        P::Int64 | P::SInt64 | P::SFixed64 => is_counted || is_civil,
        P::Int32 | P::SInt32 | P::SFixed32 | P::UInt32 | P::Fixed32 | P::UInt64 | P::Fixed64 => {
            is_counted
        }
        P::Group | P::Message => false,
    }
}

#[inline]
fn plain(ty: ProtoType, wire: Wire<'_>) -> Decoded<Given<'_>> {
    use ProtoType as P;
    let zigzag = |value: u64| Given::Int(((value >> 1) as i64 ^ -((value & 1) as i64)).into());
    Ok(match (ty, wire) {
        (P::String, Wire::Bytes(bytes)) => {
            Given::Text(str::from_utf8(bytes).map_err(|_| "The string is not valid UTF-8")?)
        }
        (P::Bytes, Wire::Bytes(bytes)) => Given::Bytes(bytes),
        (P::Int64, Wire::Varint(bits)) | (P::SFixed64, Wire::Fixed64(bits)) => {
            Given::Int((bits as i64).into())
        }
        (P::UInt64 | P::Bool, Wire::Varint(bits)) | (P::Fixed64, Wire::Fixed64(bits)) => {
            Given::Int(bits.into())
        }
        (P::Int32 | P::Enum, Wire::Varint(bits)) => Given::Int((bits as i32).into()),
        (P::UInt32, Wire::Varint(bits)) => Given::Int((bits as u32).into()),
        (P::SInt32, Wire::Varint(bits)) => zigzag((bits as u32).into()),
        (P::SInt64, Wire::Varint(bits)) => zigzag(bits),
        (P::Fixed32, Wire::Fixed32(bits)) => Given::Int(bits.into()),
        (P::SFixed32, Wire::Fixed32(bits)) => Given::Int((bits as i32).into()),
        (P::Double, Wire::Fixed64(bits)) => Given::Float(f64::from_bits(bits)),
        (P::Float, Wire::Fixed32(bits)) => Given::Float(f32::from_bits(bits).into()),
        _ => return Err(wrong_wire_type()),
    })
}

#[cold]
pub fn wrong_wire_type() -> String {
    "The value is not encoded as the writer schema says".into()
}

impl Given<'_> {
    #[inline]
    pub fn into_value(self, ty: &Type, rounding: Rounding) -> Decoded<Value> {
        let value = match (self, ty) {
            (Given::Int(int), _) => of_integer(int, ty),
            (Given::Float(x), Type::Numeric) => Numeric::from_f64(x).ok().map(Value::Numeric),
            (Given::Float(x), Type::BigNumeric) => {
                BigNumeric::from_f64(x).ok().map(Value::BigNumeric)
            }
            (Given::Float(x), _) => Some(Value::Float64(x)),
            (Given::Text(text), Type::Numeric) if rounding != Rounding::default() => {
                let wide = BigNumeric::parse(text);
                let rounded = wide.and_then(|wide| wide.round(Numeric::SCALE.into(), rounding));
                rounded.and_then(BigNumeric::to_numeric).ok().map(Value::Numeric)
            }
            (Given::Text(text), _) => Value::parse(text, ty, &TimeZone::UTC).ok(),
            (Given::Bytes(bytes), Type::Numeric) => units(bytes)
                .and_then(i256::to_i128)
                .and_then(Numeric::from_units)
                .map(Value::Numeric),
            (Given::Bytes(bytes), Type::BigNumeric) => {
                units(bytes).map(|units| Value::BigNumeric(BigNumeric(units)))
            }
            (Given::Bytes(bytes), _) => Some(Value::Bytes(bytes.into())),
        };
        value.ok_or_else(|| self.refusal(ty))
    }

    #[cold]
    fn refusal(self, ty: &Type) -> String {
        match self {
            Given::Int(int) => format!("Invalid {ty} value: {int}"),
            Given::Float(x) => format!("Invalid {ty} value: {x:e}"),
            Given::Text(text) => format!("Invalid {ty} value: {}", excerpt(text)),
            Given::Bytes(bytes) => format!("Invalid {ty} value of {} bytes", bytes.len()),
        }
    }
}

#[inline]
fn of_integer(int: i128, ty: &Type) -> Option<Value> {
    let narrow = i64::try_from(int).ok();
    Some(match ty {
        Type::Bool => Value::Bool(int != 0),
        Type::Date => Value::Date(Date::new(narrow?)?),
        Type::Timestamp => Value::Timestamp(Timestamp::new(narrow?)?),
        Type::Time => Value::Time(packed_time(narrow?)?),
        Type::DateTime => {
            let (date, time) = (narrow? >> 37, packed_time(narrow? & ((1 << 37) - 1))?);
            Value::DateTime(Date::from_ymd(date >> 9, date >> 5 & 15, date & 31)?.at_time(time))
        }
        Type::Interval => Value::Interval(Interval::new(0, 0, int).ok()?),
        Type::Numeric => Value::Numeric(Numeric::from_units(int.checked_mul(Numeric::ONE.0)?)?),
        Type::BigNumeric => {
            Value::BigNumeric(BigNumeric(i256::from_i128(int).checked_mul(BigNumeric::ONE.0)?))
        }
        _ => Value::Int64(narrow?),
    })
}

/// Hours, minutes, seconds and microseconds, in 5, 6, 6 and 20 bits.
fn packed_time(bits: i64) -> Option<Time> {
    let (hour, minute, second) = (bits >> 32, bits >> 26 & 63, bits >> 20 & 63);
    let micros = bits & ((1 << 20) - 1);
    let is_valid = (0..24).contains(&hour) && second < 60 && micros < MICROS_PER_SECOND;
    Time::from_hms(hour, minute, second).filter(|_| is_valid).map(|time| Time(time.0 + micros))
}

/// A decimal's units, in little-endian two's complement.
fn units(bytes: &[u8]) -> Option<i256> {
    let mut wide = [if *bytes.last()? < 0x80 { 0 } else { 0xFF }; 32];
    wide.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(i256::from_le_bytes(wide))
}
