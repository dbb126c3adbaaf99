//! The ids of rows that were appended lately, so that a retry does not double them.
//!
//! Their hashes lie in a ring of generations. The next one begins after a minute, or sooner if the
//! present one is full, and takes the place of the oldest. The catalog holds the same ring as
//! notes, each committed with its rows, so a restart forgets nothing.

use std::collections::HashSet;

use collet_catalog::{Catalog, Note};
use collet_types::Result;
use twox_hash::XxHash3_128;

const GENERATIONS: usize = 6;
const GENERATION_MS: i64 = 60_000;
const LIFETIME_MS: i64 = (GENERATIONS as i64 - 1) * GENERATION_MS;

/// What an id takes in a set that is about half full.
const ID_BYTES: usize = 32;
const MIN_GENERATION_IDS: usize = 50_000;

/// Wide enough that no two ids will ever share one.
pub(crate) type IdHash = u128;

pub(crate) fn hashes<'a>(
    scope: &str,
    ids: impl Iterator<Item = Option<&'a str>>,
) -> Vec<Option<IdHash>> {
    let mut key = [scope.as_bytes(), b"\0"].concat();
    let hash = |id: Option<&str>| {
        key.truncate(scope.len() + 1);
        key.extend_from_slice(id?.as_bytes());
        Some(XxHash3_128::oneshot(&key))
    };
    ids.map(hash).collect()
}

#[derive(Default)]
struct Generation {
    ids: HashSet<IdHash>,
    began_ms: i64,
    expires_ms: i64,
    next_position: i64,
}

impl Generation {
    fn add(&mut self, note: &Note) {
        self.ids.extend(note.body.as_chunks().0.iter().map(|id| IdHash::from_le_bytes(*id)));
        self.expires_ms = self.expires_ms.max(note.expires_ms);
    }
}

pub(crate) struct RecentIds {
    ring: [Generation; GENERATIONS],
    present: usize,
    generation_ids: usize,
}

fn topic(generation: usize) -> String {
    format!("insert-ids/{generation}")
}

impl RecentIds {
    fn new(memory_bytes: usize) -> Self {
        let generation_ids = (memory_bytes / GENERATIONS / ID_BYTES).max(MIN_GENERATION_IDS);
        Self { ring: Default::default(), present: 0, generation_ids }
    }

    /// Waits for the disk.
    pub(crate) fn load(catalog: &Catalog, memory_bytes: usize) -> Result<Self> {
        let mut recent = Self::new(memory_bytes);
        for place in 0..GENERATIONS {
            recent.restore(place, &catalog.notes(&topic(place))?);
        }
        Ok(recent)
    }

    fn restore(&mut self, place: usize, notes: &[Note]) {
        let (Some(first), Some(last)) = (notes.first(), notes.last()) else { return };
        let generation = &mut self.ring[place];
        generation.began_ms = first.expires_ms - LIFETIME_MS;
        generation.next_position = last.position + 1;
        notes.iter().for_each(|note| generation.add(note));
        if self.ring[place].expires_ms > self.ring[self.present].expires_ms {
            self.present = place;
        }
    }

    pub(crate) fn forget_expired(&mut self, now_ms: i64) {
        for generation in self.ring.iter_mut().filter(|it| it.expires_ms <= now_ms) {
            generation.ids = HashSet::new();
        }
    }

    pub(crate) fn contains(&self, id: IdHash) -> bool {
        self.ring.iter().any(|generation| generation.ids.contains(&id))
    }

    /// What to commit with the rows of these ids, and then to [`Self::remember`].
    pub(crate) fn note(&mut self, ids: &HashSet<IdHash>, now_ms: i64) -> Note {
        let present = &self.ring[self.present];
        if present.began_ms + GENERATION_MS <= now_ms
            || present.ids.len() + ids.len() > self.generation_ids
        {
            self.present = (self.present + 1) % GENERATIONS;
            self.ring[self.present] = Generation { began_ms: now_ms, ..Generation::default() };
        }
        let position = self.ring[self.present].next_position;
        self.ring[self.present].next_position += 1;
        let body = ids.iter().flat_map(|id| id.to_le_bytes()).collect();
        Note { topic: topic(self.present), position, expires_ms: now_ms + LIFETIME_MS, body }
    }

    pub(crate) fn remember(&mut self, note: &Note) {
        self.ring[self.present].add(note);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(recent: &mut RecentIds, ids: impl Iterator<Item = IdHash>, now_ms: i64) {
        recent.forget_expired(now_ms);
        let note = recent.note(&ids.collect(), now_ms);
        recent.remember(&note);
    }

    #[test]
    fn an_id_lasts_five_minutes_and_at_most_six() {
        let mut recent = RecentIds::new(0);
        for second in 1000..2000 {
            add(&mut recent, [second].into_iter(), second as i64 * 1000);
            assert!(((second - 299).max(1000)..=second).all(|id| recent.contains(id)));
            assert!(!recent.contains(second - 361));
        }
    }

    #[test]
    fn a_flood_of_ids_pushes_out_the_oldest() {
        let mut recent = RecentIds::new(0);
        for first in (0..400_000).step_by(10_000) {
            add(&mut recent, first..first + 10_000, GENERATION_MS);
        }
        assert!((150_000..400_000).step_by(997).all(|id| recent.contains(id)));
        assert!(recent.ring.iter().map(|it| it.ids.len()).sum::<usize>() <= 300_000);
    }
}
