//! Positions in the text of a script.

/// A half-open range of byte offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of `self` to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    /// The text that this span covers in the script it came from.
    pub fn text(self, sql: &str) -> &str {
        &sql[self.start as usize..self.end as usize]
    }
}
