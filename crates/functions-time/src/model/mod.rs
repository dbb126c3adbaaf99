//! Format models such as `YYYY-MM-DD`, as the `FORMAT` clause of `CAST` takes them.

mod parse;
mod print;

pub use self::parse::InputFormat;
use collet_functions::Prepare;
use collet_types::{Scanner, ValueError, ValueResult};

use crate::moment::Components;

pub struct Model {
    elements: Vec<Element>,
}

struct Element {
    token: Token,
    /// The text of a literal; otherwise the element as it is written, which sets the letter case.
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Literal,
    Spaces,
    FullYear,
    /// `Y,YYY`.
    YearWithComma,
    /// So many of the year's last digits.
    YearDigits(u32),
    /// `RR`: two digits, of the year nearest to this one.
    NearYear,
    Month,
    MonthName,
    ShortMonthName,
    Day,
    DayOfYear,
    Weekday,
    WeekdayName,
    ShortWeekdayName,
    Hour12,
    Hour24,
    Minute,
    Second,
    SecondOfDay,
    Fraction(usize),
    /// With the words for before and after noon.
    Meridian([&'static str; 2]),
    OffsetHours,
    OffsetMinutes,
}

/// A name comes before those that it starts with.
const NAMES: [(&str, Token); 27] = [
    ("YYYY", Token::FullYear),
    ("YYY", Token::YearDigits(3)),
    ("YY", Token::YearDigits(2)),
    ("Y,YYY", Token::YearWithComma),
    ("Y", Token::YearDigits(1)),
    ("RRRR", Token::FullYear),
    ("RR", Token::NearYear),
    ("MM", Token::Month),
    ("MONTH", Token::MonthName),
    ("MON", Token::ShortMonthName),
    ("DDD", Token::DayOfYear),
    ("DD", Token::Day),
    ("DAY", Token::WeekdayName),
    ("DY", Token::ShortWeekdayName),
    ("D", Token::Weekday),
    ("HH24", Token::Hour24),
    ("HH12", Token::Hour12),
    ("HH", Token::Hour12),
    ("MI", Token::Minute),
    ("SSSSS", Token::SecondOfDay),
    ("SS", Token::Second),
    ("A.M.", Token::Meridian(["A.M.", "P.M."])),
    ("P.M.", Token::Meridian(["A.M.", "P.M."])),
    ("AM", Token::Meridian(["AM", "PM"])),
    ("PM", Token::Meridian(["AM", "PM"])),
    ("TZH", Token::OffsetHours),
    ("TZM", Token::OffsetMinutes),
];

impl Token {
    /// BigQuery's name for the token's kind, and what a type must have for it.
    fn category(self) -> (&'static str, Components) {
        use Token::*;
        match self {
            Literal | Spaces => ("LITERAL", Components::NONE),
            FullYear | YearWithComma | YearDigits(_) | NearYear => ("YEAR", Components::DATE),
            Month | MonthName | ShortMonthName => ("MONTH", Components::DATE),
            Day | DayOfYear | Weekday | WeekdayName | ShortWeekdayName => ("DAY", Components::DATE),
            Hour12 | Hour24 => ("HOUR", Components::TIME),
            Minute => ("MINUTE", Components::TIME),
            Second | SecondOfDay | Fraction(_) => ("SECOND", Components::TIME),
            Meridian(_) => ("MERIDIAN_INDICATOR", Components::TIME),
            OffsetHours | OffsetMinutes => ("TIME_ZONE", Components::ZONE),
        }
    }
}

impl Model {
    /// The first element that needs more than a type `has`.
    fn element_beyond(&self, has: Components) -> Option<&Element> {
        self.elements.iter().find(|element| !has.include(element.token.category().1))
    }
}

impl Prepare for Model {
    type Source = str;

    fn prepare(format: &str) -> ValueResult<Model> {
        let mut scanner = Scanner::new(format);
        let mut elements = Vec::new();
        while !scanner.is_done() {
            let at = format.len() - scanner.rest().len();
            elements.push(scan_element(&mut scanner).ok_or_else(|| {
                ValueError::new(format!("Cannot find matched format element at {at}"))
            })?);
        }
        Ok(Model { elements })
    }
}

/// A model whose fault is raised only by a value that is not NULL.
struct Deferred<M>(ValueResult<M>);

impl<M> Deferred<M> {
    fn get(&self) -> ValueResult<&M> {
        self.0.as_ref().map_err(Clone::clone)
    }
}

impl<M: Prepare<Source = str>> Prepare for Deferred<M> {
    type Source = str;

    fn prepare(format: &str) -> ValueResult<Self> {
        Ok(Deferred(M::prepare(format)))
    }
}

fn scan_element(scanner: &mut Scanner<'_>) -> Option<Element> {
    let before = scanner.rest();
    let token = if scanner.eat(b'"') {
        return scan_quoted(scanner).map(|text| Element { token: Token::Literal, text });
    } else if !scanner.take_while(usize::MAX, |byte| byte == b' ').is_empty() {
        Token::Spaces
    } else if !scanner.take_while(1, |byte| b"-./,';:".contains(&byte)).is_empty() {
        Token::Literal
    } else if scanner.eat_word("FF") {
        Token::Fraction(scanner.number(1, 1).filter(|digits| *digits > 0)? as usize)
    } else {
        NAMES.iter().find(|(name, _)| scanner.eat_word(name))?.1
    };
    Some(Element { token, text: before[..before.len() - scanner.rest().len()].into() })
}

/// What follows an opening quote.
fn scan_quoted(scanner: &mut Scanner<'_>) -> Option<String> {
    let mut characters = scanner.rest().chars();
    let mut text = String::new();
    loop {
        match characters.next()? {
            '"' => break,
            '\\' => text.push(characters.next().filter(|escaped| ['"', '\\'].contains(escaped))?),
            character => text.push(character),
        }
    }
    *scanner = Scanner::new(characters.as_str());
    Some(text)
}
