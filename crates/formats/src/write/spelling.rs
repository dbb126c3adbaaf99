//! One value as text, as BigQuery spells it in CSV and JSON files.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use collet_types::{DateTime, TimeZone, Value};

/// For any value but an ARRAY or a STRUCT. NULL has no text.
pub fn push_value(out: &mut String, value: &Value) {
    match value {
        Value::Null => {}
        Value::Float64(number) if number.is_nan() => out.push_str("NaN"),
        Value::Float64(f64::INFINITY) => out.push_str("Infinity"),
        Value::Float64(f64::NEG_INFINITY) => out.push_str("-Infinity"),
        // CAST drops this sign.
        Value::Float64(number) if *number == 0.0 && number.is_sign_negative() => {
            out.push_str("-0.0");
        }
        Value::Bytes(bytes) => STANDARD.encode_string(bytes, out),
        Value::DateTime(value) => _ = write!(out, "{}T{}", value.date(), value.time()),
        Value::Timestamp(value) => {
            let clock = DateTime(value.0);
            _ = write!(out, "{clock}");
            if clock.time().microsecond() > 0 {
                out.truncate(out.trim_end_matches('0').len());
            }
            out.push_str(" UTC");
        }
        Value::Range(bounds) => {
            for (before, bound) in ["[", ", "].into_iter().zip(bounds.iter()) {
                out.push_str(before);
                match bound {
                    Value::Null => out.push_str("UNBOUNDED"),
                    bound => push_value(out, bound),
                }
            }
            out.push(')');
        }
        _ => _ = write!(out, "{}", value.display(&TimeZone::UTC)),
    }
}
