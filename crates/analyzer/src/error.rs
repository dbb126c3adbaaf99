//! Builds errors that point into the SQL text.

use collet_syntax::{ErrorKind, Span};
use collet_types::Error;

/// Returns an `invalidQuery` error at a span.
macro_rules! bail {
    ($span:expr, $($message:tt)+) => {
        return Err($crate::error::invalid($span, format!($($message)+)))
    };
}
pub(crate) use bail;

pub fn invalid(span: Span, message: impl Into<String>) -> Error {
    at(Error::invalid_query(message), span)
}

pub fn not_implemented(span: Span, feature: impl std::fmt::Display) -> Error {
    at(Error::not_implemented(feature), span)
}

pub fn at(error: Error, span: Span) -> Error {
    error.at(collet_types::Span { start: span.start, end: span.end })
}

pub fn from_syntax(error: collet_syntax::Error) -> Error {
    match error.kind {
        ErrorKind::Invalid => invalid(error.span, error.message),
        ErrorKind::NotImplemented => not_implemented(error.span, error.message),
    }
}

/// `; Did you mean x?` for the candidate nearest to a misspelt name, or nothing if none is near.
pub fn suggestion<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let allowed = match name.len() {
        0..=2 => 0,
        3..=5 => 1,
        6..=300 => 2,
        _ => 0,
    };
    candidates
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map_or_else(String::new, |(_, nearest)| format!("; Did you mean {nearest}?"))
}
