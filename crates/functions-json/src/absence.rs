//! Tells that a document lacks a key without walking it.

use std::cell::Cell;

use memchr::memchr;
use memchr::memmem::Finder;

/// The weight of the latest document in the share of those that lacked the key, out of 256.
const WEIGHT: u32 = 16;
/// Above this share, the walks that a search saves pay for the searches that save none.
const OFTEN: u32 = 64;

pub struct Absence {
    key: Finder<'static>,
    share: Cell<u32>,
}

impl Absence {
    pub fn new(key: &str) -> Self {
        Self { key: Finder::new(key).into_owned(), share: Cell::new(0) }
    }

    /// What `walk` finds of the key in `text`, where only an escape could hide its letters.
    #[inline(always)]
    pub fn unless_absent<T>(&self, text: &[u8], walk: impl FnOnce() -> Option<T>) -> Option<T> {
        let share = self.share.get();
        let is_absent =
            share > OFTEN && self.key.find(text).is_none() && memchr(b'\\', text).is_none();
        let found = if is_absent { None } else { walk() };
        self.share.set(share - share * WEIGHT / 256 + WEIGHT * u32::from(found.is_none()));
        found
    }
}
