//! BigQuery's mapping between SQL and JavaScript values. Aggregates have their own for INT64 and
//! BYTES.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use collet_types::{
    Date, DateTime, MICROS_PER_DAY, TimeZone, Timestamp, Type, Value, ValueError, float_to_int64,
};
use rquickjs::{Array, BigInt, IntoJs, Object, TypedArray, Value as Js};

use crate::instance::{Entered, Fault, Outcome, exceeded};

const MAX_EXACT_INTEGER: u64 = 1 << 53;
/// What each value counts towards the limit on a result, besides its text.
const VALUE_BYTES: usize = 8;

impl<'js> Entered<'_, 'js> {
    pub fn to_js(&self, value: &Value, ty: &Type) -> Outcome<Js<'js>> {
        let (ctx, is_aggregate) = (&self.ctx, self.script.is_aggregate());
        let text = || value.display(&TimeZone::UTC).to_string();
        Ok(match value {
            Value::Null => Js::new_null(ctx.clone()),
            Value::Bool(value) => Js::new_bool(ctx.clone(), *value),
            Value::Float64(value) => Js::new_float(ctx.clone(), *value),
            Value::Int64(value) if is_aggregate => {
                BigInt::from_i64(ctx.clone(), *value)?.into_value()
            }
            Value::Numeric(_) | Value::BigNumeric(_) => match text().parse::<i64>() {
                Ok(whole) if whole.unsigned_abs() <= MAX_EXACT_INTEGER => {
                    Js::new_float(ctx.clone(), whole as f64)
                }
                _ => text().into_js(ctx)?,
            },
            Value::String(text) => text.as_str().into_js(ctx)?,
            Value::Bytes(bytes) if is_aggregate => {
                TypedArray::<u8>::new_copy(ctx.clone(), bytes)?.into_value()
            }
            Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into_js(ctx)?,
            Value::Date(Date(days)) => {
                self.call("date", ((i64::from(*days) * MICROS_PER_DAY / 1000) as f64,))?
            }
            Value::Timestamp(Timestamp(micros)) | Value::DateTime(DateTime(micros)) => {
                self.call("date", (micros.div_euclid(1000) as f64, micros.rem_euclid(1000) as i32))?
            }
            Value::Json(text) => ctx.json_parse(text.as_str())?,
            Value::Array(elements) => {
                let element_type = ty.element().unwrap_or(ty);
                self.array(elements.iter().map(|element| (element, element_type)))?.into_value()
            }
            Value::Struct(values) => {
                let object = Object::new(ctx.clone())?;
                for (field, value) in ty.fields().unwrap_or_default().iter().zip(values) {
                    object.set(field.name.as_str(), self.to_js(value, &field.ty)?)?;
                }
                object.into_value()
            }
            _ => text().into_js(ctx)?,
        })
    }

    pub fn array<'v>(
        &self,
        values: impl Iterator<Item = (&'v Value, &'v Type)>,
    ) -> Outcome<Array<'js>> {
        let array = Array::new(self.ctx.clone())?;
        for (index, (value, ty)) in values.enumerate() {
            array.set(index, self.to_js(value, ty)?)?;
        }
        Ok(array)
    }

    /// What a call returned, once it is settled, and roughly its size.
    pub fn result(&self, returned: Js<'js>, ty: &Type) -> Outcome<(Value, usize)> {
        let settled = match returned.as_promise() {
            Some(promise) => promise.finish()?,
            None => returned,
        };
        let mut bytes = 0;
        Ok((self.to_sql(settled, ty, &mut bytes)?, bytes))
    }

    fn to_sql(&self, js: Js<'js>, ty: &Type, bytes: &mut usize) -> Outcome<Value> {
        self.count(bytes, VALUE_BYTES)?;
        if js.is_null() || js.is_undefined() {
            return Ok(Value::Null);
        }
        let value = match ty {
            Type::Array(element) => match js.as_array() {
                Some(array) => {
                    // `Array::len` panics beyond 2^31.
                    let length: f64 = array.as_object().get("length")?;
                    let element = |index| self.to_sql(array.get(index)?, element, bytes);
                    Some(Value::Array((0..length as usize).map(element).collect::<Outcome<_>>()?))
                }
                None => None,
            },
            Type::Struct(fields) => match js.as_object().filter(|_| !js.is_array()) {
                Some(object) => {
                    let values = fields.iter().map(|field| {
                        self.to_sql(object.get(field.name.as_str())?, &field.ty, bytes)
                    });
                    Some(Value::Struct(values.collect::<Outcome<_>>()?))
                }
                None => None,
            },
            _ => self.to_scalar(&js, ty)?,
        };
        let Some(value) = value else {
            let text: String = self.text(&js)?.chars().take(100).collect();
            let shown = if js.is_string() { format!("{text:?}") } else { text };
            let name = self.script.signature();
            let message = format!("Failed to coerce output value {shown} to type {ty} at {name}");
            return Err(Fault::Sql(ValueError::new(message).into()));
        };
        match &value {
            Value::String(text) | Value::Json(text) => self.count(bytes, text.len())?,
            Value::Bytes(content) => self.count(bytes, content.len())?,
            _ => {}
        }
        Ok(value)
    }

    /// `None` if `js` is no value of `ty`.
    fn to_scalar(&self, js: &Js<'js>, ty: &Type) -> Outcome<Option<Value>> {
        let parse = |text: &str| Value::parse(text, ty, &TimeZone::UTC).ok();
        Ok(match (ty, js.as_number()) {
            (Type::Float64, Some(number)) => Some(Value::Float64(number)),
            (Type::Int64, Some(number)) => float_to_int64(number).ok().map(Value::Int64),
            (Type::String(_), _) => Some(Value::String(self.text(js)?)),
            (Type::Json, _) => match self.ctx.json_stringify(js.clone())? {
                Some(text) => parse(&text.to_string()?),
                None => None,
            },
            (Type::Bytes, _) if js.is_string() => {
                BASE64_STANDARD.decode(self.text(js)?).ok().map(Value::Bytes)
            }
            (Type::Bytes, _) => match js.as_object().and_then(Object::as_typed_array::<u8>) {
                Some(array) => {
                    let byte = |index| array.as_object().get::<_, u8>(index);
                    let length: u32 = array.as_object().get("length")?;
                    Some(Value::Bytes((0..length).map(byte).collect::<rquickjs::Result<_>>()?))
                }
                None => None,
            },
            (Type::Date | Type::DateTime | Type::Timestamp, _) if js.is_object() => {
                let civil: Option<String> = self.call("civil", (js.clone(),))?;
                civil.and_then(|text| match ty {
                    Type::Date => parse(text.split(' ').next()?),
                    _ => parse(&text),
                })
            }
            _ if js.is_object() => None,
            _ => parse(&self.text(js)?),
        })
    }

    fn text(&self, js: &Js<'js>) -> Outcome<String> {
        match js.as_string().map(rquickjs::String::to_string) {
            Some(Ok(text)) => Ok(text),
            _ => self.call("text", (js.clone(),)),
        }
    }

    fn count(&self, bytes: &mut usize, more: usize) -> Outcome<()> {
        *bytes += more;
        let limit = self.script.limits.output_bytes;
        if *bytes > limit {
            let (name, limit) = (self.script.signature(), limit >> 20);
            return Err(Fault::Sql(exceeded(format!(
                "UDF output too large: one call of {name} returned more than {limit} MiB"
            ))));
        }
        Ok(())
    }
}
