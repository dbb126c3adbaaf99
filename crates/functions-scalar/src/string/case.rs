//! Letter case and Unicode normalization.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use collet_functions::short::is_ascii;
use collet_functions::{Builder, Call, Optional, Reader, Shape, TextBuilder, builtin, each_row};
use collet_types::{Error, Result, Type, Value, ViewBuilder};
use icu_casemap::CaseMapper;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};

#[builtin("LOWER(STRING) -> STRING COLLATED", raw, strict, infallible)]
fn lower(call: &Call<'_>) -> Result<ArrayRef> {
    in_case::<false>(call)
}

#[builtin("UPPER(STRING) -> STRING COLLATED", raw, strict, infallible)]
fn upper(call: &Call<'_>) -> Result<ArrayRef> {
    in_case::<true>(call)
}

fn in_case<const UPPER: bool>(call: &Call<'_>) -> Result<ArrayRef> {
    let mut texts = Reader::<&str>::new(call, 0)?;
    each_row(call, &[], &mut |row, CaseBuilder::<UPPER>(out): &mut _| {
        match texts.get(row)? {
            text if is_ascii(text.as_bytes()) => out.copy(text),
            text => out.copy(&if UPPER { text.to_uppercase() } else { text.to_lowercase() }),
        }
        Ok(())
    })
}

/// Changes the case of ASCII letters itself.
struct CaseBuilder<const UPPER: bool>(TextBuilder<str>);

impl<const UPPER: bool> Builder for CaseBuilder<UPPER> {
    fn new(call: &Call<'_>, _: &Type) -> Self {
        Self(ViewBuilder::in_ascii_case(call.rows, UPPER))
    }

    fn push_null(&mut self) {
        self.0.push_null();
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn finish(self) -> ArrayRef {
        Builder::finish(self.0)
    }
}

#[builtin("LOWER(BYTES) -> BYTES")]
fn lower_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(bytes.iter().map(u8::to_ascii_lowercase));
}

#[builtin("UPPER(BYTES) -> BYTES")]
fn upper_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(bytes.iter().map(u8::to_ascii_uppercase));
}

#[builtin("INITCAP(STRING UNCOLLATED, [STRING UNCOLLATED]) -> STRING")]
fn initcap(text: &str, delimiters: Optional<&str>, out: &mut String) {
    let is_delimiter = |c: char| match delimiters.0 {
        Some(delimiters) => delimiters.contains(c),
        None => c.is_whitespace() || r#"[](){}/|\<>!?@"^#$&~_,.:;*%+-"#.contains(c),
    };
    let (mapper, mut starts_word) = (CaseMapper::new(), true);
    for c in text.chars() {
        let delimits = is_delimiter(c);
        out.push(match (delimits, starts_word) {
            (true, _) => c,
            (_, true) => mapper.simple_uppercase(c),
            _ => mapper.simple_lowercase(c),
        });
        starts_word = delimits;
    }
}

fn check_mode(shape: &Shape<'_>) -> Result<()> {
    match shape.constants[1].as_ref().and_then(Value::as_str).unwrap_or_default() {
        "NFC" | "NFKC" | "NFD" | "NFKD" => Ok(()),
        mode => Err(Error::invalid_query(format!("Invalid normalize mode: {mode}"))),
    }
}

pub fn normalized<'a>(text: &'a str, mode: &str) -> Cow<'a, str> {
    match mode {
        "NFKC" => ComposingNormalizer::new_nfkc().normalize(text),
        "NFD" => DecomposingNormalizer::new_nfd().normalize(text),
        "NFKD" => DecomposingNormalizer::new_nfkd().normalize(text),
        _ => ComposingNormalizer::new_nfc().normalize(text),
    }
}

#[builtin("NORMALIZE(STRING, PART = 'NFC') -> STRING COLLATED", check = check_mode)]
fn normalize(text: &str, mode: &str, out: &mut String) {
    out.push_str(&normalized(text, mode));
}

#[builtin("NORMALIZE_AND_CASEFOLD(STRING, PART = 'NFC') -> STRING COLLATED", check = check_mode)]
pub fn normalize_and_casefold(text: &str, mode: &str, out: &mut String) {
    if is_ascii(text.as_bytes()) {
        out.push_str(text);
        return out.make_ascii_lowercase();
    }
    // Folding can undo a normal form, so it is restored afterwards.
    normalize(&CaseMapper::new().fold_string(&normalized(text, mode)), mode, out);
}
