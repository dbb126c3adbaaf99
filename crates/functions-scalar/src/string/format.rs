//! `FORMAT`: parses the format string, checks the arguments, and writes each specifier.

use std::iter::repeat_n;

use arrow::array::ArrayRef;
use collet_functions::{Call, Prepare, Reader, Shape, Writer, builtin, each_row};
use collet_types::{Error, Result, TimeZone, Type, Value, ValueError, ValueResult, json};

use super::format_number::{Flags, fraction, integer};
use super::units::Units;
use super::{MAX_GENERATED_BYTES, check_size};
use crate::require;

/// A width or a precision.
#[derive(Clone, Copy, PartialEq)]
enum Size {
    Absent,
    Given(i64),
    /// `*`: the next argument.
    Argument,
}

struct Specifier {
    flags: Flags,
    width: Size,
    precision: Size,
    conversion: char,
}

struct Template {
    source: String,
    /// Literal text, and the specifier that follows it.
    pieces: Vec<(String, Specifier)>,
    end: String,
}

impl Prepare for Template {
    type Source = str;

    fn prepare(source: &str) -> ValueResult<Self> {
        let (mut pieces, mut literal, mut rest) = (Vec::new(), String::new(), source);
        while let Some((before, after)) = rest.split_once('%') {
            literal.push_str(before);
            rest = after.trim_start_matches(['-', '+', ' ', '#', '0', '\'']);
            let flags = Flags::new(&after[..after.len() - rest.len()]);
            let width = parse_size(&mut rest).unwrap_or(Size::Absent);
            let precision = rest.strip_prefix('.').map_or(Size::Absent, |digits| {
                rest = digits;
                parse_size(&mut rest).unwrap_or(Size::Given(0))
            });
            match rest.chars().next() {
                Some('%') => literal.push('%'),
                Some(conversion) if "dioxXfFeEgGpPstT".contains(conversion) => {
                    let specifier = Specifier { flags, width, precision, conversion };
                    pieces.push((std::mem::take(&mut literal), specifier));
                }
                Some(other) => {
                    return Err(ValueError::new(format!(
                        "Invalid format specifier character \"{other}\" in FORMAT string: {source:?}"
                    )));
                }
                None => return Err(ValueError::new(format!("Invalid FORMAT string: {source:?}"))),
            }
            rest = &rest[1..];
        }
        Ok(Template { source: source.into(), pieces, end: literal + rest })
    }
}

fn parse_size(rest: &mut &str) -> Option<Size> {
    if let Some(after) = rest.strip_prefix('*') {
        *rest = after;
        return Some(Size::Argument);
    }
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then(|| Size::Given(digits.parse().unwrap_or(i64::MAX)))
}

impl Template {
    /// `types` are those of the arguments after the format string.
    fn check(&self, types: &[Type]) -> ValueResult<()> {
        let conversions = self.pieces.iter().flat_map(|(_, specifier)| {
            let sizes = [specifier.width, specifier.precision].into_iter();
            sizes.filter(|size| *size == Size::Argument).map(|_| 'd').chain([specifier.conversion])
        });
        let (expected, got) = (conversions.clone().count() + 1, types.len() + 1);
        if expected != got {
            return Err(ValueError::new(format!(
                "Too {} arguments to FORMAT for pattern {:?}; Expected {expected}; Got {got}",
                if got < expected { "few" } else { "many" },
                self.source
            )));
        }
        for (position, (conversion, ty)) in (2..).zip(conversions.zip(types)) {
            let expected = match conversion.to_ascii_lowercase() {
                'd' | 'i' | 'o' | 'x' if *ty != Type::Int64 => "integer",
                'f' | 'e' | 'g' if !ty.is_numeric() || *ty == Type::Int64 => "FLOAT64",
                's' if !matches!(ty, Type::String(_)) => "STRING",
                'p' if *ty != Type::Json => "JSON",
                _ => continue,
            };
            return Err(ValueError::new(format!(
                "Invalid type for argument {position} to FORMAT; Expected {expected}; Got {ty}"
            )));
        }
        Ok(())
    }
}

type Arguments<'a> = dyn Iterator<Item = (Value, &'a Type)> + 'a;

impl Specifier {
    /// `None` if a NULL argument makes the whole result NULL.
    fn write(&self, arguments: &mut Arguments<'_>, out: &mut String) -> ValueResult<Option<()>> {
        let [Some(width), Some(precision)] = [self.width, self.precision].map(|size| match size {
            Size::Absent => Some(None),
            Size::Given(size) => Some(Some(size)),
            Size::Argument => match arguments.next()? {
                (Value::Int64(size), _) => Some(Some(size)),
                _ => None,
            },
        }) else {
            return Ok(None);
        };
        let (width, precision) =
            (width.unwrap_or(0), precision.and_then(|p| usize::try_from(p).ok()));
        require(
            (width.unsigned_abs() as usize).max(precision.unwrap_or(0)) <= MAX_GENERATED_BYTES,
            "Output of FORMAT exceeds max allowed output size of 1MB",
        )?;
        let Some((value, ty)) = arguments.next() else { return Ok(None) };
        let text = |text: &str| {
            (String::new(), text.first_units(precision.unwrap_or(usize::MAX)).to_owned(), false)
        };
        let (prefix, body, takes_zeros) = match (self.conversion, &value) {
            ('T', _) => text(&value.to_sql(ty)),
            ('t', _) => text(&readable(&value)),
            (_, Value::Null) => return Ok(None),
            ('P', Value::Json(json)) => text(&json::indented(json)),
            (_, Value::String(string) | Value::Json(string)) => text(string),
            (_, Value::Int64(number)) => integer(*number, self.conversion, self.flags, precision)?,
            _ => fraction(&value, self.conversion, self.flags, precision.unwrap_or(6)),
        };
        let gap = (width.unsigned_abs() as usize).saturating_sub(prefix.len() + body.unit_count());
        let [before, zeros, after] = match (self.flags.left || width < 0, self.flags.zeros) {
            (true, _) => [0, 0, gap],
            (_, true) if takes_zeros => [0, gap, 0],
            _ => [gap, 0, 0],
        };
        out.extend(repeat_n(' ', before).chain(prefix.chars()).chain(repeat_n('0', zeros)));
        out.push_str(&body);
        out.extend(repeat_n(' ', after));
        check_size(out.len()).map(Some)
    }
}

/// The text of `%t`: that of a cast in UTC, but a whole FLOAT64 shows a fraction and BYTES are escaped.
fn readable(value: &Value) -> String {
    let zone = &TimeZone::UTC;
    let list = || value.children().iter().map(readable).collect::<Vec<_>>().join(", ");
    match value {
        Value::Array(_) => format!("[{}]", list()),
        Value::Struct(_) => format!("({})", list()),
        Value::Float64(number) if number.is_finite() => value.to_sql(&Type::Float64),
        Value::Bytes(_) => {
            value.display(zone).to_string().replace('"', "\\\"").replace('\'', "\\'")
        }
        _ => value.display(zone).to_string(),
    }
}

/// A fault in a literal format string is found during analysis, where `SAFE.` cannot hide it.
fn check_literal(shape: &Shape<'_>) -> Result<()> {
    shape.require_text_forms()?;
    let Some(Value::String(source)) = &shape.constants[0] else { return Ok(()) };
    let checked =
        Template::prepare(source).and_then(|template| template.check(&shape.arg_types[1..]));
    checked.map_err(|error| Error::invalid_query(error.to_string()))
}

#[builtin("FORMAT(STRING, ANY...) -> STRING COLLATED", raw, check = check_literal)]
fn format(call: &Call<'_>) -> Result<ArrayRef> {
    let mut templates = Reader::<&Template>::new(call, 0)?;
    let (types, mut text) = (&call.arg_types[1..], String::new());
    each_row(call, &[false, true], &mut |row, out| {
        let template = templates.get(row)?;
        template.check(types)?;
        let mut arguments = (1..).zip(types).map(move |(index, ty)| (call.value(index, row), ty));
        let mut written = Some(());
        text.clear();
        for (literal, specifier) in &template.pieces {
            text.push_str(literal);
            written = written.and(specifier.write(&mut arguments, &mut text)?);
        }
        text.push_str(&template.end);
        Writer::push_written(&text, written, out);
        Ok(())
    })
}
