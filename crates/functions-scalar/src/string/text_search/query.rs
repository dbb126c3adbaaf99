//! The query language of `SEARCH`: terms, "phrases" and `exact texts`, under AND, OR and brackets.

use std::borrow::Cow;
use std::cell::LazyCell;

use collet_types::{ValueError, ValueResult};

use super::analyzer::{Analyzer, Splitter};

const MAX_DEPTH: usize = 100;
const RESERVED_CHARACTERS: &str = "[]<>{}|!'*&?+/:=-~^";

pub enum Query {
    All(Vec<Query>),
    Any(Vec<Query>),
    /// Tokens that must follow one another. There is at least one.
    Run(Vec<String>),
    /// Text that must appear as it is, between delimiters.
    Exact(String),
}

impl Query {
    pub fn parse(source: &str, analyzer: &Analyzer<'_>) -> ValueResult<Self> {
        if matches!(analyzer.splitter, Splitter::Whole) {
            return Ok(Query::Run(vec![source.into()]));
        }
        let mut parser = Parser { rest: source, analyzer };
        let query = if source.trim_ascii().is_empty() { None } else { parser.alternatives(0)? };
        if !parser.rest.trim_ascii().is_empty() {
            return Err(invalid("a closing parenthesis has no opening one"));
        }
        query.ok_or_else(|| invalid("it contains no tokens"))
    }

    pub fn matches(&self, text: &str, analyzer: &Analyzer<'_>) -> bool {
        let tokens = LazyCell::new(|| analyzer.tokens(text));
        self.holds(&|leaf| match (leaf, &analyzer.splitter) {
            (Query::Run(run), _) => tokens.windows(run.len()).any(|window| window == run),
            (Query::Exact(exact), Splitter::Delimiters(all)) => all.enclose(exact, text),
            _ => false,
        })
    }

    fn holds(&self, test: &dyn Fn(&Query) -> bool) -> bool {
        match self {
            Query::All(parts) => parts.iter().all(|part| part.holds(test)),
            Query::Any(parts) => parts.iter().any(|part| part.holds(test)),
            leaf => test(leaf),
        }
    }
}

fn invalid(reason: &str) -> ValueError {
    ValueError::new(format!("Invalid search query: {reason}"))
}

/// A part of a query; `None` if the analyzer finds no token in it, so that it does not count.
type Parsed = ValueResult<Option<Query>>;

fn unless_empty<T>(parts: Vec<T>, combine: fn(Vec<T>) -> Query) -> Option<Query> {
    (!parts.is_empty()).then(|| combine(parts))
}

struct Parser<'a> {
    rest: &'a str,
    analyzer: &'a Analyzer<'a>,
}

impl<'a> Parser<'a> {
    fn alternatives(&mut self, depth: usize) -> Parsed {
        let mut parts = Vec::from_iter(self.conjunction(depth)?);
        while self.eat_word("OR") {
            parts.extend(self.conjunction(depth)?);
        }
        Ok(unless_empty(parts, Query::Any))
    }

    fn conjunction(&mut self, depth: usize) -> Parsed {
        let mut parts = Vec::from_iter(self.operand(depth)?);
        while self.eat_word("AND")
            || !(self.rest.is_empty() || self.rest.starts_with(')') || self.word() == "OR")
        {
            parts.extend(self.operand(depth)?);
        }
        Ok(unless_empty(parts, Query::All))
    }

    fn operand(&mut self, depth: usize) -> Parsed {
        if self.eat('(') {
            if depth == MAX_DEPTH {
                return Err(invalid(&format!("it nests more than {MAX_DEPTH} parentheses")));
            }
            let inner = self.alternatives(depth + 1)?;
            return self.eat(')').then_some(inner).ok_or_else(|| invalid("a parenthesis is open"));
        }
        if self.eat('"') {
            let phrase = self.quoted('"')?;
            return Ok(unless_empty(self.tokens(&phrase), Query::Run));
        }
        if self.is_delimited() && self.eat('`') {
            return Ok(Some(Query::Exact(self.quoted('`')?)));
        }
        let term = self.term()?;
        let tokens = self.tokens(&term).into_iter().map(|token| Query::Run(vec![token]));
        Ok(unless_empty(tokens.collect(), Query::All))
    }

    /// With a pattern, backticks and reserved characters are ordinary text for it to match.
    fn is_delimited(&self) -> bool {
        matches!(self.analyzer.splitter, Splitter::Delimiters(_))
    }

    fn tokens(&self, text: &str) -> Vec<String> {
        self.analyzer.tokens(text).into_iter().map(Cow::into_owned).collect()
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn eat_word(&mut self, word: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let is_next = self.word() == word;
        self.rest = &self.rest[if is_next { word.len() } else { 0 }..];
        is_next
    }

    /// The text up to the next space, parenthesis or quote that has no backslash before it.
    fn word(&self) -> &'a str {
        let mut is_escaped = false;
        let end = self.rest.find(|c: char| {
            let ends = !is_escaped && (c.is_ascii_whitespace() || "()\"".contains(c));
            is_escaped = !is_escaped && c == '\\';
            ends
        });
        &self.rest[..end.unwrap_or(self.rest.len())]
    }

    fn term(&mut self) -> ValueResult<String> {
        let word = self.word();
        self.rest = &self.rest[word.len()..];
        match word {
            "" => return Err(invalid("a term is missing")),
            "AND" | "OR" | "NOT" | "IN" | "NEAR" => {
                return Err(invalid(&format!(
                    "to search for the word {word}, put it in backticks"
                )));
            }
            _ => {}
        }
        let (mut term, mut characters) = (String::new(), word.chars());
        while let Some(c) = characters.next() {
            if self.is_delimited() && RESERVED_CHARACTERS.contains(c) {
                return Err(invalid(&format!("the character {c} needs a backslash or backticks")));
            }
            let c = if c == '\\' { characters.next() } else { Some(c) };
            term.push(c.ok_or_else(|| invalid("it ends with a backslash"))?);
        }
        Ok(term)
    }

    /// The text up to a closing `quote`. A backslash escapes that, and nothing else.
    fn quoted(&mut self, quote: char) -> ValueResult<String> {
        let mut text = String::new();
        loop {
            let unclosed = || invalid(&format!("a closing {quote} is missing"));
            let (piece, rest) = self.rest.split_once(quote).ok_or_else(unclosed)?;
            self.rest = rest;
            text.push_str(piece.strip_suffix('\\').unwrap_or(piece));
            match piece.ends_with('\\') {
                true => text.push(quote),
                false if text.is_empty() => return Err(invalid("a quoted term is empty")),
                false => return Ok(text),
            }
        }
    }
}
