//! Turns CSV records into rows of a table.

use collet_types::{Error, Field, FieldKind, Mode, Result, TableSchema, Type, Value};

use super::generic_name;
use super::layout::{DELIMITERS, Layout, field_named};
use super::records::{Cell, Record, Records};
use crate::text::batches::{Batches, Row, RowResult, Rows};
use crate::text::excerpt;
use crate::text::scalar::ScalarReader;
use crate::{ColumnMatch, CsvOptions, Part, Source, data_error};

pub fn read(source: &Source, options: &CsvOptions, schema: &TableSchema) -> Result<Box<dyn Part>> {
    let fields = &schema.fields;
    let column = |field: &Field| {
        if field.mode == Mode::Repeated || matches!(field.kind, FieldKind::Record(_)) {
            let message = format!(
                "Cannot load CSV data with a nested or repeated field. Field: {}",
                field.name
            );
            return Err(Error::invalid(message));
        }
        let reader = ScalarReader::new(field.name.clone(), field, &source.options.spelling)?;
        Ok((reader, field.mode == Mode::Required))
    };
    let columns = fields.iter().map(column).collect::<Result<_>>()?;
    let Layout { records, header, .. } = Layout::find(source, options, Some(fields))?;
    let ignore_unknown = source.options.ignore_unknown_values;
    let targets =
        match header.as_ref().filter(|_| options.column_match != Some(ColumnMatch::Position)) {
            Some(names) => targets_by_name(names, fields, ignore_unknown)?,
            None => (0..fields.len()).map(Some).collect(),
        };
    let at_top = header.is_none() && options.skip_leading_rows.is_none();
    let mapping = Mapping { columns, targets, options: options.clone(), ignore_unknown };
    Ok(Batches::of(
        Box::new(CsvRows { records, mapping, at_top }),
        schema,
        source.options.max_bad_records,
    ))
}

fn targets_by_name(
    names: &[String],
    fields: &[Field],
    ignore_unknown: bool,
) -> Result<Vec<Option<usize>>> {
    let mut taken = vec![false; fields.len()];
    let mut targets = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let target = if name.is_empty() {
            fields.iter().position(|field| field.name == generic_name(&field.ty(), index))
        } else {
            field_named(fields, name)
        };
        match target {
            Some(target) if std::mem::replace(&mut taken[target], true) => {
                return Err(data_error(format!("The header names {} twice.", excerpt(name))));
            }
            None if !name.is_empty() && !ignore_unknown => {
                return Err(data_error(format!(
                    "The header names {}, which is no field of the table. Set ignoreUnknownValues \
                     to leave it out, or sourceColumnMatch to POSITION to disregard the names.",
                    excerpt(name)
                )));
            }
            _ => targets.push(target),
        }
    }
    if !taken.contains(&true) {
        return Err(data_error("The header names no field of the table."));
    }
    Ok(targets)
}

struct CsvRows {
    records: Records,
    mapping: Mapping,
    /// Whether the next row may be a header that the job did not mention.
    at_top: bool,
}

impl Rows for CsvRows {
    fn next_row(&mut self, values: &mut [Value]) -> Result<Option<Row>> {
        let Some(record) = self.records.next_data()? else { return Ok(None) };
        let mut outcome = self.mapping.fill(record, values);
        if std::mem::take(&mut self.at_top)
            && record.fault.is_none()
            && let Err(why) = &mut outcome
        {
            why.push_str(" If this line is a header or a title, set skipLeadingRows.");
        }
        Ok(Some(Row { line: record.line, bytes: record.bytes(), outcome }))
    }
}

struct Mapping {
    /// For each field of the table, its reader and whether it is required.
    columns: Vec<(ScalarReader, bool)>,
    /// For each column of the file, its field.
    targets: Vec<Option<usize>>,
    options: CsvOptions,
    ignore_unknown: bool,
}

impl Mapping {
    fn fill(&self, record: &Record, values: &mut [Value]) -> RowResult<()> {
        if let Some(fault) = record.fault {
            return Err(fault.into());
        }
        self.check_width(record)?;
        for (cell, target) in record.cells().zip(&self.targets) {
            match *target {
                Some(field) => values[field] = self.value(cell, &self.columns[field].0)?,
                None if cell.is_blank()
                    || cell.is_null_marker(&self.options)
                    || self.ignore_unknown => {}
                None => return Err(format!("{} is in a column with no name.", excerpt(cell.text))),
            }
        }
        match self
            .columns
            .iter()
            .zip(values)
            .find(|((_, required), value)| *required && value.is_null())
        {
            Some(((reader, _), _)) => {
                Err(format!("Required column value for {} is missing.", reader.path))
            }
            None => Ok(()),
        }
    }

    fn check_width(&self, record: &Record) -> RowResult<()> {
        let (found, expected) = (record.len(), self.targets.len());
        let counts = || format!("Found {found} column(s) when expecting {expected}.");
        if found > expected && !self.ignore_unknown {
            return Err(format!(
                "Too many values in the row. {} Quote a field that holds the delimiter, or set \
                 ignoreUnknownValues to leave out the last.",
                counts()
            ));
        }
        if found < expected && !self.options.allow_jagged_rows {
            let only = record.cells().next().filter(|cell| found == 1 && !cell.quoted);
            let other =
                only.and_then(|cell| DELIMITERS.into_iter().find(|&c| cell.text.contains(c)));
            let advice = match other {
                Some(other) => format!("If {other:?} separates the fields, set fieldDelimiter."),
                None => "The file may be cut off. If the rest is NULL, set allowJaggedRows.".into(),
            };
            return Err(format!("Too few values in the row. {} {advice}", counts()));
        }
        Ok(())
    }

    fn value(&self, cell: Cell, reader: &ScalarReader) -> RowResult<Value> {
        let is_null = match reader.ty {
            _ if !self.options.null_markers.is_empty() => cell.is_null_marker(&self.options),
            Type::String(_) | Type::Bytes => cell.text.is_empty() && !cell.quoted,
            _ => cell.is_blank(),
        };
        if is_null { Ok(Value::Null) } else { reader.read(cell.text) }
    }
}
