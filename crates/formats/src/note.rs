//! What detection tells a file's owner.

use serde::{Deserialize, Serialize};

/// A choice that a file left open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    /// The path of the field whose type it explains.
    pub field: Option<String>,
    /// Whether the values can be read in two ways, so that their owner must look at them.
    pub is_warning: bool,
}

impl Note {
    pub(crate) fn on_layout(text: impl Into<String>) -> Self {
        Self { text: text.into(), field: None, is_warning: false }
    }

    pub(crate) fn on_field(field: &str, text: String, is_warning: bool) -> Self {
        Self { text, field: Some(field.into()), is_warning }
    }

    /// Whether the one makes the other needless.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        let is_alike = self.field == other.field && self.is_warning == other.is_warning;
        is_alike && (self.field.is_some() || self.text == other.text)
    }
}
