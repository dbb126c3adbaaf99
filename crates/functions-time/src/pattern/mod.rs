//! Format strings made of `%` elements, as `FORMAT_DATE` and `PARSE_DATE` take them.

mod parse;
mod print;

use collet_functions::Prepare;
use collet_types::{Scanner, ValueResult};

use crate::moment::Components;

/// The most digits that `%E<n>S` may ask for.
const MAX_PRECISION: i64 = 1024;

pub struct Pattern {
    elements: Vec<Element>,
}

struct Element {
    token: Token,
    needs: Components,
    /// As written. Of the elements that a shorthand such as `%F` stands for, the first has it all.
    source: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Character(char),
    /// `%d`, or with a flag, `%-d`.
    Letter {
        letter: u8,
        flag: Option<u8>,
    },
    /// `%E3S`, or with no count of digits, `%E*S`.
    Seconds(Option<usize>),
    /// `%E3f` or `%E*f`: the digits after the point.
    Fraction(Option<usize>),
    /// `%E4Y` or `%EY`.
    FourDigitYear,
    /// `%Ez`.
    OffsetWithColon,
    /// Printed as it is written, and never parsed.
    Unknown,
}

impl Prepare for Pattern {
    type Source = str;

    fn prepare(format: &str) -> ValueResult<Pattern> {
        Ok(Pattern { elements: elements(format) })
    }
}

fn elements(mut format: &str) -> Vec<Element> {
    let mut found = Vec::new();
    while let Some(character) = format.chars().next() {
        let mut scanner = Scanner::new(&format[character.len_utf8()..]);
        let token = match character {
            '%' => scan_token(&mut scanner).unwrap_or(Token::Unknown),
            _ => Token::Character(character),
        };
        let mut source;
        (source, format) = format.split_at(format.len() - scanner.rest().len());
        let tokens = match token.expansion() {
            Some(expansion) => elements(expansion).iter().map(|element| element.token).collect(),
            None => vec![token],
        };
        let needs = token.needs();
        for token in tokens {
            found.push(Element { token, needs, source: std::mem::take(&mut source).into() });
        }
    }
    found
}

/// What follows a `%`.
fn scan_token(scanner: &mut Scanner<'_>) -> Option<Token> {
    let flag = scanner.take_while(1, |byte| b"-_0^".contains(&byte)).bytes().next();
    let is_extended = scanner.eat(b'E');
    if !is_extended {
        scanner.eat(b'O');
    }
    let is_starred = is_extended && scanner.eat(b'*');
    let count = if is_extended && !is_starred { scanner.number(1, 4) } else { None };
    let digits = count.map(|count| count.min(MAX_PRECISION) as usize);
    let letter = scanner.take_while(1, |_| true).bytes().next()?;
    Some(match (letter, is_starred || count.is_some()) {
        (b'S', true) => Token::Seconds(digits),
        (b'f', true) => Token::Fraction(digits),
        (b'Y', true) if count == Some(4) => Token::FourDigitYear,
        (_, true) => return None,
        (b'Y', _) if is_extended && flag.is_none() => Token::FourDigitYear,
        (b'z', _) if is_extended => Token::OffsetWithColon,
        (b'T', _) if is_extended => Token::Character('T'),
        (b'%', _) => Token::Character('%'),
        (b'n', _) => Token::Character('\n'),
        (b't', _) => Token::Character('\t'),
        _ => Some(Token::Letter { letter, flag })
            .filter(|token| token.needs() != Components::NONE)?,
    })
}

impl Token {
    /// What a shorthand stands for.
    fn expansion(self) -> Option<&'static str> {
        let Token::Letter { letter, .. } = self else { return None };
        Some(match letter {
            b'c' => "%a %b %e %H:%M:%S %Y",
            b'D' | b'x' => "%m/%d/%y",
            b'F' => "%Y-%m-%d",
            b'R' => "%H:%M",
            b'r' => "%I:%M:%S %p",
            b'T' | b'X' => "%H:%M:%S",
            _ => return None,
        })
    }

    fn needs(self) -> Components {
        match self {
            Token::Letter { letter, .. } if b"AaBbCDdeFGghJjmQUuVWwxYy".contains(&letter) => {
                Components::DATE
            }
            Token::Letter { letter, .. } if b"HIklMPpRrSTX".contains(&letter) => Components::TIME,
            Token::Letter { letter: b'c' | b's', .. } => Components::DATETIME,
            Token::Letter { letter: b'Z' | b'z', .. } | Token::OffsetWithColon => Components::ZONE,
            Token::Seconds(_) | Token::Fraction(_) => Components::TIME,
            Token::FourDigitYear => Components::DATE,
            Token::Letter { .. } | Token::Character(_) | Token::Unknown => Components::NONE,
        }
    }
}
