//! JSONPath, in the dialects that the functions take.

use collet_functions::Prepare;
use collet_types::json::MAX_DEPTH;
use collet_types::{ValueError, ValueResult};

use crate::absence::Absence;

/// `.key` or `[index]`. When reading, `.1` also finds an element and `[1]` a member.
pub struct Step {
    pub key: String,
    /// The key as a number, if it is one.
    pub index: Option<usize>,
    pub is_subscript: bool,
    pub absence: Absence,
}

/// The standard dialect quotes a key as `."a.b"`, and the legacy one as `['a.b']`.
pub struct Path<const LEGACY: bool = false>(pub Vec<Step>);

impl<const LEGACY: bool> Prepare for Path<LEGACY> {
    type Source = str;

    fn prepare(source: &str) -> ValueResult<Self> {
        let mut rest = (source.strip_prefix('$'))
            .ok_or_else(|| ValueError::new("JSONPath must start with '$'"))?;
        let mut steps = Vec::new();
        while !(rest.is_empty() || LEGACY && rest == ".") {
            let step;
            (step, rest) = parse_step(rest, LEGACY).ok_or_else(|| invalid_token(rest))?;
            steps.push(step);
            if steps.len() > MAX_DEPTH {
                return Err(ValueError::new(format!("JSONPath has more than {MAX_DEPTH} steps")));
            }
        }
        Ok(Path(steps))
    }
}

fn invalid_token(rest: &str) -> ValueError {
    let operand = rest.trim_start_matches(['[', '.', '?', '(']);
    let operator = ["*", "@"].into_iter().find(|operator| operand.starts_with(operator));
    ValueError::new(match rest.starts_with("..").then_some("..").or(operator) {
        Some(operator) => format!("Unsupported operator in JSONPath: {operator}"),
        None => format!("Invalid token in JSONPath at: {rest}"),
    })
}

fn parse_step(text: &str, legacy: bool) -> Option<(Step, &str)> {
    let (is_subscript, inner) = (text.starts_with('['), text.strip_prefix(['.', '['])?);
    let quote = match (legacy, is_subscript) {
        (false, false) => Some('"').filter(|quote| inner.starts_with(*quote)),
        (true, true) => Some('\'').filter(|quote| inner.trim_start().starts_with(*quote)),
        _ => None,
    };
    let (key, mut rest) = match quote {
        Some(quote) => parse_quoted(&inner.trim_start()[1..], quote)?,
        None => {
            let is_plain = |c: char| c.is_alphanumeric() || c.is_whitespace() || "_-:/".contains(c);
            let (key, rest) = inner.split_at(inner.find(|c| !is_plain(c)).unwrap_or(inner.len()));
            let key = if is_subscript { key.trim() } else { key };
            let is_number =
                key.strip_prefix('-').unwrap_or(key).bytes().all(|b| b.is_ascii_digit());
            let is_valid = !key.is_empty() && (legacy || !is_subscript || is_number);
            (is_valid.then(|| key.to_owned())?, rest)
        }
    };
    if is_subscript {
        rest = rest.trim_start().strip_prefix(']')?;
    }
    Some((Step { index: key.parse().ok(), absence: Absence::new(&key), key, is_subscript }, rest))
}

/// After the opening quote. A backslash escapes only the quote.
fn parse_quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (end, _) = text.match_indices(quote).find(|(at, _)| !text[..*at].ends_with('\\'))?;
    Some((text[..end].replace(&format!("\\{quote}"), &quote.to_string()), &text[end + 1..]))
}

/// How arrays that a path does not mention are passed through.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Strict,
    Lax,
    LaxRecursive,
}

impl Mode {
    /// How many directly nested arrays it looks into.
    pub fn unwrapped_levels(self) -> usize {
        match self {
            Mode::Strict => 0,
            Mode::Lax => 1,
            Mode::LaxRecursive => usize::MAX,
        }
    }
}

impl Prepare for Mode {
    type Source = str;

    fn prepare(name: &str) -> ValueResult<Self> {
        match name.to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
            ["strict"] => Ok(Mode::Strict),
            ["lax"] => Ok(Mode::Lax),
            ["lax", "recursive"] | ["recursive", "lax"] => Ok(Mode::LaxRecursive),
            _ => Err(ValueError::new("Invalid JSON mode specified")),
        }
    }
}

/// A path that may start with `lax` or `lax recursive`.
pub struct ModalPath(pub Mode, pub Path);

impl Prepare for ModalPath {
    type Source = str;

    fn prepare(source: &str) -> ValueResult<Self> {
        let (words, path) = source.split_at(source.find('$').unwrap_or(0));
        if words.trim().eq_ignore_ascii_case("recursive") {
            return Err(ValueError::new(
                "JSONPath has an invalid combination of modifiers. \
                 The 'lax' modifier must be included if 'recursive' is specified.",
            ));
        }
        match Mode::prepare(words) {
            Ok(mode) if mode != Mode::Strict => Ok(ModalPath(mode, Path::prepare(path)?)),
            _ => Ok(ModalPath(Mode::Strict, Path::prepare(source)?)),
        }
    }
}
