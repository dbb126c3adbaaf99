//! Turns the bytes of text into UTF-8.

use encoding_rs::{DecoderResult, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::Encoding;

/// The mark of UTF-32LE starts with that of UTF-16LE.
const BYTE_ORDER_MARKS: [(Encoding, &[u8]); 5] = [
    (Encoding::Utf8, b"\xef\xbb\xbf"),
    (Encoding::Utf32Le, b"\xff\xfe\0\0"),
    (Encoding::Utf32Be, b"\0\0\xfe\xff"),
    (Encoding::Utf16Le, b"\xff\xfe"),
    (Encoding::Utf16Be, b"\xfe\xff"),
];

/// The encoding that a file's first bytes state, and how many they are.
pub fn byte_order_mark(head: &[u8]) -> Option<(Encoding, usize)> {
    let marked = BYTE_ORDER_MARKS.into_iter().find(|(_, mark)| head.starts_with(mark));
    marked.map(|(encoding, mark)| (encoding, mark.len()))
}

/// encoding_rs has the encodings of the web, where ISO-8859-1 means Windows-1252 and UTF-32 is none.
pub enum Decoder {
    Web(encoding_rs::Decoder),
    Latin1,
    Utf32 { code_point: fn([u8; 4]) -> u32, unit: [u8; 4], filled: usize },
}

impl Decoder {
    pub fn new(encoding: Encoding) -> Self {
        let web =
            |of: &'static encoding_rs::Encoding| Self::Web(of.new_decoder_without_bom_handling());
        let utf32 = |code_point| Self::Utf32 { code_point, unit: [0; 4], filled: 0 };
        match encoding {
            Encoding::Utf8 => web(UTF_8),
            Encoding::Latin1 => Self::Latin1,
            Encoding::Windows1252 => web(WINDOWS_1252),
            Encoding::Utf16Be => web(UTF_16BE),
            Encoding::Utf16Le => web(UTF_16LE),
            Encoding::Utf32Be => utf32(u32::from_be_bytes),
            Encoding::Utf32Le => utf32(u32::from_le_bytes),
        }
    }

    /// Adds to `text`, and returns how many bytes it took. No bytes mean the end. After bytes that
    /// are not in the encoding it returns `None`, and `text` has all that was before them.
    pub fn decode(&mut self, bytes: &[u8], text: &mut String) -> Option<usize> {
        match self {
            Self::Web(decoder) => {
                text.reserve(bytes.len() + 16);
                let (result, read) =
                    decoder.decode_to_string_without_replacement(bytes, text, bytes.is_empty());
                return (!matches!(result, DecoderResult::Malformed(..))).then_some(read);
            }
            Self::Latin1 => text.push_str(&encoding_rs::mem::decode_latin1(bytes)),
            Self::Utf32 { filled: 1.., .. } if bytes.is_empty() => return None,
            Self::Utf32 { code_point, unit, filled } => {
                for &byte in bytes {
                    unit[*filled] = byte;
                    *filled = (*filled + 1) % unit.len();
                    if *filled == 0 {
                        text.push(char::from_u32(code_point(*unit))?);
                    }
                }
            }
        }
        Some(bytes.len())
    }
}
