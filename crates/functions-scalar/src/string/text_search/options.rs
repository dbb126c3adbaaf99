//! Reads the JSON of `analyzer_options`.

use std::collections::HashSet;

use collet_functions::Prepare;
use collet_types::{ValueError, ValueResult};
use serde::Deserialize;

use super::analyzer::{Delimiters, Filter};
use crate::string::regexp::Pattern;

const MAX_DELIMITER_BYTES: usize = 16;

#[derive(Default)]
pub struct Options {
    pub delimiters: Option<Delimiters>,
    pub pattern: Option<Pattern<str>>,
    pub filters: Option<Vec<Filter>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stated {
    delimiters: Option<Vec<String>>,
    patterns: Option<Vec<String>>,
    token_filters: Option<Vec<StatedFilter>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum StatedFilter {
    Normalizer { mode: String, icu_normalize_mode: Option<String>, icu_case_folding: Option<bool> },
    StopWords(HashSet<String>),
}

pub fn invalid(reason: impl std::fmt::Display) -> ValueError {
    ValueError::new(format!("Invalid analyzer_options: {reason}"))
}

impl Prepare for Options {
    type Source = str;

    fn prepare(text: &str) -> ValueResult<Self> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        let stated: Stated = serde_json::from_str(text).map_err(invalid)?;
        let pattern = match stated.patterns.as_deref() {
            None => None,
            Some([pattern]) => Some(Pattern::prepare(pattern.as_str())?),
            Some(_) => return Err(invalid("patterns must hold exactly one regular expression")),
        };
        let filters = stated.token_filters.map(|all| all.into_iter().map(filter).collect());
        let delimiters = stated.delimiters.map(delimiters).transpose()?;
        Ok(Self { delimiters, pattern, filters: filters.transpose()? })
    }
}

fn delimiters(all: Vec<String>) -> ValueResult<Delimiters> {
    let fits = |text: &String| text.is_ascii() && (1..=MAX_DELIMITER_BYTES).contains(&text.len());
    if all.is_empty() || !all.iter().all(fits) {
        return Err(invalid(format_args!(
            "delimiters must hold ASCII strings of 1 to {MAX_DELIMITER_BYTES} characters"
        )));
    }
    Ok(Delimiters::new(all))
}

fn filter(stated: StatedFilter) -> ValueResult<Filter> {
    let (mode, form, fold) = match stated {
        StatedFilter::StopWords(words) if words.is_empty() => {
            return Err(invalid("stop_words must hold at least one word"));
        }
        StatedFilter::StopWords(words) => return Ok(Filter::StopWords(words)),
        StatedFilter::Normalizer { mode, icu_normalize_mode, icu_case_folding } => {
            (mode, icu_normalize_mode, icu_case_folding)
        }
    };
    match (mode.as_str(), form.as_deref().unwrap_or("NFKC")) {
        ("ICU_NORMALIZE", form @ ("NFC" | "NFKC" | "NFD" | "NFKD")) => {
            Ok(Filter::Normalize { form: form.into(), fold: fold.unwrap_or(true) })
        }
        ("ICU_NORMALIZE", form) => Err(invalid(format_args!("unknown icu_normalize_mode {form}"))),
        _ if form.is_some() || fold.is_some() => {
            Err(invalid("icu_normalize_mode and icu_case_folding need the mode ICU_NORMALIZE"))
        }
        ("NONE", _) => Ok(Filter::Keep),
        ("LOWER", _) => Ok(Filter::AsciiLower),
        ("UNICODE_LOWER", _) => Ok(Filter::UnicodeLower),
        _ => Err(invalid(format_args!("unknown normalizer mode {mode}"))),
    }
}
