//! Why a script could not be parsed.

use std::fmt;

use crate::Span;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    /// The text without its position.
    pub message: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// BigQuery refuses it too. The message is complete, as in `Syntax error: Unexpected ")"`.
    Invalid,
    /// BigQuery accepts it. The message only names the feature, as in `The MERGE statement`.
    NotImplemented,
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>, span: Span) -> Self {
        Error { kind: ErrorKind::Invalid, message: message.into(), span }
    }

    pub(crate) fn syntax(message: impl fmt::Display, span: Span) -> Self {
        Error::invalid(format!("Syntax error: {message}"), span)
    }

    pub(crate) fn not_implemented(feature: impl Into<String>, span: Span) -> Self {
        Error { kind: ErrorKind::NotImplemented, message: feature.into(), span }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ErrorKind::Invalid => f.write_str(&self.message),
            ErrorKind::NotImplemented => write!(f, "{} is not implemented", self.message),
        }
    }
}

impl std::error::Error for Error {}
