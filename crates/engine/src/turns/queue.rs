//! Which of the waiting tasks has the next seat.
//!
//! Queries sink through levels as they use the processor. The top level that has a task gets every
//! other turn, and the rest go round all levels, so none starves. Within a level the oldest query
//! goes first: it then ends, and frees its memory, sooner than if all took turns.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The time that a query may use in level 0. Each further level allows four times as much.
const FIRST_LEVEL: Duration = Duration::from_millis(4);

/// While memory is tight, younger queries than these get only seats that would be empty.
const QUERIES_WHEN_TIGHT: usize = 3;

/// Older queries have lower ones.
pub(super) type QueryId = u64;

/// A level, a query, and the order of arrival.
type Place = (u32, QueryId, u64);

pub(super) fn level_of(used: Duration) -> u32 {
    (used.as_micros() / FIRST_LEVEL.as_micros()).checked_ilog(4).map_or(0, |below| below + 1)
}

pub(super) struct Queue<T> {
    empty_seats: usize,
    queries: BTreeSet<QueryId>,
    waiting: BTreeMap<Place, T>,
    arrivals: u64,
    is_top_due: bool,
    /// The level that had the last of the turns that go round.
    last_level: u32,
}

impl<T> Queue<T> {
    pub(super) fn new(seats: usize) -> Self {
        let (queries, waiting, arrivals, is_top_due, last_level) = Default::default();
        Self { empty_seats: seats, queries, waiting, arrivals, is_top_due, last_level }
    }

    /// Gives the task back if it has a seat at once.
    pub(super) fn ask(&mut self, query: QueryId, level: u32, task: T) -> Option<T> {
        self.queries.insert(query);
        if self.empty_seats > 0 {
            self.empty_seats -= 1;
            return Some(task);
        }
        self.arrivals += 1;
        self.waiting.insert((level, query, self.arrivals), task);
        None
    }

    pub(super) fn forget(&mut self, query: QueryId) {
        self.queries.remove(&query);
    }

    /// The task that gets a seat which has been left.
    pub(super) fn pass_on(&mut self, is_memory_tight: impl FnOnce() -> bool) -> Option<T> {
        if self.waiting.is_empty() {
            self.empty_seats += 1;
            return None;
        }
        let first_from = |level| self.waiting.range((level, 0, 0)..).next().map(|(at, _)| *at);
        let heads = std::iter::successors(first_from(0), |(level, ..)| first_from(level + 1));
        let held_from = self.queries.iter().nth(QUERIES_WHEN_TIGHT).filter(|_| is_memory_tight());
        let (held, free): (Vec<Place>, Vec<Place>) =
            heads.partition(|(_, query, _)| held_from.is_some_and(|first| query >= first));
        self.is_top_due = !self.is_top_due;
        let next = match free.first() {
            None => held.iter().min_by_key(|(_, query, _)| query)?,
            Some(top) if self.is_top_due => top,
            Some(top) => {
                let next = free.iter().find(|(level, ..)| *level > self.last_level).unwrap_or(top);
                self.last_level = next.0;
                next
            }
        };
        self.waiting.remove(next)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// The turn in which each query ends on one seat, given when it arrives and the turns it needs.
    fn ends(queries: &[(u64, u64)], is_memory_tight: bool) -> Vec<u64> {
        let (mut queue, mut ends) = (Queue::new(1), vec![None; queries.len()]);
        let (mut seated, mut now) = (None, 0);
        while ends.contains(&None) {
            for at in (0..queries.len()).filter(|at| queries[*at].0 == now) {
                seated = seated.or(queue.ask(at as u64, 0, (at, 0)));
            }
            now += 1;
            let Some((at, used)) = seated.map(|(at, used)| (at, used + 1)) else { continue };
            if used == queries[at].1 {
                ends[at] = Some(now);
                queue.forget(at as u64);
            } else {
                let level = level_of(Duration::from_millis(used));
                assert!(queue.ask(at as u64, level, (at, used)).is_none());
            }
            seated = queue.pass_on(|| is_memory_tight);
        }
        ends.into_iter().flatten().collect()
    }

    #[test]
    fn a_short_query_takes_at_most_twice_as_long_beside_long_ones() {
        for seed in 0..20 {
            let mut rng = StdRng::seed_from_u64(seed);
            let long = |_| (rng.random_range(0..100), rng.random_range(300..600));
            let mut queries: Vec<_> = (0..20).map(long).collect();
            let (arrival, need) = (rng.random_range(3000..4000), rng.random_range(1..60));
            queries.push((arrival, need));
            let taken = ends(&queries, false)[20] - arrival;
            assert!(taken <= 2 * need + 1, "seed {seed}: {need} turns took {taken}");
        }
    }

    #[test]
    fn short_queries_that_never_stop_coming_do_not_starve_a_long_one() {
        let mut queries = vec![(0, 200)];
        queries.extend((0..1000).map(|short| (short * 2, 3)));
        assert!(ends(&queries, false)[0] <= 4 * 200);
    }

    #[test]
    fn queries_end_one_after_another_when_memory_is_tight() {
        let (tight, roomy) = (ends(&[(0, 2000); 12], true), ends(&[(0, 2000); 12], false));
        assert!(tight.is_sorted());
        assert!(tight[0] <= 3 * 2000, "{tight:?}");
        assert!(tight[0] < roomy[0], "{tight:?} and {roomy:?}");
    }
}
