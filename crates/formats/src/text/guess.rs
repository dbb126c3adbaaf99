//! The type of a column, from the texts of its values.

use collet_types::Type;

use super::{excerpt, scalar, usual};
use crate::{Note, Spelling};

/// In order of preference. Dates come first, as a format such as `YYYYMMDD` makes them of numbers.
static TYPES: [Type; 8] = [
    Type::Date,
    Type::Time,
    Type::DateTime,
    Type::Timestamp,
    Type::Bool,
    Type::Int64,
    Type::Float64,
    Type::Numeric,
];

/// Sets of types, with a bit for each of [`TYPES`].
const DATE: u8 = 1;
const TIMESTAMP: u8 = 1 << 3;
const BOOL: u8 = 1 << 4;
const INT64: u8 = 1 << 5;
const DECIMALS: u8 = 0b11 << 6;

/// FLOAT64 holds every whole number of this many digits.
const EXACT_FLOAT_DIGITS: usize = 15;
/// No FLOAT64 needs more digits than this, so a number with more has lost some as one.
const MOST_FLOAT_DIGITS: usize = 17;
const NUMERIC_SCALE: usize = 9;

/// The types that all values so far can have.
#[derive(Clone, Debug, Default)]
pub struct Guess {
    /// For each type, the first value that it cannot hold, after that value's number.
    ruled_out: [Option<(u64, String)>; u8::BITS as usize],
    /// The same types, as a set.
    excluded: u8,
    values: u64,
    /// How many of them look like numbers or dates.
    figures: u64,
    /// How many have a point, and how many of those are like `1.234`.
    points: u64,
    thousands_points: u64,
}

impl Guess {
    pub fn observe(&mut self, text: &str, spelling: &Spelling) {
        let text = usual::trimmed(text);
        self.values += 1;
        if self.is_text() {
            self.figures += u64::from(looks_like_figure(text));
            return;
        }
        let point = text.bytes().position(|byte| byte == b'.');
        if let Some((whole, fraction)) = point.map(|at| (&text[..at], &text[at + 1..])) {
            let whole = whole.trim_start_matches('-');
            self.points += 1;
            self.thousands_points +=
                u64::from((1..=3).contains(&whole.len()) && whole != "0" && fraction.len() == 3);
        }
        let sure = usual_types(text, point, spelling);
        self.figures += u64::from(sure != BOOL && (sure != 0 || looks_like_figure(text)));
        let mut doubtful = !(self.excluded | sure);
        while doubtful != 0 {
            let index = doubtful.trailing_zeros() as usize;
            doubtful &= doubtful - 1;
            if !fits(text, &TYPES[index], spelling) {
                self.excluded |= 1 << index;
                self.ruled_out[index] = Some((self.values, text.chars().take(200).collect()));
            }
        }
    }

    fn is_text(&self) -> bool {
        self.excluded == u8::MAX
    }

    /// Adds what the values after this one's showed.
    pub fn merge(&mut self, later: Guess) {
        for (own, other) in self.ruled_out.iter_mut().zip(later.ruled_out) {
            *own = own.take().or(other.map(|(number, text)| (self.values + number, text)));
        }
        self.excluded |= later.excluded;
        self.values += later.values;
        self.figures += later.figures;
        self.points += later.points;
        self.thousands_points += later.thousands_points;
    }

    pub fn is_empty(&self) -> bool {
        self.values == 0
    }

    pub fn ty(&self) -> Type {
        match TYPES.iter().zip(&self.ruled_out).find(|(_, out)| out.is_none() && !self.is_empty()) {
            // Words such as "Nan" are numbers only among other numbers.
            Some((ty, _)) if *ty != Type::Float64 || self.figures > 0 => ty.clone(),
            _ => Type::STRING,
        }
    }

    pub fn may_have_thousands_points(&self) -> bool {
        self.ty() == Type::Float64 && self.points > 0 && self.points == self.thousands_points
    }

    /// Whether a value such as `1,5` made it text.
    pub fn has_decimal_commas(&self) -> bool {
        let is_decimal = |value: &str| {
            let (whole, fraction) = value.split_once(',').unwrap_or_default();
            fraction.len() != 3 && fraction.parse::<u64>().is_ok() && is_figure(whole)
        };
        self.ruled_out.iter().flatten().any(|(_, value)| is_decimal(value))
    }

    /// Rules out every type, for the value that last ruled one out.
    pub fn keep_as_text(&mut self) {
        let last = self.ruled_out.iter().flatten().max().cloned();
        self.ruled_out.fill(last);
        self.excluded = u8::MAX;
    }

    /// The value that made text of a column that mostly looks like dates or numbers.
    pub fn odd_value(&self) -> Option<&str> {
        let (_, value) = self.ruled_out.iter().flatten().max()?;
        (self.is_text() && self.figures * 2 >= self.values).then_some(value)
    }

    pub fn note(&self, column: &str) -> Option<Note> {
        let value = self.odd_value()?;
        let advice = if is_date(value) {
            " The order of day and month is never guessed: set dateFormat or timestampFormat, as in DD/MM/YYYY."
        } else if value.bytes().all(|byte| byte.is_ascii_digit() || b"+-:".contains(&byte)) {
            ""
        } else if is_figure(value) {
            " A number has a decimal point, and no thousands separator or unit."
        } else {
            " If that stands for NULL in CSV, set nullMarker."
        };
        let text =
            format!("Column {column} is loaded as STRING, because of {}.{advice}", excerpt(value));
        Some(Note::on_field(column, text, is_date(value) && !starts_with_year(value)))
    }
}

/// Types that the text surely fits, if it is spelled in a usual way.
fn usual_types(text: &str, point: Option<usize>, spelling: &Spelling) -> u8 {
    if is_plain_number(text, point) {
        if point.is_none() { INT64 | DECIMALS } else { DECIMALS }
    } else if usual::boolean(text).is_some() {
        BOOL
    } else if !spelling.has_formats() && usual::timestamp(text.as_bytes(), &spelling.zone).is_some()
    {
        if text.len() == "YYYY-MM-DD".len() { DATE | TIMESTAMP } else { TIMESTAMP }
    } else {
        0
    }
}

/// A short number such as `-12.5`, which needs no parsing to be known for one.
fn is_plain_number(text: &str, point: Option<usize>) -> bool {
    let (whole, fraction) = point.map_or((text, "0"), |at| (&text[..at], &text[at + 1..]));
    let whole = whole.strip_prefix('-').unwrap_or(whole);
    let has_digits = |run: &str, most| {
        (1..=most).contains(&run.len()) && run.bytes().all(|byte| byte.is_ascii_digit())
    };
    has_digits(whole, EXACT_FLOAT_DIGITS)
        && has_digits(fraction, NUMERIC_SCALE.min(MOST_FLOAT_DIGITS - whole.len()))
        && (whole.len() == 1 || !whole.starts_with('0'))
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
        Type::Float64 if is_whole => !is_code && digits.len() <= EXACT_FLOAT_DIGITS,
        Type::Float64 => {
            let is_long = digits.trim_end_matches('0').len() > MOST_FLOAT_DIGITS + ".".len();
            let overflows = || {
                digits.starts_with(|c: char| c.is_ascii_digit())
                    && digits.contains(['e', 'E'])
                    && digits.parse::<f64>().is_ok_and(f64::is_infinite)
            };
            !(is_code || is_long && fits(text, &Type::Numeric, spelling) || overflows())
        }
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

fn looks_like_figure(text: &str) -> bool {
    is_figure(text) || has_month_name(text)
}

/// Whether the text looks like a number or a date in anyone's spelling, and not like `T1`.
pub fn looks_like_value(text: &str) -> bool {
    (is_figure(text) && !text.starts_with(char::is_alphabetic)) || has_month_name(text)
}

fn starts_with_year(date: &str) -> bool {
    date.bytes().take_while(u8::is_ascii_digit).count() > 2
}

/// Digits, and what people put around and between them.
fn is_figure(text: &str) -> bool {
    let belongs = |c: char| match c {
        '0'..='9' | '.' | '-' | ':' | 'e' | 'E' | 'T' | 'Z' => true,
        'a'..='z' | 'A'..='Z' => false,
        _ => c.is_numeric() || c.is_whitespace() || ",'’+−/()%$€£".contains(c),
    };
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
    const MONTHS: [&[u8; 3]; 12] = [
        b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov",
        b"dec",
    ];
    if !text.ends_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let word = text.trim_start_matches(|c: char| !c.is_alphabetic());
    let start =
        word.as_bytes().first_chunk::<3>().map(|start| start.map(|byte| byte.to_ascii_lowercase()));
    start.is_some_and(|start| MONTHS.contains(&&start))
        && is_figure(word.trim_start_matches(char::is_alphabetic))
        && text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count() >= 2
}
