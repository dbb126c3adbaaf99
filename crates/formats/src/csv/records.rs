//! Splits lines into fields.
//!
//! CSV libraries forgive a missing or misplaced quote and hide whether a field had quotes.
//! BigQuery refuses the first, and by the second tells an empty string from NULL.

use std::ops::Range;

use collet_types::Result;

use super::dialect::{Dialect, closing_quote, find, starts_with};
use crate::text::guess::Guess;
use crate::text::lines::{Lines, MAX_ROW_BYTES, row_too_large};
use crate::text::spans::Span;
use crate::text::{usual, words};
use crate::{CsvOptions, Source, Spelling, data_error};

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The line that it starts on.
    pub line: u64,
    /// Why it is not valid CSV.
    pub fault: Option<&'static str>,
    /// The row as it is written.
    pub text: String,
    /// The texts of the fields that have doubled quotes, back to back.
    unescaped: String,
    fields: Vec<(Range<usize>, Quoting)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quoting {
    Bare,
    Quoted,
    Escaped,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub quoted: bool,
}

impl Cell<'_> {
    #[inline]
    pub fn is_blank(self) -> bool {
        usual::trimmed(self.text).is_empty()
    }

    pub fn is_null_marker(self, options: &CsvOptions) -> bool {
        options.null_markers.iter().any(|marker| marker == self.text)
    }
}

impl Record {
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.fields.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.fields.iter().map(|(range, quoting)| {
            let text = if *quoting == Quoting::Escaped { &self.unescaped } else { &self.text };
            Cell { text: &text[range.clone()], quoted: *quoting != Quoting::Bare }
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

    fn split_plain(&mut self, delimiter: u8) {
        let (bytes, mut start) = (self.text.as_bytes(), 0);
        for at in (0..bytes.len()).step_by(8) {
            let mut marks = words::equal(words::word_at(bytes, at), delimiter);
            while marks != 0 {
                let end = at + words::first(marks);
                self.fields.push((start..end, Quoting::Bare));
                (start, marks) = (end + 1, marks & (marks - 1));
            }
        }
        self.fields.push((start..bytes.len(), Quoting::Bare));
    }

    fn split(&mut self, dialect: Dialect) {
        let Self { text, unescaped, fields, fault, .. } = self;
        let place_of = |rest: &str| text.len() - rest.len();
        let mut rest = text.as_str();
        loop {
            let start = dialect.unpadded(rest);
            let quote = dialect.quote.filter(|&quote| starts_with(start, quote));
            if let Some(quote) = quote {
                let inside = &start[quote.len_utf8()..];
                let at = place_of(inside);
                let Some((length, has_doubled)) = closing_quote(inside, quote) else {
                    fields.push((at..text.len(), Quoting::Quoted));
                    *fault = Some(
                        "Missing close quote character. If a field has line breaks, set \
                         allowQuotedNewlines.",
                    );
                    return;
                };
                fields.push(match has_doubled {
                    true => (unescape(&inside[..length], quote, unescaped), Quoting::Escaped),
                    false => (at..at + length, Quoting::Quoted),
                });
                rest = dialect.unpadded(&inside[length + quote.len_utf8()..]);
            }
            let length = find(rest, dialect.delimiter).unwrap_or(rest.len());
            if quote.is_none() {
                fields.push((place_of(rest)..place_of(rest) + length, Quoting::Bare));
            } else if length > 0 {
                fault.get_or_insert(
                    "Data between close quote character and field separator. Double a quote that \
                     is inside a quoted field, or set quote to an empty string.",
                );
            }
            if length == rest.len() {
                return;
            }
            rest = &rest[length + dialect.delimiter.len_utf8()..];
        }
    }
}

/// Adds the text with each doubled quote as one, and returns where it is.
fn unescape(mut rest: &str, quote: char, texts: &mut String) -> Range<usize> {
    let start = texts.len();
    while let Some(at) = find(rest, quote) {
        texts.push_str(&rest[..at + quote.len_utf8()]);
        rest = &rest[at + 2 * quote.len_utf8()..];
    }
    texts.push_str(rest);
    start..texts.len()
}

pub struct Records {
    pub lines: Lines,
    dialect: Dialect,
    record: Record,
    /// How many rows were left out for having only delimiters.
    pub empty_rows: u64,
}

impl Records {
    pub fn open(source: &Source, dialect: Dialect, span: Span) -> Result<Self> {
        let lines = Lines::open(source, span)?;
        Ok(Self { lines, dialect, record: Record::default(), empty_rows: 0 })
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
            let is_blank = match (record.fields.as_slice(), self.dialect.lenient) {
                _ if record.fault.is_some() => false,
                _ if record.text.is_empty() => !self.dialect.keep_blank_lines,
                ([_, _, ..], true) if self.dialect.keep_empty_rows => false,
                // Quotes mark a value, also an empty one.
                (_, lenient) => {
                    lenient && record.cells().all(|cell| cell.is_blank() && !cell.quoted)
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
        record.unescaped.clear();
        record.fields.clear();
        record.fault = None;
        let mut in_quotes = false;
        while let Some(line) = self.lines.next_line()? {
            if !in_quotes {
                record.line = line.number;
            }
            record.text.push_str(line.text);
            if !in_quotes && dialect.is_plain(line.text) {
                record.split_plain(dialect.delimiter as u8);
                return Ok(true);
            }
            in_quotes = dialect.multiline && dialect.ends_in_quotes(line.text, in_quotes);
            if !in_quotes {
                if !dialect.allow_nul && find(&record.text, '\0').is_some() {
                    record.fault = Some(
                        "Bad character (ASCII 0) encountered. If the file is UTF-16, set encoding; \
                         to keep the character, set preserveAsciiControlCharacters.",
                    );
                }
                record.split(dialect);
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
