//! Searches text under `und:ci`.
//!
//! A collator compares whole strings only. To search, both sides are folded to a form in which
//! what the collation ignores is gone (letter case, width, kana type, invisible characters) and
//! accents remain, and that form is searched by bytes.

use std::ops::Range;

use collet_types::Collation;
use icu_casemap::CaseMapper;
use icu_normalizer::properties::CanonicalCombiningClassMap;

use super::case::normalized;

pub struct Folded {
    pub text: String,
    /// For each character with its accents: where it starts in `text`, and its source.
    clusters: Vec<(usize, Range<usize>)>,
}

impl Folded {
    pub fn new(source: &str) -> Self {
        let mut folded = Folded { text: String::new(), clusters: Vec::new() };
        let classes = CanonicalCombiningClassMap::new();
        let bases = source.char_indices().filter(|(at, c)| *at > 0 && classes.get_u8(*c) == 0);
        let mut start = 0;
        for end in bases.map(|(at, _)| at).chain([source.len()]) {
            let before = folded.text.len();
            fold_cluster(&source[start..end], &mut folded.text);
            if folded.text.len() > before {
                folded.clusters.push((before, start..end));
            }
            start = end;
        }
        folded
    }

    /// The part of the source that a range of `text` came from, if it is whole clusters.
    pub fn source_of(&self, range: Range<usize>) -> Option<Range<usize>> {
        let cluster_at = |at| match at == self.text.len() {
            true => Some(self.clusters.len()),
            false => self.clusters.binary_search_by_key(&at, |(start, _)| *start).ok(),
        };
        let covered = &self.clusters[cluster_at(range.start)?..cluster_at(range.end)?];
        Some(covered.first()?.1.start..covered.last()?.1.end)
    }
}

fn fold_cluster(cluster: &str, out: &mut String) {
    if let [byte @ (b' '..=b'~')] = cluster.as_bytes() {
        return out.push(byte.to_ascii_lowercase().into());
    }
    if Collation::CaseInsensitive.compare(cluster, "").is_eq() {
        return;
    }
    out.extend(normalized(cluster, "NFKC").chars().map(|c| match c {
        // Katakana lies at a fixed distance from hiragana.
        'ァ'..='ヶ' => char::from_u32(c as u32 - 0x60).unwrap_or(c),
        _ => CaseMapper::new().simple_fold(c),
    }));
}
