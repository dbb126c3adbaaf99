//! The type of a column, from the texts of its values.

use collet_types::{TimeZone, Type};

use super::{excerpt, scalar};

/// In order of preference.
const TYPES: [Type; 7] = [
    Type::Bool,
    Type::Int64,
    Type::Float64,
    Type::Numeric,
    Type::Date,
    Type::Time,
    Type::Timestamp,
];

/// FLOAT64 holds every whole number of this many digits.
const EXACT_FLOAT_DIGITS: usize = 15;
const NUMERIC_SCALE: usize = 9;

/// The types that all values so far can have.
#[derive(Clone, Debug, Default)]
pub struct Guess {
    ruled_out: [bool; TYPES.len()],
    seen: bool,
    has_digit: bool,
    /// Whether some value was plainly words, which makes STRING no surprise.
    has_words: bool,
    /// The first value that is a date or number in a spelling that is not read.
    doubtful: Option<(String, &'static str)>,
}

impl Guess {
    pub fn observe(&mut self, text: &str) {
        let text = text.trim();
        self.seen = true;
        if self.has_words {
            return;
        }
        self.has_digit |= text.bytes().any(|byte| byte.is_ascii_digit());
        for (ty, ruled_out) in TYPES.iter().zip(&mut self.ruled_out) {
            *ruled_out = *ruled_out || !fits(text, ty);
        }
        if self.ruled_out.iter().all(|&out| out) {
            match doubt(text) {
                Some(why) => drop(self.doubtful.get_or_insert_with(|| (excerpt(text), why))),
                None => self.has_words = !TYPES.iter().any(|ty| fits(text, ty)),
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.seen
    }

    pub fn ty(&self) -> Type {
        let mut possible = TYPES.iter().zip(self.ruled_out).filter(|(_, out)| self.seen && !out);
        match possible.next() {
            // Words such as "Nan" are numbers only among other numbers.
            Some((ty, _)) if self.has_digit || *ty == Type::Bool => ty.clone(),
            _ => Type::STRING,
        }
    }

    /// Why a column that looks like dates or numbers is text.
    pub fn note(&self, column: &str) -> Option<String> {
        let (value, why) = self.doubtful.as_ref().filter(|_| !self.has_words)?;
        Some(format!("Column {column} is loaded as STRING, because of {value}: {why}."))
    }
}

/// Whether the text is a value of the type, and loses nothing by becoming one.
fn fits(text: &str, ty: &Type) -> bool {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_whole = digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_code =
        matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]) || (is_whole && text.starts_with('+'));
    let plausible = match ty {
        Type::Bool => !is_whole,
        Type::Int64 => is_whole && !is_code,
        Type::Float64 => !is_code && (!is_whole || digits.len() <= EXACT_FLOAT_DIGITS),
        Type::Numeric => {
            let fraction = digits.split_once('.').map_or("", |(_, fraction)| fraction);
            !is_code && !text.contains(['e', 'E']) && fraction.len() <= NUMERIC_SCALE
        }
        // `3:15` may as well be a score or a duration.
        Type::Time => text.matches(':').count() == 2,
        _ => {
            matches!(text.as_bytes().get(4), Some(b'-' | b'/'))
                && text.as_bytes()[3].is_ascii_digit()
        }
    };
    plausible && scalar::parse(text, ty, &TimeZone::UTC).is_some()
}

/// Why text that is made of digits and punctuation has no type.
fn doubt(text: &str) -> Option<&'static str> {
    let first_word = text.split(' ').next().unwrap_or_default();
    let runs: Vec<&str> = first_word.split(['/', '.', '-']).collect();
    let is_run =
        |run: &&str| (1..=4).contains(&run.len()) && run.bytes().all(|b| b.is_ascii_digit());
    if runs.len() == 3 && runs.iter().all(is_run) && runs[1].len() <= 2 {
        return Some(
            "the order of day and month is never guessed. Write dates as YYYY-MM-DD, or use PARSE_DATE",
        );
    }
    let is_figure = |c: char| c.is_ascii_digit() || c.is_whitespace() || ",.'’-−()%$€£".contains(c);
    let is_dressed_number = text.chars().all(is_figure)
        && text.contains(|c: char| c.is_ascii_digit())
        && !text.chars().all(|c| c.is_ascii_digit() || c == '.' || c == '-');
    is_dressed_number
        .then_some("a number must have a decimal point, and no thousands separator or unit")
}
