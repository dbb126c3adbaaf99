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

pub(super) enum Candidates {
    /// In each round, every row meets up to `quota` partners. What is left of it waits in `later`.
    Spans { spans: Vec<Span>, next: usize, later: Vec<Span>, quota: u32 },
    /// Each held row in turn meets all streamed rows.
    Product { streamed_rows: u32, held: std::ops::Range<u32> },
}

impl Candidates {
    /// With `one_suffices`, a row meets no more partners than it takes to find a match.
    pub(super) fn of_keys(numbers: &[u32], index: &Index, one_suffices: bool) -> Self {
        let span = |row: u32| {
            let places = index.places(numbers[row as usize]);
            Span { row, start: places.start, length: places.end - places.start }
        };
        let spans = set_rows(&found(numbers)).into_iter().map(span).collect();
        let quota = if one_suffices { 1 } else { u32::MAX };
        Candidates::Spans { spans, next: 0, later: Vec::new(), quota }
    }

    /// `matched` tells which streamed rows have found a match so far.
    pub(super) fn next(&mut self, index: &Index, matched: &[bool]) -> Option<Pairs> {
        match self {
            Candidates::Spans { spans, next, later, quota } => {
                if *next == spans.len() {
                    later.retain(|span| !matched[span.row as usize]);
                    (*spans, *next) = (std::mem::take(later), 0);
                    *quota =
                        (*quota).max(quota.saturating_mul(QUOTA_GROWTH).min(BATCH_ROWS as u32));
                }
                let (mut taken, mut room) =
                    (Vec::with_capacity(spans.len() - *next), BATCH_ROWS as u32);
                while room > 0
                    && let Some(span) = spans.get_mut(*next)
                {
                    let length = span.length.min(*quota).min(room);
                    taken.push(Span { length, ..*span });
                    (span.start, span.length) = (span.start + length, span.length - length);
                    room -= length;
                    if span.length == 0 {
                        *next += 1;
                    } else if *quota != u32::MAX {
                        later.push(*span);
                        *next += 1;
                    }
                }
                (!taken.is_empty()).then(|| Pairs {
                    streamed: Selection::Rows(runs::<0>(
                        taken.iter().map(|it| (it.row, it.length)),
                    )),
                    held: index.rows_at(runs::<1>(taken.iter().map(|it| (it.start, it.length)))),
                })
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
