//! The backward pass of row matching: what each state of the pattern can still reach.
//!
//! A row's *outlook* ranks the states. `DEAD` leads to no match, and where the longest match is
//! wanted, a lower rank leads to a later end. It follows from the row's symbols and the next row's
//! outlook, and few outlooks differ, so each is worked out once. When they fill their cache, it is
//! emptied, and that stretch of rows is worked out again once the forward pass reaches it.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use arrow::array::{Array, ArrayRef, AsArray};
use collet_types::{Error, Result};

use super::automaton::{ACCEPT, Automaton, State, Step};

pub const DEAD: u32 = u32::MAX;

const CACHE_BYTES: usize = 32 << 20;
/// About what the tables spend on an outlook or a transition, beside its ranks.
const ENTRY_BYTES: usize = 64;
/// Bounds the ranks that are worked out, and so the time.
const MAX_RANKS: u64 = 1 << 31;

type Outlook = Rc<[u32]>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    First,
    Middle,
    PastLast,
}

pub struct Outlooks<'a> {
    states: &'a [State],
    /// For each state, those that lead to it without a row.
    sources: Vec<Vec<usize>>,
    symbols: &'a [ArrayRef],
    /// Rows with the same symbols have the same class.
    classes: Vec<u32>,
    longest: bool,
    past_last: Outlook,
    cache: Cache,
    ranks_left: u64,
}

#[derive(Default)]
struct Cache {
    outlooks: Vec<Outlook>,
    numbers: HashMap<Outlook, u32>,
    /// From the next row's outlook, and a row's class and place, to its outlook.
    transitions: HashMap<(u32, u32, Place), u32>,
    bytes: usize,
}

impl Cache {
    fn number(&mut self, outlook: Outlook) -> u32 {
        *self.numbers.entry(outlook).or_insert_with_key(|outlook| {
            self.bytes += size_of_val(&outlook[..]) + ENTRY_BYTES;
            self.outlooks.push(outlook.clone());
            self.outlooks.len() as u32 - 1
        })
    }
}

impl<'a> Outlooks<'a> {
    pub fn new(automaton: &'a Automaton, symbols: &'a [ArrayRef], longest: bool) -> Self {
        let states = &automaton.states;
        let mut sources = vec![Vec::new(); states.len()];
        for (source, state) in states.iter().enumerate() {
            match *state {
                State::Accept | State::Take(_) => {}
                State::Choose(a, b) => [a, b].iter().for_each(|&next| sources[next].push(source)),
                State::AtStart(next) | State::AtEnd(next) => sources[next].push(source),
            }
        }
        let mut outlooks = Self {
            states,
            sources,
            symbols,
            classes: classes(symbols),
            longest,
            past_last: Rc::default(),
            cache: Cache::default(),
            ranks_left: MAX_RANKS,
        };
        outlooks.past_last = outlooks.rank(Vec::new(), Place::PastLast);
        outlooks
    }

    /// Visits the outlook of each row of a partition, in order.
    pub fn for_each_row(
        &mut self,
        partition: &Range<usize>,
        visit: &mut dyn FnMut(&[u32]) -> Result<()>,
    ) -> Result<()> {
        // Where each stretch ends, with the outlook there. The earliest is last.
        let mut ends = vec![(partition.end, self.past_last.clone())];
        let (mut start, mut numbers) = (partition.start, Vec::new());
        while let Some((end, outlook)) = ends.last().cloned() {
            if self.cache.bytes > CACHE_BYTES / 2 {
                self.cache = Cache::default();
            }
            let (mut row, mut number) = (end, self.cache.number(outlook));
            numbers.clear();
            while row > start && self.cache.bytes <= CACHE_BYTES {
                row -= 1;
                let place = if row == partition.start { Place::First } else { Place::Middle };
                number = self.before(number, row, place)?;
                numbers.push(number);
            }
            if row > start {
                ends.push((row, self.cache.outlooks[number as usize].clone()));
                continue;
            }
            numbers.iter().rev().try_for_each(|&at| visit(&self.cache.outlooks[at as usize]))?;
            ends.pop();
            start = end;
        }
        Ok(())
    }

    /// The outlook of `row`, given that of the row after it.
    fn before(&mut self, later: u32, row: usize, place: Place) -> Result<u32> {
        let key = (later, self.classes[row], place);
        if let Some(&known) = self.cache.transitions.get(&key) {
            return Ok(known);
        }
        self.ranks_left =
            self.ranks_left.checked_sub(self.states.len() as u64).ok_or_else(|| {
                Error::resources_exceeded(
                    "Resources exceeded during query execution: the MATCH_RECOGNIZE pattern is too \
                 complex for a partition of this size. Use smaller quantifier bounds",
                )
            })?;
        let later = &self.cache.outlooks[later as usize];
        let steps = self.states.iter().enumerate().filter_map(|(index, state)| match *state {
            State::Take(Step { symbol, next }) if later[next] != DEAD => {
                holds(&self.symbols[symbol], row).then_some((later[next], index))
            }
            _ => None,
        });
        let number = self.cache.number(self.rank(steps.collect(), place));
        self.cache.transitions.insert(key, number);
        self.cache.bytes += ENTRY_BYTES;
        Ok(number)
    }

    /// `goals` are the states that can take the row, each with the rank that it leads to.
    fn rank(&self, mut goals: Vec<(u32, usize)>, place: Place) -> Outlook {
        goals.sort_unstable();
        // To end here is shorter than to take the row.
        goals.push((if self.longest { DEAD } else { 0 }, ACCEPT));
        let (mut ranks, mut pending) = (vec![DEAD; self.states.len()], Vec::new());
        for (rank, equals) in (0..).zip(goals.chunk_by(|a, b| a.0 == b.0)) {
            pending.extend(equals.iter().map(|&(_, state)| state));
            while let Some(state) = pending.pop() {
                let is_open = match self.states[state] {
                    State::AtStart(_) => place == Place::First,
                    State::AtEnd(_) => place == Place::PastLast,
                    _ => true,
                };
                if is_open && ranks[state] == DEAD {
                    ranks[state] = rank;
                    pending.extend(&self.sources[state]);
                }
            }
        }
        ranks.into()
    }
}

fn holds(symbol: &ArrayRef, row: usize) -> bool {
    symbol.is_valid(row) && symbol.as_boolean().value(row)
}

/// Splits the rows by one symbol after another.
fn classes(symbols: &[ArrayRef]) -> Vec<u32> {
    let mut classes = vec![0u32; symbols.first().map_or(0, |symbol| symbol.len())];
    let mut count = 1u32;
    for symbol in symbols {
        let mut halves = vec![None; 2 * std::mem::take(&mut count) as usize];
        for (row, class) in classes.iter_mut().enumerate() {
            let half = &mut halves[2 * *class as usize + usize::from(holds(symbol, row))];
            *class = *half.get_or_insert_with(|| {
                count += 1;
                count - 1
            });
        }
    }
    classes
}
