//! Where the fields of CSV text start and end.

use crate::text::spans::{self, Continuation, Span};
use crate::{CsvOptions, Source};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: char,
    pub quote: Option<char>,
    pub multiline: bool,
    pub allow_nul: bool,
    /// Whether spaces may stand around quotes, and a row of empty fields is no row.
    pub lenient: bool,
    pub keep_empty_rows: bool,
    /// Whether an empty line is a row of one NULL.
    pub keep_blank_lines: bool,
}

impl Dialect {
    pub fn new(source: &Source, options: &CsvOptions, delimiter: char) -> Self {
        let lenient = source.options.autodetect;
        Self {
            delimiter,
            quote: options.quote,
            multiline: options.quote.is_some() && (options.allow_quoted_newlines || lenient),
            allow_nul: options.allow_nul,
            lenient,
            keep_empty_rows: options.keep_empty_rows,
            keep_blank_lines: false,
        }
    }

    /// Cuts the file into at most `count` spans, with its first `top` lines in the first.
    pub fn cut(self, source: &Source, count: usize, top: u64) -> Vec<Span> {
        let goes_on = &|line: &str, in_quotes| self.ends_in_quotes(line, in_quotes);
        let continuation = self.quote.filter(|_| self.multiline).map(|quote| Continuation {
            needs: quote.encode_utf8(&mut [0; 4]).as_bytes()[0],
            goes_on,
        });
        spans::cut(source, count, top, continuation)
    }

    /// Jumps from quote to quote, which is much quicker than splitting the line.
    pub fn ends_in_quotes(self, line: &str, mut in_quotes: bool) -> bool {
        let Some(quote) = self.quote else { return false };
        let mut at = 0;
        loop {
            if in_quotes {
                let Some((length, _)) = closing_quote(&line[at..], quote) else { return true };
                at += length + quote.len_utf8();
            }
            let Some(length) = find(&line[at..], quote) else { return false };
            let before = &line[..at + length];
            let before = if self.pads() { before.trim_end_matches(' ') } else { before };
            // Only a quote that starts its field opens anything.
            in_quotes = before.chars().next_back().is_none_or(|last| last == self.delimiter);
            at += length + quote.len_utf8();
        }
    }

    /// Whether the line is a whole row that needs only cutting at a byte.
    pub fn is_plain(self, line: &str) -> bool {
        let quote = self.quote.unwrap_or('\0');
        self.delimiter.is_ascii()
            && quote.is_ascii()
            && memchr::memchr2(quote as u8, 0, line.as_bytes()).is_none()
    }

    /// Without the spaces that may stand around quotes.
    pub fn unpadded(self, text: &str) -> &str {
        if self.pads() && text.starts_with(' ') { text.trim_start_matches(' ') } else { text }
    }

    fn pads(self) -> bool {
        self.lenient && self.delimiter != ' ' && self.quote != Some(' ')
    }
}

/// The length of the text before the quote that ends it, and whether it has doubled quotes.
pub fn closing_quote(inside: &str, quote: char) -> Option<(usize, bool)> {
    let mut at = 0;
    loop {
        let found = at + find(&inside[at..], quote)?;
        if !starts_with(&inside[found + quote.len_utf8()..], quote) {
            return Some((found, at > 0));
        }
        at = found + 2 * quote.len_utf8();
    }
}

/// As [`str::starts_with`], which calls `memcmp` for a character that is no constant.
#[inline]
pub fn starts_with(text: &str, wanted: char) -> bool {
    text.chars().next().is_some_and(|first| first == wanted)
}

#[inline]
pub fn find(text: &str, wanted: char) -> Option<usize> {
    if wanted.is_ascii() {
        memchr::memchr(wanted as u8, text.as_bytes())
    } else {
        text.find(wanted)
    }
}
