//! Finds a name among the hundreds that a wide table has, without comparing it with each.

use std::cell::{Cell, OnceCell};
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashMapExt};

/// Building the index costs about as much as this many searches without it.
const SEARCHES_BEFORE_INDEX: usize = 8;
const MIN_INDEXED_NAMES: usize = 16;

/// Belongs to one list of names, which must not change.
#[derive(Clone, Debug, Default)]
pub struct NameIndex {
    searches: Cell<usize>,
    /// From the first to the last name with each hash.
    spans: OnceCell<HashMap<u64, Range<usize>>>,
}

impl NameIndex {
    /// The part of `names` outside of which none is `name`, in any case of letters.
    pub fn candidates<'n>(
        &self,
        names: impl ExactSizeIterator<Item = Option<&'n str>>,
        name: &str,
    ) -> Range<usize> {
        let searches = self.searches.replace(self.searches.get() + 1);
        if searches < SEARCHES_BEFORE_INDEX || names.len() < MIN_INDEXED_NAMES {
            return 0..names.len();
        }
        let spans = self.spans.get_or_init(|| {
            let mut spans = HashMap::with_capacity(names.len());
            for (at, name) in names.enumerate().filter_map(|(at, name)| Some((at, name?))) {
                spans.entry(caseless_hash(name)).or_insert(at..at).end = at + 1;
            }
            spans
        });
        spans.get(&caseless_hash(name)).cloned().unwrap_or_default()
    }
}

fn caseless_hash(name: &str) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    name.bytes().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
    hasher.finish()
}
