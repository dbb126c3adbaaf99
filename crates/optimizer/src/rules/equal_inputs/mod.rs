//! Computes once what a query spells out twice, such as the join below a total and below its parts.
//!
//! A shared input is held, and no join's keys can filter it. So it must be far smaller than what
//! it scans, and no join above may have a key among its columns.

mod union;

use std::hash::BuildHasher;
use std::mem::discriminant;
use std::sync::Arc;

use collet_plan::{ColumnId, Expr, IdGenerator, Plan, Query};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use self::union::absorb;
use super::prune;
use super::shared::with_definitions;
use crate::exprs::as_equality;
use crate::rename::refresh;
use crate::{estimate_rows, visit};

const MIN_SCANNED_ROWS: f64 = 100_000.0;
const MIN_SCANNED_PER_ROW: f64 = 10.0;
/// Each attempt copies a plan, and generated SQL has many that only look alike.
const MAX_ATTEMPTS: usize = 16;

pub fn share(query: &mut Query) {
    let mut search = Search::default();
    search.visit(&query.plan);
    let mut candidates = search.candidates;
    let (mut definitions, mut readers) = (Vec::new(), HashMap::default());
    let mut taken: Vec<Candidate> = Vec::new();
    let mut attempts = 0;
    // From the top down, since those within a shared one are shared with it.
    while let Some(first) = candidates.pop().filter(|_| attempts < MAX_ATTEMPTS) {
        let is_free = |it: &&Candidate| !taken.iter().any(|outer| outer.contains(it));
        let mut alike: Vec<_> = candidates.iter().filter(|it| it.shape == first.shape).collect();
        alike.push(&first);
        alike.retain(is_free);
        if alike.len() < 2 || alike.iter().any(|it| it.plan.is_volatile()) {
            continue;
        }
        attempts += 1;
        if estimate_rows(first.plan) * MIN_SCANNED_PER_ROW > first.scanned_rows {
            continue;
        }
        let (definition, members) = united(alike.into_iter().rev().copied(), &mut query.ids);
        if members.len() > 1 {
            let id = query.ids.shared();
            for (member, sources) in members {
                let columns = member.plan.columns().into_iter().zip(sources).collect();
                readers.insert(address(member.plan), Plan::Shared { id, columns });
                taken.push(member);
            }
            definitions.push((id, definition));
        }
    }
    if definitions.is_empty() {
        return;
    }
    visit::operators(&mut query.plan, &mut |plan| {
        if let Some(reader) = readers.remove(&address(plan)) {
            *plan = reader;
        }
    });
    query.plan = with_definitions(query.plan.take(), definitions);
    prune::prune(query);
}

fn address(plan: &Plan) -> usize {
    std::ptr::from_ref(plan).addr()
}

/// A plan with the rows of the first, and those that have the same, each with its columns in it.
fn united<'p>(
    alike: impl Iterator<Item = Candidate<'p>>,
    ids: &mut IdGenerator,
) -> (Plan, Vec<(Candidate<'p>, Vec<ColumnId>)>) {
    let (mut definition, mut members) = (Plan::single_row(), Vec::new());
    for candidate in alike {
        if members.is_empty() {
            definition = candidate.plan.clone();
            refresh(&mut definition, ids);
        }
        let mut extended = definition.clone();
        if let Some(sources) = absorb(&mut extended, candidate.plan, ids) {
            definition = extended;
            members.push((candidate, sources));
        }
    }
    (definition, members)
}

#[derive(Clone, Copy)]
struct Candidate<'p> {
    plan: &'p Plan,
    /// A hash of its kinds of operators and its tables.
    shape: u64,
    scanned_rows: f64,
    /// The numbers of its first and last operators, from the top down.
    extent: (usize, usize),
}

impl Candidate<'_> {
    fn contains(&self, other: &Candidate) -> bool {
        (self.extent.0..=self.extent.1).contains(&other.extent.0)
    }
}

#[derive(Default)]
struct Search<'p> {
    /// Each after those within it.
    candidates: Vec<Candidate<'p>>,
    /// The columns that the joins above may filter.
    keys: HashSet<ColumnId>,
    operators: usize,
}

impl<'p> Search<'p> {
    /// `None` if it has an operator that cannot be compared.
    fn visit(&mut self, plan: &'p Plan) -> Option<Candidate<'p>> {
        self.operators += 1;
        let first = self.operators;
        let is_wanted = matches!(plan, Plan::Join(_) | Plan::Aggregate(_))
            && !plan.borrowed_columns().iter().any(|column| self.keys.contains(&column.id));
        self.add_keys(plan);
        let inputs: Vec<_> = plan.inputs().into_iter().map(|input| self.visit(input)).collect();
        let (mut shape, mut scanned_rows) = match plan {
            Plan::Scan(scan) => {
                (Arc::as_ptr(&scan.table).addr() as u64, scan.table.row_count() as f64)
            }
            Plan::Filter { .. } | Plan::Project { .. } | Plan::Join(_) | Plan::Aggregate(_) => {
                (0, 0.0)
            }
            _ => return None,
        };
        for input in inputs {
            shape = FixedState::default().hash_one((discriminant(plan), shape, input?.shape));
            scanned_rows += input?.scanned_rows;
        }
        let candidate = Candidate { plan, shape, scanned_rows, extent: (first, self.operators) };
        if is_wanted && scanned_rows >= MIN_SCANNED_ROWS {
            self.candidates.push(candidate);
        }
        Some(candidate)
    }

    fn add_keys(&mut self, plan: &Plan) {
        let assigned = match plan {
            Plan::Project { columns, .. } => columns,
            Plan::Aggregate(aggregate) => &aggregate.keys,
            Plan::Join(join) => {
                let sides =
                    join.conditions.iter().filter_map(as_equality).flat_map(|(a, b, _)| [a, b]);
                return self.keys.extend(sides.filter_map(Expr::as_column));
            }
            _ => return,
        };
        for (column, value) in assigned {
            if self.keys.contains(&column.id) {
                self.keys.extend(value.as_column());
            }
        }
    }
}
