//! The lines of a text file, which may be gzipped.

use std::io::{self, BufRead, BufReader};

use collet_types::{Error, Result};
use encoding_rs::{Decoder, DecoderResult};
use flate2::bufread::MultiGzDecoder;

use crate::{Encoding, Source, data_error};

/// BigQuery's limit on a row.
pub const MAX_ROW_BYTES: usize = 100 << 20;
const BUFFER_BYTES: usize = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Lines {
    input: Box<dyn BufRead + Send>,
    decoder: Decoder,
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
    /// From 1.
    pub number: u64,
}

impl Lines {
    pub fn open(source: &Source) -> Result<Self> {
        let mut file = BufReader::with_capacity(BUFFER_BYTES, source.input.reader(0));
        let input: Box<dyn BufRead + Send> =
            if file.fill_buf().map_err(unreadable)?.starts_with(&GZIP_MAGIC) {
                Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(file)))
            } else {
                Box::new(file)
            };
        let encoding = match source.options.encoding {
            Encoding::Utf8 => encoding_rs::UTF_8,
            Encoding::Latin1 => encoding_rs::WINDOWS_1252,
            Encoding::Utf16Be => encoding_rs::UTF_16BE,
            Encoding::Utf16Le => encoding_rs::UTF_16LE,
        };
        let decoder = encoding.new_decoder();
        Ok(Self { input, decoder, text: String::new(), start: 0, state: State::Open, number: 0 })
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
        self.text.drain(..std::mem::take(&mut self.start));
        self.text.reserve(BUFFER_BYTES);
        let bytes = self.input.fill_buf().map_err(unreadable)?;
        let last = bytes.is_empty();
        let (result, read) =
            self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, last);
        self.input.consume(read);
        self.state = match result {
            DecoderResult::Malformed(..) => State::Malformed,
            DecoderResult::InputEmpty if last => State::Ended,
            _ => State::Open,
        };
        Ok(())
    }

    fn malformed(&self) -> Error {
        data_error(format!(
            "Line {} is not {} text. Save the file as UTF-8, or set encoding to what it is in, \
             such as ISO-8859-1.",
            self.number + 1,
            self.decoder.encoding().name()
        ))
    }
}

pub fn row_too_large(line: u64) -> Error {
    data_error(format!("The row that starts on line {line} is larger than 100 MB."))
}

fn unreadable(error: io::Error) -> Error {
    data_error(format!("The file cannot be read to its end; it may be cut off or damaged: {error}"))
}
