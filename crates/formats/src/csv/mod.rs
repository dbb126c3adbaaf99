//! CSV files.

mod dialect;
mod layout;
mod records;
mod rows;

use collet_types::{Field, Result, TableSchema, Type};

use self::layout::Layout;
pub use self::rows::read;
use crate::names::column_name;
use crate::several::Guesses;
use crate::text::guess::Guess;
use crate::text::spans::{self, Span};
use crate::{CsvOptions, Detected, Source, Survey};

/// What a span of the file shows.
struct Findings {
    guesses: Vec<Guess>,
    empty_rows: u64,
}

fn observe(source: &Source, options: &CsvOptions, layout: &Layout, span: Span) -> Result<Findings> {
    let (mut records, width) = (layout.records(source, span)?, layout.width);
    let mut guesses = vec![Guess::default(); width];
    while let Some(record) = records.next_data()? {
        // Reading will report a bad row, which must not sway the types.
        let fits = match record.len().cmp(&width) {
            std::cmp::Ordering::Less => options.allow_jagged_rows,
            std::cmp::Ordering::Equal => true,
            std::cmp::Ordering::Greater => source.options.ignore_unknown_values,
        };
        if fits && record.fault.is_none() {
            record.observe(&mut guesses, options, &source.options.spelling);
        }
    }
    Ok(Findings { guesses, empty_rows: records.empty_rows })
}

fn merge(mut all: Findings, later: Findings) -> Option<Findings> {
    all.guesses.iter_mut().zip(later.guesses).for_each(|(guess, later)| guess.merge(later));
    all.empty_rows += later.empty_rows;
    Some(all)
}

pub fn survey(source: &Source, options: &CsvOptions) -> Result<Survey> {
    let layout = Layout::find(source, options, None)?;
    let spans = layout.cut(source, source.options.detection_threads);
    let Findings { guesses, empty_rows } =
        spans::scan(spans, |span| observe(source, options, &layout, span), merge)?;
    let Layout { dialect, header, mut notes, .. } = layout;
    let (mut fields, mut by_name) = (Vec::new(), Guesses::new());
    for (index, guess) in guesses.into_iter().enumerate() {
        let ty = guess.ty();
        let name = match header.as_ref().map(|names| names[index].as_str()) {
            // Spreadsheets save empty columns beside a table.
            Some("") if guess.is_empty() => continue,
            Some("") | None => generic_name(&ty, index),
            Some(name) => column_name(name, source.options.character_map),
        };
        notes.extend(guess.note(&name));
        // Semicolons are for those who write decimal commas, and so thousands points.
        if dialect.delimiter == ';' && guess.may_have_thousands_points() {
            notes.push(format!("In column {name}, a point is read as a decimal point, not as a thousands separator."));
        }
        by_name.insert(name.to_lowercase(), guess);
        fields.push(Field::new(name, &ty));
    }
    if empty_rows > 0 {
        notes.push(format!("Rows with no values are left out: {empty_rows}."));
    }
    let detected = Detected { schema: TableSchema::new(fields), notes };
    Ok(Survey { detected, guesses: by_name, has_names: header.is_some() })
}

/// What BigQuery calls a column that has no header.
pub fn generic_name(ty: &Type, index: usize) -> String {
    let kind = if *ty == Type::Float64 { "double".into() } else { ty.kind_name().to_lowercase() };
    format!("{kind}_field_{index}")
}
