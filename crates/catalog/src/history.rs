//! An ordered map that can be read as of any commit that has not been forgotten.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::CommitId;
use crate::pins::Gaps;

/// What one transaction has put (`Some`) and deleted (`None`).
pub(crate) type Overlay<K, V> = BTreeMap<K, Option<Arc<V>>>;

/// Oldest first; `None` marks a deletion.
type Versions<V> = Vec<(CommitId, Option<Arc<V>>)>;

pub(crate) struct History<K, V> {
    entries: BTreeMap<K, Versions<V>>,
    /// Keys with a version that the commit put out of date, oldest first.
    superseded: VecDeque<(CommitId, K)>,
    /// Keys with an old version that a reader still saw when it was last looked at.
    held: BTreeSet<K>,
}

impl<K: Ord + Clone, V> History<K, V> {
    pub(crate) fn new(values: impl Iterator<Item = (K, V)>) -> Self {
        let first = |(key, value)| (key, vec![(CommitId::default(), Some(Arc::new(value)))]);
        let (superseded, held) = Default::default();
        Self { entries: values.map(first).collect(), superseded, held }
    }

    pub(crate) fn get(&self, key: &K, at: CommitId, overlay: &Overlay<K, V>) -> Option<Arc<V>> {
        overlay.get(key).cloned().unwrap_or_else(|| visible(self.entries.get(key)?, at))
    }

    /// Every version that some commit may still see.
    pub(crate) fn versions(&self, key: &K) -> Vec<Arc<V>> {
        self.entries.get(key).into_iter().flatten().filter_map(|(_, value)| value.clone()).collect()
    }

    /// The values in key order, from `start` and for as long as `within` holds.
    pub(crate) fn list(
        &self,
        start: &K,
        within: impl Fn(&K) -> bool,
        at: CommitId,
        overlay: &Overlay<K, V>,
    ) -> Vec<Arc<V>> {
        let committed = self.entries.range(start..).map(|(key, all)| (key, visible(all, at)));
        let private = overlay.range(start..).map(|(key, value)| (key, value.clone()));
        let mut found: BTreeMap<_, _> = committed.take_while(|(key, _)| within(key)).collect();
        found.extend(private.take_while(|(key, _)| within(key)));
        found.into_values().flatten().collect()
    }

    pub(crate) fn publish(&mut self, commit: CommitId, overlay: Overlay<K, V>) {
        for (key, value) in overlay {
            self.superseded.push_back((commit, key.clone()));
            self.entries.entry(key).or_default().push((commit, value));
        }
    }

    /// Undoes what commits after `last` have published.
    pub(crate) fn discard_after(&mut self, last: CommitId) {
        while let Some((_, key)) = self.superseded.pop_back_if(|(commit, _)| *commit > last) {
            let Some(versions) = self.entries.get_mut(&key) else { continue };
            versions.pop();
            if versions.is_empty() {
                self.entries.remove(&key);
            }
        }
    }

    /// Drops the versions that no reader can see. Commits after `last` are not yet written.
    pub(crate) fn forget(&mut self, gaps: &Gaps, last: CommitId) {
        while let Some((_, key)) = self.superseded.pop_front_if(|(commit, _)| *commit <= last) {
            self.held.insert(key);
        }
        self.held.retain(|key| {
            let Some(versions) = self.entries.get_mut(key) else { return false };
            let ends: Vec<_> = versions.iter().skip(1).map(|(commit, _)| *commit).collect();
            let mut ends = ends.into_iter();
            versions.retain(|(added, _)| ends.next().is_none_or(|end| !gaps.hide(*added, end)));
            let has_old_versions = versions.len() > 1;
            if matches!(versions[..], [(commit, None)] if commit <= last) {
                self.entries.remove(key);
            }
            has_old_versions
        });
    }
}

fn visible<V>(versions: &Versions<V>, at: CommitId) -> Option<Arc<V>> {
    versions.iter().rfind(|(commit, _)| *commit <= at)?.1.clone()
}
