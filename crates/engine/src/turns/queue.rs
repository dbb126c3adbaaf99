//! Which of the waiting tasks has the next turn.
//!
//! Queries sink through levels as they use the processor. The top level that has a task gets every
//! other turn, and the rest go round all levels, so none starves. Within a level the oldest query
//! goes first: it then ends, and frees its memory, sooner than if all took turns.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

/// The time that a query may use in the top level. Each level below allows four times as much.
const TOP_LEVEL: Duration = Duration::from_millis(4);

/// The first level of queries that count as heavy, which have used 64 ms.
const HEAVY_LEVEL: u32 = 3;

/// While memory is tight, younger heavy queries than these run only on threads that would be idle.
const HEAVY_WHEN_TIGHT: usize = 3;

/// Older queries have lower ones.
pub(super) type QueryId = u64;

/// A level, a query, and the order of arrival.
type Place = (u32, QueryId, u64);

pub(super) struct Queue<T> {
    used: HashMap<QueryId, Duration>,
    heavy: BTreeSet<QueryId>,
    waiting: BTreeMap<Place, T>,
    last_number: u64,
    is_top_due: bool,
    /// The level that had the last of the turns that go round.
    last_level: u32,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let (used, heavy, waiting) = Default::default();
        Self { used, heavy, waiting, last_number: 0, is_top_due: false, last_level: 0 }
    }
}

fn level_of(used: Duration) -> u32 {
    (used.as_micros() / TOP_LEVEL.as_micros()).checked_ilog(4).map_or(0, |below| below + 1)
}

impl<T> Queue<T> {
    pub(super) fn enter(&mut self) -> QueryId {
        self.last_number += 1;
        self.used.insert(self.last_number, Duration::ZERO);
        self.last_number
    }

    pub(super) fn leave(&mut self, query: QueryId) {
        self.used.remove(&query);
        self.heavy.remove(&query);
    }

    pub(super) fn queries(&self) -> usize {
        self.used.len()
    }

    pub(super) fn charge(&mut self, query: QueryId, time: Duration) {
        let used = self.used.entry(query).or_default();
        *used += time;
        if level_of(*used) >= HEAVY_LEVEL {
            self.heavy.insert(query);
        }
    }

    pub(super) fn push(&mut self, query: QueryId, task: T) {
        self.last_number += 1;
        self.waiting.insert((level_of(self.used[&query]), query, self.last_number), task);
    }

    pub(super) fn pop(&mut self, is_memory_tight: bool) -> Option<T> {
        let first_from = |level| self.waiting.range((level, 0, 0)..).next().map(|(at, _)| *at);
        let heads = std::iter::successors(first_from(0), |(level, ..)| first_from(level + 1));
        let held_from = self.heavy.iter().nth(HEAVY_WHEN_TIGHT).filter(|_| is_memory_tight);
        let (held, free): (Vec<Place>, Vec<Place>) = heads.partition(|(level, query, _)| {
            *level >= HEAVY_LEVEL && held_from.is_some_and(|first| query >= first)
        });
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

    /// The turn in which each query ends, given when it arrives and how many turns it needs.
    fn ends(queries: &[(u64, u64)], is_memory_tight: bool) -> Vec<u64> {
        let (mut queue, mut ends) = (Queue::default(), vec![None; queries.len()]);
        for now in 0.. {
            for (at, &(_, need)) in queries.iter().enumerate().filter(|(_, it)| it.0 == now) {
                let query = queue.enter();
                queue.push(query, (at, query, need));
            }
            match queue.pop(is_memory_tight) {
                Some((at, query, 1)) => {
                    ends[at] = Some(now + 1);
                    queue.leave(query);
                }
                Some((at, query, need)) => {
                    queue.charge(query, Duration::from_millis(1));
                    queue.push(query, (at, query, need - 1));
                }
                None if ends.iter().all(Option::is_some) => break,
                None => assert_eq!(queue.queries(), 0, "a thread is idle while tasks wait"),
            }
        }
        ends.into_iter().flatten().collect()
    }

    #[test]
    fn a_light_query_takes_at_most_twice_as_long_beside_heavy_ones() {
        for seed in 0..20 {
            let mut rng = StdRng::seed_from_u64(seed);
            let heavy = |_| (rng.random_range(0..100), rng.random_range(300..600));
            let mut queries: Vec<_> = (0..20).map(heavy).collect();
            let (arrival, need) = (rng.random_range(3000..4000), rng.random_range(1..60));
            queries.push((arrival, need));
            let end = ends(&queries, rng.random())[20];
            assert!(end - arrival <= 2 * need, "seed {seed}: {need} turns took {}", end - arrival);
        }
    }

    #[test]
    fn light_queries_that_never_stop_coming_do_not_starve_a_heavy_one() {
        let mut queries = vec![(0, 200)];
        queries.extend((0..1000).map(|light| (light * 2, 3)));
        assert!(ends(&queries, false)[0] <= 4 * 200);
    }

    #[test]
    fn heavy_queries_end_one_after_another_when_memory_is_tight() {
        let (tight, roomy) = (ends(&[(0, 2000); 12], true), ends(&[(0, 2000); 12], false));
        assert!(tight.is_sorted());
        assert!(tight[0] <= 3 * 2000 + 12 * 64, "{tight:?}");
        assert!(tight[0] < roomy[0], "{tight:?} and {roomy:?}");
    }
}
