//! The type of a column, from the texts of its values.

use collet_types::Type;

use super::{excerpt, scalar};
use crate::Spelling;

/// In order of preference. Dates come first, as a format such as `YYYYMMDD` makes them of numbers.
const TYPES: [Type; 8] = [
    Type::Date,
    Type::Time,
    Type::DateTime,
    Type::Timestamp,
    Type::Bool,
    Type::Int64,
    Type::Float64,
    Type::Numeric,
];

/// FLOAT64 holds every whole number of this many digits.
const EXACT_FLOAT_DIGITS: usize = 15;
const NUMERIC_SCALE: usize = 9;

/// The types that all values so far can have.
#[derive(Clone, Debug, Default)]
pub struct Guess {
    ruled_out: [bool; TYPES.len()],
    values: u64,
    /// How many of them look like numbers or dates.
    figures: u64,
    /// How many have a point, and how many of those are like `1.234`.
    points: u64,
    thousands_points: u64,
    /// The value that ruled out the last type.
    spoiler: Option<String>,
}

impl Guess {
    pub fn observe(&mut self, text: &str, spelling: &Spelling) {
        let text = text.trim();
        self.values += 1;
        self.figures += u64::from(is_figure(text) || has_month_name(text));
        if self.spoiler.is_some() {
            return;
        }
        if let Some((whole, fraction)) = text.split_once('.') {
            let whole = whole.trim_start_matches('-');
            self.points += 1;
            self.thousands_points +=
                u64::from((1..=3).contains(&whole.len()) && whole != "0" && fraction.len() == 3);
        }
        for (ty, ruled_out) in TYPES.iter().zip(&mut self.ruled_out) {
            *ruled_out = *ruled_out || !fits(text, ty, spelling);
        }
        if self.ruled_out.iter().all(|&out| out) {
            self.spoiler = Some(text.chars().take(200).collect());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.values == 0
    }

    pub fn ty(&self) -> Type {
        match TYPES.into_iter().zip(self.ruled_out).find(|(_, out)| !out && !self.is_empty()) {
            // Words such as "Nan" are numbers only among other numbers.
            Some((ty, _)) if ty != Type::Float64 || self.figures > 0 => ty,
            _ => Type::STRING,
        }
    }

    pub fn may_have_thousands_points(&self) -> bool {
        self.ty() == Type::Float64 && self.points > 0 && self.points == self.thousands_points
    }

    /// Why a column that mostly looks like dates or numbers is text.
    pub fn note(&self, column: &str) -> Option<String> {
        let value = self.spoiler.as_ref().filter(|_| self.figures * 2 >= self.values)?;
        let advice = if is_date(value) {
            " The order of day and month is never guessed: set dateFormat or timestampFormat, as in DD/MM/YYYY."
        } else if value.bytes().all(|byte| byte.is_ascii_digit() || b"+-:".contains(&byte)) {
            ""
        } else if is_figure(value) {
            " A number has a decimal point, and no thousands separator or unit."
        } else {
            " If that stands for NULL in CSV, set nullMarker."
        };
        Some(format!("Column {column} is loaded as STRING, because of {}.{advice}", excerpt(value)))
    }
}

/// Whether the text is a value of the type, and loses nothing by becoming one.
fn fits(text: &str, ty: &Type, spelling: &Spelling) -> bool {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_whole = digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_code =
        matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]) || (is_whole && text.starts_with('+'));
    let plausible = match ty {
        _ if spelling.format(ty).is_some() => true,
        Type::DateTime => false,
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
    plausible && scalar::parse(text, ty, spelling).is_some()
}

/// Digits, and what people put around and between them.
fn is_figure(text: &str) -> bool {
    let belongs =
        |c: char| c.is_numeric() || c.is_whitespace() || ",.'’+-−:/()%$€£eETZ".contains(c);
    text.chars().all(belongs) && text.contains(char::is_numeric)
}

fn is_date(text: &str) -> bool {
    let first_word = text.split(' ').next().unwrap_or_default();
    let runs: Vec<&str> = first_word.split(['/', '.', '-']).collect();
    let is_run =
        |run: &&str| (1..=4).contains(&run.len()) && run.bytes().all(|b| b.is_ascii_digit());
    (runs.len() == 3 && runs.iter().all(is_run) && runs[1].len() <= 2) || has_month_name(text)
}

/// As in `31 Jan 2024` and `January 31, 2024`.
fn has_month_name(text: &str) -> bool {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let word = text.trim_start_matches(|c: char| !c.is_alphabetic());
    text.ends_with(|c: char| c.is_ascii_digit())
        && word
            .get(..3)
            .is_some_and(|start| MONTHS.iter().any(|month| month.eq_ignore_ascii_case(start)))
        && is_figure(word.trim_start_matches(char::is_alphabetic))
        && text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count() >= 2
}
