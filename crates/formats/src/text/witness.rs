//! Detection that goes along with reading, so that a file is split into values only once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::spans::Span;
use crate::{Detected, Survey};

/// What the parts of a file see while they are read.
pub struct Detection(Box<dyn FnOnce() -> Option<Survey> + Send>);

impl Detection {
    pub(crate) fn impossible() -> Self {
        Self(Box::new(|| None))
    }

    /// What the whole file suggests, once all parts are at their ends. `None` if only
    /// [`crate::Source::detect`] can tell.
    pub fn finish(self) -> Option<Detected> {
        (self.0)()?.detected.checked().ok()
    }
}

/// The findings of each span that has been read to its end, by its start.
pub struct Reports<T>(Arc<Mutex<BTreeMap<u64, T>>>);

/// Holds a span's findings while they grow.
pub struct Witness<T> {
    pub findings: T,
    start: u64,
    reports: Reports<T>,
}

impl<T: Send + 'static> Reports<T> {
    /// `conclude` is given the findings of all `spans` in file order.
    pub fn expect(
        spans: &[Span],
        conclude: impl FnOnce(Vec<T>) -> Option<Survey> + Send + 'static,
    ) -> (Self, Detection) {
        let (reports, count) = (Arc::<Mutex<BTreeMap<u64, T>>>::default(), spans.len());
        let own = Self(reports.clone());
        let finish = move || {
            let all = std::mem::take(&mut *reports.lock().unwrap_or_else(PoisonError::into_inner));
            (all.len() == count).then(|| conclude(all.into_values().collect()))?
        };
        (own, Detection(Box::new(finish)))
    }

    pub fn witness(&self, span: &Span, findings: T) -> Witness<T> {
        Witness { findings, start: span.start, reports: Self(self.0.clone()) }
    }
}

impl<T> Witness<T> {
    pub fn report(self) {
        let mut reports = self.reports.0.lock().unwrap_or_else(PoisonError::into_inner);
        reports.insert(self.start, self.findings);
    }
}
