//! What a load job may say about its file. The defaults are BigQuery's.

use std::str::FromStr;

use collet_types::{Error, Field, Result};

use crate::{AvroReaderSchema, CharacterMap, Spelling};

#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub format: Format,
    /// Whether a text file's schema and, for CSV, its layout are found from its content.
    pub autodetect: bool,
    pub ignore_unknown_values: bool,
    pub max_bad_records: u64,
    pub encoding: Encoding,
    pub spelling: Spelling,
    pub character_map: Option<CharacterMap>,
    pub avro_reader_schema: Option<AvroReaderSchema>,
    /// Text is cut into parts of no less than this, since each is stored apart.
    pub least_part_bytes: u64,
    pub detection_threads: usize,
    /// How much text [`crate::Source::guess_schema`] reads.
    pub sample_bytes: u64,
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
            character_map: None,
            avro_reader_schema: None,
            least_part_bytes: 8 << 20,
            sample_bytes: 2 << 20,
            detection_threads: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Format {
    Csv(CsvOptions),
    JsonLines,
    Parquet(ParquetOptions),
    Avro(AvroOptions),
    Orc(OrcOptions),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Latin1,
    /// Not one of BigQuery's, but what spreadsheets on Windows save.
    Windows1252,
    Utf16Be,
    Utf16Le,
    Utf32Be,
    Utf32Le,
}

impl Encoding {
    const NAMES: [(Encoding, &str); 7] = [
        (Encoding::Utf8, "UTF-8"),
        (Encoding::Latin1, "ISO-8859-1"),
        (Encoding::Windows1252, "WINDOWS-1252"),
        (Encoding::Utf16Be, "UTF-16BE"),
        (Encoding::Utf16Le, "UTF-16LE"),
        (Encoding::Utf32Be, "UTF-32BE"),
        (Encoding::Utf32Le, "UTF-32LE"),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES.into_iter().find(|(of, _)| *of == self).map_or("", |(_, name)| name)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    /// SQL also spells them `UTF8` and `ISO_8859_1`.
    fn from_str(name: &str) -> Result<Self> {
        let bare = |name: &str| name.replace(['-', '_'], "").to_ascii_uppercase();
        let known = Self::NAMES.into_iter().find(|(_, known)| bare(known) == bare(name));
        known.map(|(encoding, _)| encoding).ok_or_else(|| {
            let names = Self::NAMES.map(|(_, name)| name).join(", ");
            Error::invalid(format!("Invalid value for encoding: {name} is none of {names}"))
        })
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
    /// Those that the table has so far. A first row that names most of them is a header.
    pub known_fields: Vec<Field>,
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
            known_fields: Vec::new(),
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

#[derive(Clone, Debug, Default)]
pub struct OrcOptions {
    pub decimal_targets: Vec<DecimalTarget>,
}

#[derive(Clone, Debug, Default)]
pub struct AvroOptions {
    /// Whether dates and times are detected as such, and not as the numbers that encode them.
    pub logical_types: bool,
    pub decimal_targets: Vec<DecimalTarget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DecimalTarget {
    Numeric,
    BigNumeric,
    String,
}
