//! Checks a row pattern, and writes it as the text that the matching function reads.

use collet_syntax::ast::{self, MatchRecognize, RowPattern};
use collet_types::{Result, Value};

use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::scope::same_name;

/// BigQuery's limit.
const MAX_BOUND: i64 = 10_000;

struct Writer<'a> {
    clause: &'a MatchRecognize,
    is_used: Vec<bool>,
    words: Vec<String>,
}

impl Analyzer<'_> {
    /// Operators come before their operands, and a symbol is its position in `DEFINE`.
    pub(super) fn pattern_text(&mut self, clause: &MatchRecognize) -> Result<String> {
        let is_used = vec![false; clause.definitions.len()];
        let mut writer = Writer { clause, is_used, words: Vec::new() };
        self.write_pattern(&clause.pattern, &mut writer)?;
        if let Some(unused) = writer.is_used.iter().position(|is_used| !is_used) {
            let (name, _) = &clause.definitions[unused];
            bail!(name.span, "Pattern variable `{name}` is defined but not used in the pattern");
        }
        Ok(writer.words.join(" "))
    }

    fn write_pattern(&mut self, pattern: &RowPattern, writer: &mut Writer) -> Result<()> {
        let (word, parts) = match pattern {
            RowPattern::Symbol(name) => {
                let mut defined = writer.clause.definitions.iter();
                let Some(index) = defined.position(|(own, _)| same_name(&own.name, &name.name))
                else {
                    bail!(
                        name.span,
                        "Pattern variable `{name}` is not defined in the DEFINE clause"
                    );
                };
                writer.is_used[index] = true;
                (index.to_string(), &[][..])
            }
            RowPattern::Start => ("^".to_owned(), &[][..]),
            RowPattern::End => ("$".to_owned(), &[][..]),
            RowPattern::Sequence(parts) => (format!("then {}", parts.len()), &parts[..]),
            RowPattern::Alternatives(parts) => (format!("or {}", parts.len()), &parts[..]),
            RowPattern::Repeat { pattern, min, max, reluctant } => {
                let min = min.as_ref().map_or(Ok(0), |min| self.quantifier_bound(min, 0))?;
                let max = match max {
                    Some(max) => self.quantifier_bound(max, min)?.to_string(),
                    None => "-".to_owned(),
                };
                let preference = if *reluctant { "few" } else { "many" };
                (format!("{preference} {min} {max}"), std::slice::from_ref(&**pattern))
            }
        };
        writer.words.push(word);
        parts.iter().try_for_each(|part| self.write_pattern(part, writer))
    }

    fn quantifier_bound(&mut self, bound: &ast::Expr, least: i64) -> Result<i64> {
        match self.literal_or_parameter(bound)? {
            Some(Value::Int64(value @ 0..=MAX_BOUND)) if value >= least => Ok(value),
            Some(Value::Int64(0..=MAX_BOUND)) => {
                bail!(bound.span, "Quantifier upper bound cannot be smaller than the lower bound")
            }
            _ => bail!(
                bound.span,
                "Quantifier bound must be an integer literal or parameter from 0 to {MAX_BOUND}"
            ),
        }
    }
}
