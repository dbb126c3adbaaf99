//! A cache with a budget of bytes. It evicts what was used longest ago, and loads an entry once
//! however many ask for it at the same time.

use std::hash::Hash;
use std::sync::Arc;

use collet_types::Result;
use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// What an entry costs before it holds anything, so that failed loads are evicted too.
const ENTRY_BYTES: usize = 256;

pub(crate) struct Cache<K, V> {
    budget: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    /// The most recently used is last.
    entries: LinkedHashMap<K, Entry<V>>,
    bytes: usize,
}

struct Entry<V> {
    cell: Arc<OnceCell<V>>,
    bytes: usize,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub(crate) fn new(budget: usize) -> Self {
        Self { budget, state: Mutex::new(State { entries: LinkedHashMap::new(), bytes: 0 }) }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    /// `load` gives a value and its size. If it fails or is cancelled, the next caller's runs.
    pub(crate) async fn get(
        &self,
        key: K,
        load: impl Future<Output = Result<(V, usize)>>,
    ) -> Result<V> {
        let cell = self.cell(&key);
        let load_and_charge = || async {
            let loaded = load.await;
            self.charge(&key, &cell, loaded.as_ref().map_or(0, |(_, bytes)| *bytes));
            loaded.map(|(value, _)| value)
        };
        cell.get_or_try_init(load_and_charge).await.cloned()
    }

    /// The value if it is here, without counting that as a use.
    pub(crate) fn peek(&self, key: &K) -> Option<V> {
        self.state.lock().entries.get(key)?.cell.get().cloned()
    }

    pub(crate) fn remove(&self, is_dead: impl Fn(&K) -> bool) {
        let mut state = self.state.lock();
        state.entries.retain(|key, _| !is_dead(key));
        state.bytes = state.entries.values().map(|entry| entry.bytes).sum();
    }

    fn cell(&self, key: &K) -> Arc<OnceCell<V>> {
        let mut state = self.state.lock();
        if let Some(entry) = state.entries.to_back(key) {
            return entry.cell.clone();
        }
        let cell = Arc::new(OnceCell::new());
        state.entries.insert(key.clone(), Entry { cell: cell.clone(), bytes: ENTRY_BYTES });
        state.bytes += ENTRY_BYTES;
        cell
    }

    fn charge(&self, key: &K, cell: &Arc<OnceCell<V>>, bytes: usize) {
        let state = &mut *self.state.lock();
        // The entry may have been evicted while it was loading.
        if let Some(entry) = state.entries.get_mut(key).filter(|at| Arc::ptr_eq(&at.cell, cell)) {
            entry.bytes += bytes;
            state.bytes += bytes;
            // What can never fit must not push everything else out on its way.
            if entry.bytes > self.budget {
                state.entries.to_front(key);
            }
        }
        while state.bytes > self.budget
            && let Some((_, evicted)) = state.entries.pop_front()
        {
            state.bytes -= evicted.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use collet_types::Error;

    use super::*;

    /// Whether `key` had to be loaded.
    async fn misses(cache: &Cache<u8, ()>, key: u8, bytes: usize) -> bool {
        let missed = Cell::new(false);
        let load = async {
            tokio::task::yield_now().await;
            missed.set(true);
            Ok(((), bytes - ENTRY_BYTES))
        };
        cache.get(key, load).await.unwrap();
        missed.get()
    }

    #[tokio::test]
    async fn evicts_by_use_and_keeps_its_budget() {
        let cache = Cache::new(3000);
        let uses = [1, 2, 3, 1, 4, 1, 3, 2];
        let expected = [true, true, true, false, true, false, false, true];
        for (key, expected) in uses.into_iter().zip(expected) {
            assert_eq!(misses(&cache, key, 1000).await, expected, "key {key}");
            assert!(cache.bytes() <= 3000);
        }
        assert!(misses(&cache, 9, 5000).await);
        assert!(!misses(&cache, 1, 1000).await, "an oversized entry evicts nothing");
    }

    #[tokio::test]
    async fn callers_share_one_load_and_retry_a_failed_one() {
        let cache = Cache::new(3000);
        assert!(cache.get(1, async { Err(Error::invalid("no")) }).await.is_err());
        let both = tokio::join!(misses(&cache, 1, 1000), misses(&cache, 1, 1000));
        assert_eq!(both, (true, false));
        assert_eq!(cache.bytes(), 1000);
    }
}
