//! What a load job may say about its file. The defaults are BigQuery's.

use std::str::FromStr;

use collet_types::{Error, Result};

use crate::Spelling;

#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub format: Format,
    /// Whether a text file's schema and, for CSV, its layout are found from its content.
    pub autodetect: bool,
    pub ignore_unknown_values: bool,
    pub max_bad_records: u64,
    pub encoding: Encoding,
    pub spelling: Spelling,
}

impl ReadOptions {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            autodetect: false,
            ignore_unknown_values: false,
            max_bad_records: 0,
            encoding: Encoding::Utf8,
            spelling: Spelling::STANDARD,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Format {
    Csv(CsvOptions),
    JsonLines,
    Parquet(ParquetOptions),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Latin1,
    Utf16Be,
    Utf16Le,
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_uppercase().as_str() {
            "UTF-8" => Ok(Encoding::Utf8),
            "ISO-8859-1" => Ok(Encoding::Latin1),
            "UTF-16BE" => Ok(Encoding::Utf16Be),
            "UTF-16LE" => Ok(Encoding::Utf16Le),
            "UTF-32BE" | "UTF-32LE" => Err(Error::not_implemented(format!("the encoding {name}"))),
            _ => Err(Error::invalid(format!(
                "Invalid value for encoding: {name} is not UTF-8, ISO-8859-1, UTF-16BE or UTF-16LE"
            ))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct CsvOptions {
    /// Without one it is detected, or is a comma.
    pub delimiter: Option<char>,
    pub quote: Option<char>,
    pub skip_leading_rows: Option<u64>,
    /// Without any, an empty field is NULL.
    pub null_markers: Vec<String>,
    pub allow_jagged_rows: bool,
    pub allow_quoted_newlines: bool,
    pub allow_nul: bool,
    /// Without one, columns go by name only under a detected header.
    pub column_match: Option<ColumnMatch>,
    /// Whether a first row of text is a header even if all other rows are text too. To BigQuery
    /// it is data.
    pub expect_header: bool,
    /// Whether detection takes a row of only delimiters for NULLs, and not for a blank row.
    pub keep_empty_rows: bool,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            quote: Some('"'),
            skip_leading_rows: None,
            null_markers: Vec::new(),
            allow_jagged_rows: false,
            allow_quoted_newlines: false,
            allow_nul: false,
            column_match: None,
            expect_header: false,
            keep_empty_rows: false,
        }
    }
}

impl CsvOptions {
    /// Sets the delimiter and the quote from a job's spellings: `\t` is a tab, and an empty quote
    /// is none.
    pub fn with_characters(mut self, delimiter: Option<&str>, quote: Option<&str>) -> Result<Self> {
        let character = |option: &str, text: &str| match text {
            "" => Ok(None),
            "\\t" | "tab" => Ok(Some('\t')),
            _ => {
                text.parse().ok().filter(|c| !matches!(c, '\n' | '\r')).map(Some).ok_or_else(|| {
                    Error::invalid(format!(
                        "{option} must be one character and no line break, not {text:?}."
                    ))
                })
            }
        };
        self.delimiter = character("fieldDelimiter", delimiter.unwrap_or_default())?;
        self.quote = character("quote", quote.unwrap_or("\""))?;
        if self.quote == Some(self.delimiter.unwrap_or(',')) {
            return Err(Error::invalid("fieldDelimiter and quote must differ."));
        }
        Ok(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnMatch {
    Position,
    Name,
}

#[derive(Clone, Debug, Default)]
pub struct ParquetOptions {
    pub list_inference: bool,
    pub enum_as_string: bool,
    /// Whether a map is an array of pairs, as against a record that holds that array.
    pub map_as_array: bool,
    /// Without any, decimals are NUMERIC.
    pub decimal_targets: Vec<DecimalTarget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DecimalTarget {
    Numeric,
    BigNumeric,
    String,
}
