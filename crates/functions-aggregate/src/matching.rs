//! The window function behind MATCH_RECOGNIZE, which tells each row the matches that it is part of.
//!
//! A backward pass learns at each row which states of the pattern still lead to a match. The
//! forward pass then takes the most preferred step that does, and never backs up, so the time is
//! linear in the rows and in the result.

mod automaton;
mod outlook;
mod pattern;

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use collet_functions::aggregate::{Binding, Groups};
use collet_functions::window::Partitions;
use collet_types::{Error, Native, Result, Value, struct_array};

use self::automaton::{Automaton, Step, Walker};
use self::outlook::Outlooks;
use self::pattern::Pattern;

/// Overlapping matches can hold the square of the rows. This bounds their excess over the rows.
const MAX_REPEATED_ROWS: usize = 20_000_000;

/// The arguments are the pattern's text, whether matches overlap, whether the longest is chosen,
/// and a BOOL for each symbol. An empty match is listed at the row that it precedes, with no
/// position and no symbol.
pub fn matches(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    let [Some(Value::String(text)), Some(Value::Bool(overlapping)), Some(Value::Bool(longest)), ..] =
        binding.constants
    else {
        return Err(Error::internal("a row pattern's settings are not constant"));
    };
    let symbols = &input.args[3..];
    let pattern = Pattern::parse(&mut text.split(' '), symbols.len())
        .ok_or_else(|| Error::internal(format!("malformed row pattern {text}")))?;
    let automaton = Automaton::new(&pattern)?;
    let mut outlooks = Outlooks::new(&automaton, symbols, *longest);
    let mut found = Found::new(&automaton, *overlapping);
    for partition in input.partitions {
        found.search(partition, &mut outlooks)?;
    }
    found.finish()
}

/// A match that has taken every row since its start.
struct Running {
    number: i64,
    length: i64,
    state: usize,
}

struct Found<'a> {
    walker: Walker<'a>,
    start: usize,
    overlapping: bool,
    /// Where each row's entries start.
    offsets: Vec<usize>,
    numbers: Vec<i64>,
    /// From 1, and 0 for an empty match.
    positions: Vec<i64>,
    symbols: Vec<i64>,
}

impl<'a> Found<'a> {
    fn new(automaton: &'a Automaton, overlapping: bool) -> Self {
        Self {
            walker: Walker::new(automaton),
            start: automaton.start,
            overlapping,
            offsets: vec![0],
            numbers: Vec::new(),
            positions: Vec::new(),
            symbols: Vec::new(),
        }
    }

    fn search(&mut self, partition: &Range<usize>, outlooks: &mut Outlooks) -> Result<()> {
        let (mut running, mut count) = (Vec::new(), 0);
        outlooks.for_each_row(partition, &mut |ranks| {
            running.retain_mut(|each| self.advance(each, ranks));
            if (self.overlapping || running.is_empty()) && ranks[self.start] != outlook::DEAD {
                count += 1;
                let mut new = Running { number: count, length: 0, state: self.start };
                match self.advance(&mut new, ranks) {
                    true => running.push(new),
                    false => self.record(&new, 0),
                }
            }
            self.offsets.push(self.numbers.len());
            if self.numbers.len() > self.offsets.len() + MAX_REPEATED_ROWS {
                return Err(Error::resources_exceeded(format!(
                    "Resources exceeded during query execution: the overlapping matches of \
                     MATCH_RECOGNIZE repeat more than {MAX_REPEATED_ROWS} rows of a partition"
                )));
            }
            Ok(())
        })
    }

    /// Whether the match takes the row at hand. Otherwise it has ended before it.
    fn advance(&mut self, running: &mut Running, ranks: &[u32]) -> bool {
        let Some(Step { symbol, next }) = self.walker.step(running.state, ranks) else {
            return false;
        };
        (running.state, running.length) = (next, running.length + 1);
        self.record(running, symbol);
        true
    }

    fn record(&mut self, running: &Running, symbol: usize) {
        self.numbers.push(running.number);
        self.positions.push(running.length);
        self.symbols.push(symbol as i64);
    }

    fn finish(self) -> Result<ArrayRef> {
        let Self { offsets, numbers, positions, symbols, .. } = self;
        let count = numbers.len();
        let taken: NullBuffer = positions.iter().map(|&position| position > 0).collect();
        let fields = vec![
            i64::array(numbers, None),
            i64::array(positions, Some(taken.clone())),
            i64::array(symbols, Some(taken)),
        ];
        Groups { offsets, columns: Vec::new() }.lists(struct_array(fields, None, count), None)
    }
}
