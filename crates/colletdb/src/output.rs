//! Rows as a table, CSV or JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use collet_types::{Result, TimeZone, Type, Value};
use collet_warehouse::Rows;
use comfy_table::{CellAlignment, Table, presets};
use futures::TryStreamExt;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::failure;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    /// Text that a spreadsheet would take for a formula gets a leading apostrophe
    Csv,
    /// CSV with all text as it is
    RawCsv,
    /// One object on each line
    Json,
}

/// Text with the characters that would command a terminal spelled out.
pub fn printable(text: &str) -> String {
    let show = |c: char| {
        if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() }
    };
    text.chars().map(show).collect()
}

pub async fn print_rows(mut rows: Rows, format: Format, out: &mut dyn Write) -> Result<()> {
    let names: Vec<_> = rows.schema.fields.iter().map(|field| field.name.as_str()).collect();
    let types = rows.schema.types();
    let mut printer = Printer::new(format, out);
    let mut printed = printer.header(&names);
    while printed.is_ok()
        && let Some(batch) = rows.batches.try_next().await?
    {
        printed = (0..batch.num_rows()).try_for_each(|row| {
            let columns = batch.columns().iter().zip(&types);
            let values: Vec<_> =
                columns.map(|(array, ty)| Value::from_array(array, row, ty)).collect();
            printer.row(&names, values.iter().zip(&types).map(|(value, ty)| Cell(value, ty)))
        });
    }
    match printed.and_then(|()| printer.finish(&types)) {
        // Whoever reads, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => printed.map_err(failure("print the rows")),
    }
}

enum Printer<'a> {
    Table(Box<Table>, &'a mut dyn Write),
    Csv { writer: Box<csv::Writer<&'a mut dyn Write>>, guarded: bool },
    Json(&'a mut dyn Write),
}

impl<'a> Printer<'a> {
    fn new(format: Format, out: &'a mut dyn Write) -> Self {
        match format {
            Format::Table => Printer::Table(Box::default(), out),
            Format::Csv | Format::RawCsv => Printer::Csv {
                writer: Box::new(csv::Writer::from_writer(out)),
                guarded: format == Format::Csv,
            },
            Format::Json => Printer::Json(out),
        }
    }

    fn header(&mut self, names: &[&str]) -> io::Result<()> {
        match self {
            Printer::Table(table, _) => {
                table
                    .load_preset(presets::ASCII_FULL_CONDENSED)
                    .set_header(names.iter().map(|name| printable(name)));
                Ok(())
            }
            Printer::Csv { writer, guarded } => {
                write_record(writer, names.iter().map(|name| as_text((*name).into(), *guarded)))
            }
            Printer::Json(_) => Ok(()),
        }
    }

    fn row<'v>(&mut self, names: &[&str], cells: impl Iterator<Item = Cell<'v>>) -> io::Result<()> {
        match self {
            Printer::Table(table, _) => {
                table.add_row(cells.map(|cell| printable(&cell.text())).collect::<Vec<_>>());
                Ok(())
            }
            Printer::Csv { writer, guarded } => {
                let fields = cells.map(|cell| match cell.0 {
                    Value::Null => "".into(),
                    _ => as_text(
                        cell.text(),
                        *guarded && matches!(cell.0, Value::String(_) | Value::Bytes(_)),
                    ),
                });
                write_record(writer, fields)
            }
            Printer::Json(out) => {
                serde_json::Serializer::new(&mut **out).collect_map(names.iter().zip(cells))?;
                writeln!(out)
            }
        }
    }

    fn finish(self, types: &[Type]) -> io::Result<()> {
        match self {
            Printer::Table(mut table, out) => {
                let numeric = table.column_iter_mut().zip(types).filter(|(_, ty)| ty.is_numeric());
                numeric.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
                writeln!(out, "{table}")?;
                out.flush()
            }
            Printer::Csv { mut writer, .. } => writer.flush(),
            Printer::Json(out) => out.flush(),
        }
    }
}

fn write_record<'v>(
    writer: &mut csv::Writer<&mut dyn Write>,
    fields: impl Iterator<Item = Cow<'v, str>>,
) -> io::Result<()> {
    let fields: Vec<_> = fields.collect();
    let written = writer.write_record(fields.iter().map(|field| field.as_bytes()));
    written.map_err(|error| match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    })
}

fn as_text(text: Cow<str>, guarded: bool) -> Cow<str> {
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']);
    if guarded && is_formula { format!("'{text}").into() } else { text }
}

struct Cell<'a>(&'a Value, &'a Type);

impl<'a> Cell<'a> {
    fn text(&self) -> Cow<'a, str> {
        match self.0 {
            Value::String(text) => text.into(),
            Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
            Value::Array(_) | Value::Struct(_) => {
                serde_json::to_string(self).unwrap_or_default().into()
            }
            value => value.display(&TimeZone::UTC).to_string().into(),
        }
    }
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.1) {
            (Value::Null, _) => out.serialize_none(),
            (Value::Bool(value), _) => out.serialize_bool(*value),
            (Value::Int64(value), _) => out.serialize_i64(*value),
            (Value::Float64(value), _) if value.is_finite() => out.serialize_f64(*value),
            (Value::Json(text), _) => serde_json::from_str::<&RawValue>(text)
                .map_err(serde::ser::Error::custom)?
                .serialize(out),
            (Value::Array(items), Type::Array(ty)) => {
                out.collect_seq(items.iter().map(|item| Cell(item, ty)))
            }
            (Value::Struct(values), Type::Struct(fields)) => out.collect_map(
                fields
                    .iter()
                    .zip(values)
                    .map(|(field, value)| (&field.name, Cell(value, &field.ty))),
            ),
            _ => out.serialize_str(&self.text()),
        }
    }
}
