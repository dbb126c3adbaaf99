//! Rows as JSON Lines. A field that is NULL is left out.

use std::fmt::{self, Write};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use collet_types::json::write_string;
use collet_types::{Field, FieldKind, Mode, Result, Type, Value};

use super::null_element;
use super::spelling::push_value;

/// Writes the objects of a row, a STRUCT or a RANGE.
pub struct JsonEncoder {
    members: Vec<Member>,
}

struct Member {
    name: String,
    /// The name in quotes, and a colon.
    key: String,
    is_repeated: bool,
    element: Element,
}

enum Element {
    Scalar(Type),
    Object(JsonEncoder),
}

impl JsonEncoder {
    pub fn new(fields: &[Field]) -> Self {
        Self { members: fields.iter().map(Member::new).collect() }
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<String> {
        let mut out = String::new();
        for row in 0..batch.num_rows() {
            self.push_object(&mut out, batch.columns(), row)?;
            out.push('\n');
        }
        Ok(out)
    }

    fn push_object(&self, out: &mut String, columns: &[ArrayRef], row: usize) -> Result<()> {
        out.push('{');
        let given = self.members.iter().zip(columns);
        let given = given.filter(|(member, array)| member.is_repeated || array.is_valid(row));
        for (index, (member, array)) in given.enumerate() {
            out.extend((index > 0).then_some(','));
            out.push_str(&member.key);
            match member.is_repeated {
                true => member.push_array(out, array, row)?,
                false => member.push_element(out, array, row)?,
            }
        }
        out.push('}');
        Ok(())
    }
}

impl Member {
    fn new(field: &Field) -> Self {
        let element = match &field.kind {
            FieldKind::Record(fields) => Element::Object(JsonEncoder::new(fields)),
            FieldKind::Scalar(Type::Range(bound)) => Element::Object(JsonEncoder::new(
                &["start", "end"].map(|name| Field::new(name, bound)),
            )),
            FieldKind::Scalar(ty) => Element::Scalar(ty.clone()),
        };
        let mut key = String::new();
        _ = write_string(&mut WithoutMarkup(&mut key), &field.name);
        key.push(':');
        Self { name: field.name.clone(), key, is_repeated: field.mode == Mode::Repeated, element }
    }

    fn push_array(&self, out: &mut String, array: &ArrayRef, row: usize) -> Result<()> {
        let list = array.as_list::<i32>();
        let start = list.offsets()[row] as usize;
        let end = if list.is_null(row) { start } else { list.offsets()[row + 1] as usize };
        out.push('[');
        for at in start..end {
            if list.values().is_null(at) {
                return Err(null_element(&self.name));
            }
            out.extend((at > start).then_some(','));
            self.push_element(out, list.values(), at)?;
        }
        out.push(']');
        Ok(())
    }

    fn push_element(&self, out: &mut String, array: &ArrayRef, row: usize) -> Result<()> {
        let text = || array.as_string_view().value(row);
        match &self.element {
            Element::Object(object) => object.push_object(out, array.as_struct().columns(), row)?,
            Element::Scalar(Type::String(_)) => _ = write_string(&mut WithoutMarkup(out), text()),
            Element::Scalar(Type::Json) => _ = WithoutMarkup(out).write_str(text()),
            Element::Scalar(ty) => {
                let value = Value::from_array(array, row, ty);
                // Even INT64 is a string, as many readers would round a number.
                let quote = match value {
                    Value::Bool(_) => "",
                    Value::Float64(number) if number.is_finite() => "",
                    _ => "\"",
                };
                out.push_str(quote);
                push_value(out, &value);
                out.push_str(quote);
            }
        }
        Ok(())
    }
}

/// Escapes `<`, `>` and `&` in JSON text, where they can stand only inside strings.
struct WithoutMarkup<'a>(&'a mut String);

impl Write for WithoutMarkup<'_> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while let Some(at) = memchr::memchr3(b'<', b'>', b'&', text.as_bytes()) {
            write!(self.0, "{}\\u{:04x}", &text[..at], text.as_bytes()[at])?;
            text = &text[at + 1..];
        }
        self.0.write_str(text)
    }
}
