//! Lists the pairs with equal keys for one streamed batch, a bounded number at a time.

use collet_eval::Selection;
use collet_packed::{runs, set_rows};

use super::index::{Index, found};
use super::table::Pairs;
use crate::operator::BATCH_ROWS;

/// How many times as many partners a row tries after a round in which none matched.
const QUOTA_GROWTH: u32 = 4;

/// A streamed row, and the places of the held rows that it has yet to meet.
#[derive(Clone, Copy)]
pub(super) struct Span {
    row: u32,
    start: u32,
    length: u32,
}

impl Span {
    /// The first `length` places, and the rest.
    fn split(self, length: u32) -> (Span, Span) {
        let length = length.min(self.length);
        let rest = Span { start: self.start + length, length: self.length - length, ..self };
        (Span { length, ..self }, rest)
    }
}

pub(super) enum Candidates {
    /// Once `round` is used up, rows without a match meet up to `quota` more partners from `later`.
    Spans { round: Vec<Span>, next: usize, later: Vec<Span>, quota: u32 },
    /// Each held row in turn meets all streamed rows.
    Product { streamed_rows: u32, held: std::ops::Range<u32> },
}

impl Candidates {
    /// With `one_suffices`, a row meets hardly more partners than it takes to find a match.
    pub(super) fn of_keys(numbers: &[u32], index: &Index, one_suffices: bool) -> Self {
        let span = |row: &u32| {
            let places = index.places(numbers[*row as usize]);
            Span { row: *row, start: places.start, length: places.end - places.start }
        };
        let spans = set_rows(&found(numbers)).iter().map(span).collect();
        let (round, later) = if one_suffices { (Vec::new(), spans) } else { (spans, Vec::new()) };
        Candidates::Spans { round, next: 0, later, quota: 1 }
    }

    /// `matched` tells which streamed rows have found a match so far.
    pub(super) fn next(&mut self, index: &Index, matched: &[bool]) -> Option<Pairs> {
        match self {
            Candidates::Spans { round, next, later, quota } => {
                if *next == round.len() {
                    later.retain(|span| span.length > 0 && !matched[span.row as usize]);
                    (*round, *later) = later.iter().map(|span| span.split(*quota)).unzip();
                    (*next, *quota) = (0, (*quota * QUOTA_GROWTH).min(BATCH_ROWS as u32));
                }
                let (pairs, finished) = first_pairs(&mut round[*next..], index)?;
                *next += finished;
                Some(pairs)
            }
            Candidates::Product { streamed_rows, held } => {
                let (rows, first) = (*streamed_rows, held.start);
                held.start = held.end.min(first + (BATCH_ROWS as u32 / rows).max(1));
                let taken = first..held.start;
                let streamed = match taken.len() {
                    0 => return None,
                    1 => Selection::All(rows as usize),
                    _ => Selection::Rows(runs::<1>(taken.clone().map(|_| (0, rows)))),
                };
                Some(Pairs { streamed, held: runs::<0>(taken.map(|row| (row, rows))) })
            }
        }
    }
}

/// Up to a batch of pairs, and how many spans they finish. The next is left with its remainder.
fn first_pairs(spans: &mut [Span], index: &Index) -> Option<(Pairs, usize)> {
    let (mut last, mut room) = (0, BATCH_ROWS as u32);
    while last < spans.len().checked_sub(1)? && spans[last].length < room {
        room -= spans[last].length;
        last += 1;
    }
    let rest;
    (spans[last], rest) = spans[last].split(room);
    let taken = &spans[..=last];
    let streamed = Selection::Rows(runs::<0>(taken.iter().map(|it| (it.row, it.length))));
    let held = index.rows_at(runs::<1>(taken.iter().map(|it| (it.start, it.length))));
    spans[last] = rest;
    Some((Pairs { streamed, held }, last + usize::from(rest.length == 0)))
}
