//! The commits that readers hold, and the gaps between them, in which nothing need be kept.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::CommitId;

#[derive(Clone, Default)]
pub(crate) struct Pins(Arc<Mutex<BTreeMap<CommitId, Readers>>>);

#[derive(Default)]
struct Readers {
    count: usize,
    see_later_commits: bool,
}

/// Keeps everything that one commit can see, files included, from being collected.
pub struct Pin {
    commit: CommitId,
    pins: Pins,
}

/// No reader sees what was both added and removed in these commits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Gap {
    pub after: CommitId,
    pub up_to: CommitId,
}

/// In order, from the beginning of time, each starting where the one before it ends.
#[derive(Default)]
pub(crate) struct Gaps(Vec<Gap>);

impl Pins {
    pub(crate) fn pin(&self, commit: CommitId) -> Pin {
        self.0.lock().entry(commit).or_default().count += 1;
        Pin { commit, pins: self.clone() }
    }

    pub(crate) fn oldest(&self) -> Option<CommitId> {
        self.0.lock().keys().next().copied()
    }

    /// `last` is the newest commit, at which any reader may yet begin.
    pub(crate) fn gaps(&self, last: CommitId) -> Gaps {
        let (mut gaps, mut after) = (Vec::new(), CommitId(i64::MIN));
        for (&up_to, readers) in self.0.lock().range(..last) {
            gaps.push(Gap { after, up_to });
            if readers.see_later_commits {
                return Gaps(gaps);
            }
            after = up_to;
        }
        gaps.push(Gap { after, up_to: last });
        Gaps(gaps)
    }
}

impl Gaps {
    pub(crate) fn hide(&self, added: CommitId, removed: CommitId) -> bool {
        let gap = self.0.get(self.0.partition_point(|gap| gap.up_to < removed));
        gap.is_some_and(|gap| gap.after < added)
    }

    /// The last commit of the first gap. No reader sees anything that was removed by then.
    pub(crate) fn horizon(&self) -> CommitId {
        self.0.first().map(|gap| gap.up_to).unwrap_or_default()
    }

    pub(crate) fn without<'a>(&'a self, others: &'a Gaps) -> impl Iterator<Item = Gap> + 'a {
        self.0.iter().copied().filter(|gap| others.0.binary_search(gap).is_err())
    }
}

impl Pin {
    /// For a reader of segments that may have been added after its commit.
    pub(crate) fn keep_later_commits(&self) {
        self.pins.0.lock().entry(self.commit).or_default().see_later_commits = true;
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut pins = self.pins.0.lock();
        match pins.get_mut(&self.commit) {
            Some(readers) if readers.count > 1 => readers.count -= 1,
            _ => drop(pins.remove(&self.commit)),
        }
    }
}

impl fmt::Debug for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pin({})", self.commit.0)
    }
}
