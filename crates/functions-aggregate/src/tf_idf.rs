//! TF_IDF: how telling each term is for its document, among the documents of a partition.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{ArrayRef, AsArray};
use collet_functions::aggregate::Binding;
use collet_functions::window::Partitions;
use collet_types::{Result, Value, values_to_array};

use crate::arguments::bad_argument;

const MAX_DICTIONARY_SIZE: i64 = 1 << 20;

/// How often each term occurs in a document. The NULL term comes first.
type Counts<'a> = BTreeMap<Option<&'a str>, usize>;

pub fn tf_idf(binding: &Binding<'_>, input: &Partitions<'_>) -> Result<ArrayRef> {
    let setting = |index, most: i64, requirement: &str| match binding.constant("TF_IDF", index)? {
        Value::Int64(value) if (0..=most).contains(value) => Ok(*value as usize),
        _ => Err(bad_argument("TF_IDF", index, requirement)),
    };
    let size = setting(1, MAX_DICTIONARY_SIZE, &format!("from 0 to {MAX_DICTIONARY_SIZE}"))?;
    let threshold = setting(2, i64::MAX, "zero or more")?;
    let lists = input.args[0].as_list::<i32>();
    let documents: Vec<_> = lists.iter().collect();
    let mut results = Vec::with_capacity(documents.len());
    for partition in input.partitions {
        let documents = &documents[partition.clone()];
        let counts: Vec<_> = documents.iter().map(|terms| terms.as_ref().map(count)).collect();
        let dictionary = Dictionary::new(counts.iter().flatten(), size, threshold);
        let scores = |counts: &Option<Counts<'_>>| counts.as_ref().map(|c| dictionary.scores(c));
        results.extend(counts.iter().map(|counts| scores(counts).unwrap_or(Value::Null)));
    }
    Ok(values_to_array(&results, binding.return_type))
}

fn count(terms: &ArrayRef) -> Counts<'_> {
    let mut counts = Counts::new();
    terms.as_string_view().iter().for_each(|term| *counts.entry(term).or_default() += 1);
    counts
}

struct Dictionary<'a> {
    /// The inverse document frequency of each term.
    weights: HashMap<&'a str, f64>,
    /// That of all other terms together: the mean of the known ones.
    unknown_weight: f64,
}

impl<'a> Dictionary<'a> {
    /// The `size` terms that are in the most documents, and in at least `threshold`.
    fn new(documents: impl Iterator<Item = &'a Counts<'a>>, size: usize, threshold: usize) -> Self {
        let (mut total, mut holders) = (0.0, HashMap::<&str, usize>::new());
        for document in documents {
            total += 1.0;
            document.keys().flatten().for_each(|term| *holders.entry(term).or_default() += 1);
        }
        let mut terms: Vec<_> = holders.into_iter().filter(|(_, n)| *n >= threshold).collect();
        terms.sort_unstable_by_key(|&(term, holders)| (std::cmp::Reverse(holders), term));
        terms.truncate(size);
        let weight = |holders: usize| f64::ln(1.0 + total / (1 + holders) as f64);
        let sum = terms.iter().fold(0.0, |sum, (_, holders)| sum + weight(*holders));
        Self {
            unknown_weight: sum / terms.len().max(1) as f64,
            weights: terms.into_iter().map(|(term, holders)| (term, weight(holders))).collect(),
        }
    }

    fn scores(&self, document: &Counts<'_>) -> Value {
        let mut merged = Counts::new();
        for (term, count) in document {
            *merged.entry(term.filter(|term| self.weights.contains_key(term))).or_default() +=
                count;
        }
        let length: usize = document.values().sum();
        let score = |(term, count): (Option<&str>, usize)| {
            let (term, weight) = match term {
                Some(term) => (Value::String(term.into()), self.weights[term]),
                None => (Value::Null, self.unknown_weight),
            };
            Value::Struct(vec![term, Value::Float64(count as f64 / length as f64 * weight)])
        };
        Value::Array(merged.into_iter().map(score).collect())
    }
}
