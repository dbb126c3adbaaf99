//! What a load job may say about its file. The defaults are BigQuery's.

use collet_types::TimeZone;

#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub format: Format,
    /// Whether a text file's schema and, for CSV, its layout are found from its content.
    pub autodetect: bool,
    pub ignore_unknown_values: bool,
    pub max_bad_records: u64,
    pub encoding: Encoding,
    /// The zone of a timestamp in text that names none.
    pub time_zone: TimeZone,
}

impl ReadOptions {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            autodetect: false,
            ignore_unknown_values: false,
            max_bad_records: 0,
            encoding: Encoding::Utf8,
            time_zone: TimeZone::UTC,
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
        }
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
