//! Splits lines into fields.
//!
//! CSV libraries forgive a missing or misplaced quote and hide whether a field had quotes.
//! BigQuery refuses the first, and by the second tells an empty string from NULL.

use collet_types::Result;

use crate::text::guess::Guess;
use crate::text::lines::{Lines, MAX_ROW_BYTES, row_too_large};
use crate::{CsvOptions, Source, Spelling, data_error};

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The line that it starts on.
    pub line: u64,
    /// Why it is not valid CSV.
    pub fault: Option<&'static str>,
    /// The fields' texts, back to back.
    text: String,
    /// Where each field ends, and whether it had quotes.
    ends: Vec<(usize, bool)>,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub quoted: bool,
}

impl Cell<'_> {
    pub fn is_blank(self) -> bool {
        self.text.trim().is_empty()
    }

    pub fn is_null_marker(self, options: &CsvOptions) -> bool {
        options.null_markers.iter().any(|marker| marker == self.text)
    }
}

impl Record {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.ends.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut start = 0;
        self.ends.iter().map(move |&(end, quoted)| Cell {
            text: &self.text[std::mem::replace(&mut start, end)..end],
            quoted,
        })
    }

    /// Shows each cell that has a value to its column's guess.
    pub fn observe(&self, guesses: &mut [Guess], options: &CsvOptions, spelling: &Spelling) {
        for (cell, guess) in self.cells().zip(guesses) {
            let is_null = if options.null_markers.is_empty() {
                cell.is_blank()
            } else {
                cell.is_null_marker(options)
            };
            if !is_null {
                guess.observe(cell.text, spelling);
            }
        }
    }

    /// Adds a line's fields, and returns whether it ends inside quotes.
    fn extend(&mut self, mut rest: &str, mut in_quotes: bool, dialect: Dialect) -> bool {
        loop {
            let opened = dialect.quote.filter(|_| !in_quotes).and_then(|quote| {
                let start = if dialect.lenient { dialect.skip_spaces(rest) } else { rest };
                start.strip_prefix(quote)
            });
            if let Some(inside) = opened {
                (rest, in_quotes) = (inside, true);
            }
            let quoted = std::mem::take(&mut in_quotes);
            if let Some(quote) = dialect.quote.filter(|_| quoted) {
                let Some(after) = self.push_quoted(rest, quote) else { return true };
                rest = if dialect.lenient { dialect.skip_spaces(after) } else { after };
            }
            let split = rest.split_once(dialect.delimiter);
            let bare = split.map_or(rest, |(bare, _)| bare);
            if quoted && !bare.is_empty() {
                self.fault = Some(
                    "Data between close quote character and field separator. Double a quote that \
                     is inside a quoted field, or set quote to an empty string.",
                );
            }
            self.text.push_str(bare);
            self.ends.push((self.text.len(), quoted));
            let Some((_, after)) = split else { return false };
            rest = after;
        }
    }

    /// Adds the text before the closing quote and returns what follows it, if it is on this line.
    fn push_quoted<'a>(&mut self, mut rest: &'a str, quote: char) -> Option<&'a str> {
        while let Some((inside, after)) = rest.split_once(quote) {
            self.text.push_str(inside);
            let Some(more) = after.strip_prefix(quote) else { return Some(after) };
            self.text.push(quote);
            rest = more;
        }
        self.text.push_str(rest);
        None
    }
}

#[derive(Clone, Copy)]
struct Dialect {
    delimiter: char,
    quote: Option<char>,
    multiline: bool,
    allow_nul: bool,
    /// Whether spaces may stand around quotes, and a row of empty fields is no row.
    lenient: bool,
}

impl Dialect {
    fn skip_spaces(self, text: &str) -> &str {
        if self.delimiter == ' ' { text } else { text.trim_start_matches(' ') }
    }
}

pub struct Records {
    lines: Lines,
    dialect: Dialect,
    keep_empty_rows: bool,
    record: Record,
    /// How many rows were left out for having only delimiters.
    pub empty_rows: u64,
}

impl Records {
    pub fn open(source: &Source, options: &CsvOptions, delimiter: char) -> Result<Self> {
        let lenient = source.options.autodetect;
        let dialect = Dialect {
            delimiter,
            quote: options.quote,
            multiline: options.allow_quoted_newlines || lenient,
            allow_nul: options.allow_nul,
            lenient,
        };
        Ok(Self {
            lines: Lines::open(source)?,
            dialect,
            record: Record::default(),
            empty_rows: 0,
            keep_empty_rows: options.keep_empty_rows,
        })
    }

    pub fn delimiter(&self) -> char {
        self.dialect.delimiter
    }

    /// Passes over rows, blank ones included, and returns the last.
    pub fn skip(&mut self, rows: u64) -> Result<Option<&Record>> {
        for _ in 0..rows {
            if !self.advance()? {
                return Ok(None);
            }
        }
        Ok((rows > 0).then_some(&self.record))
    }

    /// The next row that is not blank.
    pub fn next_data(&mut self) -> Result<Option<&Record>> {
        while self.advance()? {
            let record = &self.record;
            let is_blank = match (record.ends.as_slice(), self.dialect.lenient) {
                _ if record.fault.is_some() => false,
                ([(0, false)], _) => true,
                (ends, true) if ends.len() > 1 && self.keep_empty_rows => false,
                // Quotes mark a value, also an empty one.
                (ends, lenient) => {
                    lenient && record.text.trim().is_empty() && !ends.iter().any(|end| end.1)
                }
            };
            if !is_blank {
                return Ok(Some(&self.record));
            }
            self.empty_rows += u64::from(record.len() > 1);
        }
        Ok(None)
    }

    fn advance(&mut self) -> Result<bool> {
        let (record, dialect) = (&mut self.record, self.dialect);
        record.text.clear();
        record.ends.clear();
        record.fault = None;
        let mut in_quotes = false;
        while let Some(line) = self.lines.next_line()? {
            if !in_quotes {
                record.line = line.number;
            }
            in_quotes = record.extend(line.text, in_quotes, dialect);
            if !dialect.allow_nul && line.text.contains('\0') {
                record.fault = Some(
                    "Bad character (ASCII 0) encountered. If the file is UTF-16, set encoding; to \
                     keep the character, set preserveAsciiControlCharacters.",
                );
            }
            if in_quotes && !dialect.multiline {
                record.fault = Some(
                    "Missing close quote character. If a field has line breaks, set \
                     allowQuotedNewlines.",
                );
            }
            if !in_quotes || !dialect.multiline {
                return Ok(true);
            }
            record.text.push_str(line.ending);
            if record.bytes() > MAX_ROW_BYTES {
                return Err(row_too_large(record.line));
            }
        }
        if in_quotes {
            // All that follows the quote is inside it, so this is never one bad row to leave out.
            return Err(data_error(format!(
                "Line {}: Missing close quote character. The file may be cut off.",
                record.line
            )));
        }
        Ok(false)
    }
}
