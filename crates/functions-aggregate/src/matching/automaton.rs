//! A row pattern as states with ordered choices, and the preferred way through them.

use collet_types::{Error, Result};

use super::pattern::Pattern;

/// Bounds the parts of a pattern with its repetitions written out.
const MAX_PARTS: usize = 100_000;

pub const ACCEPT: usize = 0;

/// The numbers are those of the states that follow.
#[derive(Clone, Copy)]
pub enum State {
    Accept,
    Take(Step),
    /// The first is preferred.
    Choose(usize, usize),
    AtStart(usize),
    AtEnd(usize),
}

/// Takes a row that has the symbol.
#[derive(Clone, Copy)]
pub struct Step {
    pub symbol: usize,
    pub next: usize,
}

pub struct Automaton {
    pub states: Vec<State>,
    pub start: usize,
    parts: usize,
}

impl Automaton {
    pub fn new(pattern: &Pattern) -> Result<Self> {
        let mut automaton = Self { states: vec![State::Accept], start: ACCEPT, parts: 0 };
        automaton.start = automaton.add(pattern, ACCEPT)?;
        Ok(automaton)
    }

    fn push(&mut self, state: State) -> usize {
        self.states.push(state);
        self.states.len() - 1
    }

    /// The state from which `pattern` leads to `next`.
    fn add(&mut self, pattern: &Pattern, next: usize) -> Result<usize> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(Error::invalid_query(format!(
                "MATCH_RECOGNIZE pattern is too complex: with its quantifiers written out, it has \
                 more than {MAX_PARTS} parts"
            )));
        }
        Ok(match pattern {
            &Pattern::Symbol(symbol) => self.push(State::Take(Step { symbol, next })),
            Pattern::Start => self.push(State::AtStart(next)),
            Pattern::End => self.push(State::AtEnd(next)),
            Pattern::Sequence(parts) => {
                parts.iter().try_rfold(next, |next, part| self.add(part, next))?
            }
            Pattern::Alternatives(choices) => {
                let mut later = None;
                for choice in choices.iter().rev() {
                    let entry = self.add(choice, next)?;
                    later =
                        Some(later.map_or(entry, |later| self.push(State::Choose(entry, later))));
                }
                later.unwrap_or(next)
            }
            Pattern::Repeat { pattern, min, max, greedy } => {
                self.repeat(pattern, *min, *max, *greedy, next)?
            }
        })
    }

    fn repeat(
        &mut self,
        pattern: &Pattern,
        min: usize,
        max: Option<usize>,
        greedy: bool,
        next: usize,
    ) -> Result<usize> {
        let choice = |again, leave| match greedy {
            true => State::Choose(again, leave),
            false => State::Choose(leave, again),
        };
        let (mut entry, mut copies) = (next, min);
        if let Some(max) = max {
            for _ in min..max {
                let again = self.add(pattern, entry)?;
                entry = self.push(choice(again, next));
            }
        } else {
            entry = self.push(State::Accept);
            let again = self.add(pattern, entry)?;
            self.states[entry] = choice(again, next);
            if min > 0 {
                (entry, copies) = (again, min - 1);
            }
        }
        (0..copies).try_fold(entry, |next, _| self.add(pattern, next))
    }
}

/// Follows the choices that take no row. It passes a state once, so that a loop whose body can be
/// empty goes on only with a row.
pub struct Walker<'a> {
    states: &'a [State],
    /// The last walk that passed each state.
    passed: Vec<u64>,
    walks: u64,
    pending: Vec<usize>,
}

impl<'a> Walker<'a> {
    pub fn new(automaton: &'a Automaton) -> Self {
        let states = &automaton.states;
        Self { states, passed: vec![0; states.len()], walks: 0, pending: Vec::new() }
    }

    /// The preferred step among those that rank as well as `from`. `None` if the match ends.
    pub fn step(&mut self, from: usize, ranks: &[u32]) -> Option<Step> {
        self.walks += 1;
        self.pending.clear();
        self.pending.push(from);
        while let Some(state) = self.pending.pop() {
            let is_new = std::mem::replace(&mut self.passed[state], self.walks) != self.walks;
            match self.states[state] {
                _ if !is_new || ranks[state] != ranks[from] => {}
                State::Accept => break,
                State::Take(step) => return Some(step),
                State::Choose(first, second) => self.pending.extend([second, first]),
                State::AtStart(next) | State::AtEnd(next) => self.pending.push(next),
            }
        }
        None
    }
}
