//! The order of strings under a collation.

use std::cmp::Ordering;
use std::sync::LazyLock;

use icu_collator::CollatorBorrowed;
use icu_collator::options::{CollatorOptions, Strength};

use crate::Collation;

/// `und:ci` is the root order at secondary strength: accents count, and case does not.
static CASE_INSENSITIVE: LazyLock<CollatorBorrowed<'static>> = LazyLock::new(|| {
    let mut options = CollatorOptions::default();
    options.strength = Some(Strength::Secondary);
    CollatorBorrowed::try_new(Default::default(), options).expect("the root order is compiled in")
});

impl Collation {
    /// The collation that a specification names; the empty one is binary.
    pub fn from_name(name: &str) -> Option<Collation> {
        [Collation::Binary, Collation::CaseInsensitive].into_iter().find(|c| c.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Collation::Binary => "",
            Collation::CaseInsensitive => "und:ci",
        }
    }

    pub fn compare(self, left: &str, right: &str) -> Ordering {
        match self {
            Collation::Binary => left.cmp(right),
            Collation::CaseInsensitive => CASE_INSENSITIVE.compare(left, right),
        }
    }

    /// Appends bytes whose order and equality are those of `text` under this collation.
    pub fn write_key(self, text: &str, key: &mut Vec<u8>) {
        match self {
            Collation::Binary => key.extend_from_slice(text.as_bytes()),
            Collation::CaseInsensitive => {
                let Ok(()) = CASE_INSENSITIVE.write_sort_key_to(text, key);
            }
        }
    }
}
