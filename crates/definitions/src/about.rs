//! What describes a dataset or a table, and changes nothing about how it works.

use std::collections::BTreeMap;

use collet_types::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub type Labels = BTreeMap<String, String>;

const MAX_DESCRIPTION_CHARS: usize = 16_384;
const MAX_LABELS: usize = 64;
const MAX_LABEL_CHARS: usize = 63;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub description: Option<String>,
    pub friendly_name: Option<String>,
    pub labels: Labels,
    /// Names that IAM policies can use.
    pub tags: Labels,
    /// Kept for the interface that set them.
    pub other: Map<String, Value>,
}

impl About {
    pub(crate) fn validate(&self) -> Result<()> {
        if is_longer(self.description.as_deref(), MAX_DESCRIPTION_CHARS) {
            return Err(Error::invalid(format!(
                "The description is too long. The maximum length is {MAX_DESCRIPTION_CHARS} \
                 characters."
            )));
        }
        check_labels(&self.labels)
    }
}

pub(crate) fn is_longer(text: Option<&str>, chars: usize) -> bool {
    text.is_some_and(|text| text.chars().count() > chars)
}

pub fn check_labels(labels: &Labels) -> Result<()> {
    let is_letter = |c: char| c.is_alphabetic() && !c.is_uppercase();
    let is_valid = |text: &str| {
        text.chars().count() <= MAX_LABEL_CHARS
            && text.chars().all(|c| is_letter(c) || c.is_numeric() || c == '_' || c == '-')
    };
    if labels.len() > MAX_LABELS {
        return Err(Error::invalid(format!("Too many labels: the limit is {MAX_LABELS}.")));
    }
    for (key, value) in labels {
        let (part, text) = match (is_valid(key) && key.starts_with(is_letter), is_valid(value)) {
            (true, true) => continue,
            (false, _) => ("key", key),
            (true, false) => ("value", value),
        };
        return Err(Error::invalid(format!(
            "Label {part} \"{text}\" has invalid characters. Labels hold up to {MAX_LABEL_CHARS} \
             lowercase letters, digits, underscores and dashes, and a key starts with a letter."
        )));
    }
    Ok(())
}
