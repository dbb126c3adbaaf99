//! CSV files.

mod layout;
mod records;
mod rows;

use collet_types::{Field, Result, TableSchema, Type};

use self::layout::Layout;
pub use self::rows::read;
use crate::text::guess::Guess;
use crate::{CsvOptions, Detected, Source};

pub fn detect(source: &Source, options: &CsvOptions) -> Result<Detected> {
    let Layout { mut records, header, width, mut notes } = Layout::find(source, options, None)?;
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
    let mut fields = Vec::new();
    for (index, guess) in guesses.iter().enumerate() {
        let ty = guess.ty();
        let name = match header.as_ref().map(|names| names[index].as_str()) {
            // Spreadsheets save empty columns beside a table.
            Some("") if guess.is_empty() => continue,
            Some("") | None => generic_name(&ty, index),
            Some(name) => column_name(name),
        };
        notes.extend(guess.note(&name));
        // Semicolons are for those who write decimal commas, and so thousands points.
        if records.delimiter() == ';' && guess.may_have_thousands_points() {
            notes.push(format!("In column {name}, a point is read as a decimal point, not as a thousands separator."));
        }
        fields.push(Field::new(name, &ty));
    }
    if records.empty_rows > 0 {
        notes.push(format!("Rows with no values are left out: {}.", records.empty_rows));
    }
    Ok(Detected { schema: TableSchema::new(fields), notes })
}

/// What BigQuery calls a column that has no header.
fn generic_name(ty: &Type, index: usize) -> String {
    let kind = if *ty == Type::Float64 { "double".into() } else { ty.kind_name().to_lowercase() };
    format!("{kind}_field_{index}")
}

/// A header's cell as a name that needs no quoting.
fn column_name(cell: &str) -> String {
    let prefix = if cell.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
    let is_accent = |c: char| ('\u{300}'..='\u{36f}').contains(&c);
    prefix.to_owned() + &cell.replace(|c: char| !c.is_alphanumeric() && !is_accent(c), "_")
}
