//! Guesses the size of joins, on the assumption that the key with fewer values lies within the other.

use collet_plan::{Expr, Join, JoinKind};

use super::{Estimate, Values};
use crate::exprs::as_equality;

/// An anti join is seldom written to find nothing.
const MIN_UNMATCHED: f64 = 0.1;

/// The share of all pairs of rows that agree in every key.
pub fn key_selectivity(keys: &[(Values, Values)]) -> f64 {
    let larger = |(left, right): &(Values, Values)| left.distinct.max(right.distinct);
    let origins = |(left, right): &(Values, Values)| left.origin.zip(right.origin);
    let mut combinations = 1.0;
    for (at, key) in keys.iter().enumerate() {
        let Some((left, right)) = origins(key) else {
            combinations *= larger(key);
            continue;
        };
        let same_tables = |other: &&(Values, Values)| origins(other) == Some((left, right));
        if !keys[..at].iter().any(|earlier| same_tables(&earlier)) {
            // Several columns between two tables are most likely the key of the smaller.
            let parts = keys.iter().filter(same_tables).map(larger);
            let product: f64 = parts.clone().product();
            combinations *= parts.fold(product.min(left.rows).min(right.rows), f64::max);
        }
    }
    1.0 / combinations
}

/// How the rows of two inputs pair up.
struct Pairing {
    /// Matches for the average left row.
    matches: f64,
    /// The share of left rows that have any.
    matched: f64,
}

impl Pairing {
    fn new<'e>(
        mut keys: Vec<(&'e Expr, &'e Expr)>,
        conditions: &'e [Expr],
        left: &Estimate,
        right: &Estimate,
    ) -> Pairing {
        let is_over = |expr: &Expr, input: &Estimate| {
            let columns = expr.free_columns();
            !columns.is_empty() && columns.iter().all(|id| input.columns.contains_key(id))
        };
        let mut rest = 1.0;
        for condition in conditions {
            match as_equality(condition) {
                Some((a, b, _)) if is_over(a, left) && is_over(b, right) => keys.push((a, b)),
                Some((a, b, _)) if is_over(b, left) && is_over(a, right) => keys.push((b, a)),
                _ => {
                    let known = |id| Some((id, *left.columns.get(&id).or(right.columns.get(&id))?));
                    let columns = condition.free_columns().into_iter().filter_map(known).collect();
                    rest *= Estimate { rows: left.rows, columns }.selectivity(condition);
                }
            }
        }
        let keys: Vec<_> = keys.iter().map(|(l, r)| (left.values(l), right.values(r))).collect();
        let matches = right.rows * key_selectivity(&keys) * rest;
        let covered = keys.iter().map(|(left, right)| right.distinct / left.distinct);
        Pairing { matches, matched: covered.fold(matches.min(1.0), f64::min) }
    }

    fn rows_per_left_row(&self, kind: &JoinKind) -> f64 {
        match kind {
            JoinKind::Inner | JoinKind::Right => self.matches,
            JoinKind::Left | JoinKind::Full => self.matches + 1.0 - self.matched,
            JoinKind::Semi => self.matched,
            JoinKind::Anti => (1.0 - self.matched).max(MIN_UNMATCHED),
            JoinKind::Mark(_) => 1.0,
        }
    }
}

pub fn rows_per_left_row(
    kind: &JoinKind,
    conditions: &[Expr],
    left: &Estimate,
    right: &Estimate,
) -> f64 {
    Pairing::new(Vec::new(), conditions, left, right).rows_per_left_row(kind)
}

pub(super) fn joined(join: &Join, mut left: Estimate, right: Estimate) -> Estimate {
    let keys: Vec<_> = join.keys.iter().map(|key| (&key.left, &key.right)).collect();
    let pairing = Pairing::new(keys.clone(), &join.conditions, &left, &right);
    left.rows *= pairing.rows_per_left_row(&join.kind);
    if matches!(join.kind, JoinKind::Right | JoinKind::Full) {
        left.rows = left.rows.max(right.rows);
    }
    left.columns.extend(right.columns);
    if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
        let equalities = join.conditions.iter().filter_map(as_equality).map(|(a, b, _)| (a, b));
        for (a, b) in keys.into_iter().chain(equalities) {
            let common = left.values(a).distinct.min(left.values(b).distinct);
            for id in [a, b].into_iter().filter_map(Expr::as_column) {
                left.columns.entry(id).and_modify(|values| values.distinct = common);
            }
        }
    }
    left
}
