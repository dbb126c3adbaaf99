//! Splits text into tokens, and passes them through filters.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::LazyLock;

use collet_functions::Prepare;
use collet_types::{ValueError, ValueResult};

use super::options::{Options, invalid};
use crate::string::case::{normalize_and_casefold, normalized};
use crate::string::regexp::Pattern;

static LOG_DELIMITERS: LazyLock<Delimiters> = LazyLock::new(|| {
    let characters = "[]<>(){}|!;,'\"*&?+/:=@.-$%\\_\n\r \t".chars().map(String::from);
    let codes = "21 26 2526 3B 3b 7C 7c 20 2B 2b 3D 3d 2520 5D 5d 5B 5b 3A 3a 0A 0a 2C 2c 28 29";
    Delimiters::new(characters.chain(codes.split(' ').map(|code| format!("%{code}"))).collect())
});

#[derive(Clone, Copy)]
pub enum Kind {
    Log,
    NoOp,
    Pattern,
}

impl Prepare for Kind {
    type Source = str;

    fn prepare(name: &str) -> ValueResult<Self> {
        match name.to_ascii_uppercase().as_str() {
            "LOG_ANALYZER" => Ok(Kind::Log),
            "NO_OP_ANALYZER" => Ok(Kind::NoOp),
            "PATTERN_ANALYZER" => Ok(Kind::Pattern),
            _ => Err(ValueError::new(format!(
                "Invalid analyzer {name}: it must be LOG_ANALYZER, NO_OP_ANALYZER or PATTERN_ANALYZER"
            ))),
        }
    }
}

/// ASCII strings, by their first byte and then the longest first.
pub struct Delimiters(Vec<Vec<String>>);

impl Delimiters {
    pub fn new(mut all: Vec<String>) -> Self {
        all.sort_by_key(|delimiter| Reverse(delimiter.len()));
        let mut by_first_byte = vec![Vec::new(); 256];
        for delimiter in all {
            by_first_byte[usize::from(delimiter.as_bytes()[0])].push(delimiter);
        }
        Self(by_first_byte)
    }

    /// The length of the delimiter that `text` starts with.
    fn leading(&self, text: &[u8]) -> Option<usize> {
        let candidates = &self.0[usize::from(*text.first()?)];
        candidates.iter().find(|each| text.starts_with(each.as_bytes())).map(String::len)
    }

    fn split<'a>(&self, text: &'a str, mut emit: impl FnMut(&'a str)) {
        let (mut start, mut at) = (0, 0);
        while at < text.len() {
            let Some(length) = self.leading(&text.as_bytes()[at..]) else {
                at += 1;
                continue;
            };
            emit(&text[start..at]);
            at += length;
            start = at;
        }
        emit(&text[start..]);
    }

    /// Whether `wanted` is in `text` with a delimiter, or an end of the text, on each side.
    pub fn enclose(&self, wanted: &str, text: &str) -> bool {
        let mut from = 0;
        while let Some(offset) = text[from..].find(wanted) {
            let (before, rest) = text.split_at(from + offset);
            let after = &rest.as_bytes()[wanted.len()..];
            if (after.is_empty() || self.leading(after).is_some())
                && (before.is_empty() || self.0.iter().flatten().any(|d| before.ends_with(d)))
            {
                return true;
            }
            from = text.ceil_char_boundary(before.len() + 1);
        }
        false
    }
}

pub enum Filter {
    Keep,
    AsciiLower,
    UnicodeLower,
    Normalize { form: String, fold: bool },
    StopWords(HashSet<String>),
}

impl Filter {
    fn apply<'a>(&self, token: Cow<'a, str>) -> Option<Cow<'a, str>> {
        Some(match self {
            Filter::StopWords(words) if words.contains(&*token) => return None,
            Filter::AsciiLower if token.bytes().any(|byte| byte.is_ascii_uppercase()) => {
                token.to_ascii_lowercase().into()
            }
            Filter::Keep | Filter::AsciiLower | Filter::StopWords(_) => token,
            Filter::UnicodeLower => token.to_lowercase().into(),
            Filter::Normalize { form, fold: false } => normalized(&token, form).into_owned().into(),
            Filter::Normalize { form, fold: true } => {
                let mut folded = String::new();
                normalize_and_casefold(&token, form, &mut folded);
                folded.into()
            }
        })
    }
}

pub enum Splitter<'o> {
    Whole,
    Delimiters(&'o Delimiters),
    /// Runs of two or more ASCII letters, digits and underscores.
    Words,
    Pattern(&'o Pattern<str>),
}

pub struct Analyzer<'o> {
    pub splitter: Splitter<'o>,
    filters: &'o [Filter],
}

impl<'o> Analyzer<'o> {
    pub fn new(kind: Kind, options: &'o Options) -> ValueResult<Self> {
        let splitter = match (kind, &options.delimiters, &options.pattern) {
            (Kind::NoOp, None, None) if options.filters.is_none() => {
                return Ok(Self { splitter: Splitter::Whole, filters: &[] });
            }
            (Kind::NoOp, ..) => return Err(invalid("NO_OP_ANALYZER takes no options")),
            (Kind::Log, own, None) => Splitter::Delimiters(own.as_ref().unwrap_or(&LOG_DELIMITERS)),
            (Kind::Log, ..) => return Err(invalid("patterns needs PATTERN_ANALYZER")),
            (Kind::Pattern, None, own) => own.as_ref().map_or(Splitter::Words, Splitter::Pattern),
            (Kind::Pattern, ..) => return Err(invalid("delimiters needs LOG_ANALYZER")),
        };
        static LOWER_CASE: [Filter; 1] = [Filter::AsciiLower];
        Ok(Self { splitter, filters: options.filters.as_deref().unwrap_or(&LOWER_CASE) })
    }

    pub fn tokens<'a>(&self, text: &'a str) -> Vec<Cow<'a, str>> {
        let mut tokens = Vec::new();
        let mut emit = |token: &'a str| {
            if !token.is_empty() {
                tokens.extend(self.filters.iter().try_fold(token.into(), |it, f| f.apply(it)));
            }
        };
        match self.splitter {
            Splitter::Whole => return vec![text.into()],
            Splitter::Delimiters(delimiters) => delimiters.split(text, emit),
            Splitter::Words => {
                let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                words.filter(|word| word.len() > 1).for_each(emit);
            }
            Splitter::Pattern(pattern) => {
                let mut rest = text;
                while let Some(found) = pattern.find(rest, 0, false).filter(|_| !rest.is_empty()) {
                    emit(&rest[found.clone()]);
                    rest = &rest[rest.ceil_char_boundary(found.end.max(found.start + 1))..];
                }
            }
        }
        tokens
    }
}
