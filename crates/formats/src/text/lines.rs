//! The lines of a text file, which may be gzipped.

use std::io::{self, BufRead, BufReader, Read};

use collet_types::{Error, Result};

use super::decoding::{Decoder, byte_order_mark};
use super::gunzip::{self, Gunzip};
use super::spans::Span;
use crate::{Encoding, Source, data_error};

/// BigQuery's limit on a row.
pub const MAX_ROW_BYTES: usize = 100 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// How other files start, each with bytes that no text has there.
const NOT_TEXT: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a zip archive or a workbook. Unpack it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "a workbook. Save the sheet as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it, or use gzip"),
    (b"\xfd7zXZ\0", "compressed with xz. Unpack it, or use gzip"),
    (b"PAR1\x15", "Parquet. Set sourceFormat"),
    (b"Obj\x01", "Avro. Set sourceFormat"),
];

pub struct Lines {
    input: Box<dyn BufRead + Send>,
    encoding: Encoding,
    decoder: Decoder,
    /// Where `text` starts in the file, if it is the file's own bytes.
    text_offset: Option<u64>,
    /// Decoded text, of which all before `start` has been handed out.
    text: String,
    start: usize,
    state: State,
    number: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Ended,
    /// The bytes after `text` are not in the encoding.
    Malformed,
}

pub struct Line<'a> {
    pub text: &'a str,
    /// LF, CRLF, CR, or nothing at the end of the file.
    pub ending: &'a str,
    /// From 1 at the start of the span.
    pub number: u64,
}

impl Lines {
    pub fn open(source: &Source, span: Span) -> Result<Self> {
        let bytes = source.input.reader(span.start).take(span.end - span.start);
        let mut input: Box<dyn BufRead + Send> =
            Box::new(BufReader::with_capacity(BUFFER_BYTES, bytes));
        // Only plain UTF-8 is ever cut.
        let (mut encoding, mut offset, mut is_zipped) = (Encoding::Utf8, span.start, false);
        if span.start == 0 {
            is_zipped = input.fill_buf().map_err(unreadable)?.starts_with(&gunzip::MAGIC);
            if is_zipped {
                input = Box::new(Gunzip::start(input).map_err(unreadable)?);
            }
            let head = input.fill_buf().map_err(unreadable)?;
            if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic)) {
                return Err(data_error(format!("The file is not text, but {what}.")));
            }
            let mark = byte_order_mark(head);
            let (stated, length) = mark.unwrap_or((source.options.encoding, 0));
            input.consume(length);
            (encoding, offset) = (stated, length as u64);
        }
        Ok(Self {
            input,
            encoding,
            decoder: Decoder::new(encoding),
            text_offset: (encoding == Encoding::Utf8 && !is_zipped).then_some(offset),
            text: String::new(),
            start: 0,
            state: State::Open,
            number: 0,
        })
    }

    /// Where the next line starts in the file, if that is plain UTF-8.
    pub fn offset(&self) -> Option<u64> {
        Some(self.text_offset? + self.start as u64)
    }

    /// How many lines have been read.
    pub fn count(&self) -> u64 {
        self.number
    }

    /// Passes over the first `count` lines, and returns how many there were.
    pub fn skip(&mut self, count: u64) -> Result<u64> {
        while self.number < count && self.next_line()?.is_some() {}
        Ok(self.number)
    }

    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        let mut length = 0;
        let ending = loop {
            let rest = &self.text.as_bytes()[self.start..];
            length =
                memchr::memchr2(b'\n', b'\r', &rest[length..]).map_or(rest.len(), |at| length + at);
            match (&rest[length..], self.state) {
                ([b'\r', b'\n', ..], _) => break 2,
                ([] | [b'\r'], State::Open) if length > MAX_ROW_BYTES => {
                    return Err(row_too_large(self.number + 1));
                }
                ([] | [b'\r'], State::Open) => self.decode_more()?,
                ([], State::Malformed) => return Err(self.malformed()),
                ([], State::Ended) if length == 0 => return Ok(None),
                ([], State::Ended) => break 0,
                _ => break 1,
            }
        };
        let (text, ending) = self.text[self.start..][..length + ending].split_at(length);
        self.start += length + ending.len();
        self.number += 1;
        Ok(Some(Line { text, ending, number: self.number }))
    }

    fn decode_more(&mut self) -> Result<()> {
        self.text_offset = self.offset();
        self.text.drain(..std::mem::take(&mut self.start));
        let bytes = self.input.fill_buf().map_err(unreadable)?;
        match self.decoder.decode(bytes, &mut self.text) {
            None => self.state = State::Malformed,
            Some(_) if bytes.is_empty() => self.state = State::Ended,
            Some(read) => self.input.consume(read),
        }
        Ok(())
    }

    fn malformed(&self) -> Error {
        data_error(format!(
            "Line {} is not {} text. Save the file as UTF-8, or set encoding to what it is in, \
             such as WINDOWS-1252 or ISO-8859-1.",
            self.number + 1,
            self.encoding.name()
        ))
    }
}

pub fn row_too_large(line: u64) -> Error {
    data_error(format!("The row that starts on line {line} is larger than 100 MB."))
}

fn unreadable(error: io::Error) -> Error {
    data_error(format!("The file cannot be read to its end; it may be cut off or damaged: {error}"))
}
