//! A row pattern, read from the text in which the analyzer hands it over.
//!
//! The text is words, operators first: `a (b | ^)+?` is `then 2 0 few 1 - or 2 1 ^`.

pub enum Pattern {
    Symbol(usize),
    Start,
    End,
    Sequence(Vec<Pattern>),
    Alternatives(Vec<Pattern>),
    Repeat { pattern: Box<Pattern>, min: usize, max: Option<usize>, greedy: bool },
}

impl Pattern {
    /// `None` if the words are no pattern over this many symbols.
    pub fn parse<'a>(words: &mut impl Iterator<Item = &'a str>, symbols: usize) -> Option<Self> {
        Some(match words.next()? {
            "^" => Self::Start,
            "$" => Self::End,
            word @ ("then" | "or") => {
                let count: usize = words.next()?.parse().ok()?;
                let parts = (0..count).map(|_| Self::parse(words, symbols));
                let join = if word == "or" { Self::Alternatives } else { Self::Sequence };
                join(parts.collect::<Option<_>>()?)
            }
            word @ ("many" | "few") => Self::Repeat {
                greedy: word == "many",
                min: words.next()?.parse().ok()?,
                max: words.next()?.parse().ok(),
                pattern: Box::new(Self::parse(words, symbols)?),
            },
            symbol => Self::Symbol(symbol.parse().ok().filter(|&symbol| symbol < symbols)?),
        })
    }
}
