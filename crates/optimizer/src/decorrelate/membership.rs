//! EXISTS and IN, as joins that look for a matching row.
//!
//! `x IN (q)` is TRUE if some row equals `x`. If none does it is NULL where some comparison was
//! NULL, which takes a NULL in `x` or in the row. A join of its own looks for each of those.

use collet_plan::{Expr, ExprKind, JoinKind, Plan, Subquery, SubqueryKind};
use collet_types::{Result, Type};

use super::lift::Place;
use super::{Decorrelator, Joinable};
use crate::exprs::{equals, is_harmless, substituted};
use crate::facts::never_null;

struct Searches {
    /// A match makes the answer TRUE.
    found: Joinable,
    /// Failing that, a match in any of these makes it NULL.
    unknown: Vec<Joinable>,
}

impl Decorrelator<'_> {
    /// Filters `outer` by semi or anti joins, if `condition` is EXISTS, IN or the negation of one.
    pub(super) fn filter_by_join(
        &mut self,
        condition: &mut Expr,
        outer: &mut Plan,
    ) -> Result<bool> {
        let (tested, kind) = match &mut condition.kind {
            ExprKind::Not(negated) => (&mut negated.kind, JoinKind::Anti),
            plain => (plain, JoinKind::Semi),
        };
        let ExprKind::Subquery(subquery) = tested else { return Ok(false) };
        if subquery.plan.runs_in_batch()
            || !matches!(subquery.kind, SubqueryKind::Exists | SubqueryKind::In(_))
        {
            return Ok(false);
        }
        let subquery = Subquery { kind: subquery.kind.clone(), plan: subquery.plan.take() };
        let place = Place::default();
        let place = if kind == JoinKind::Semi { place.as_condition() } else { place };
        let Searches { found, unknown } = self.searches(subquery, outer, &place)?;
        for search in std::iter::once(found).chain(unknown) {
            search.join_to(outer, kind.clone());
        }
        Ok(true)
    }

    pub(super) fn membership_value(
        &mut self,
        subquery: Subquery,
        outer: &mut Plan,
        place: &Place,
    ) -> Result<Expr> {
        let Searches { found, unknown } = self.searches(subquery, outer, place)?;
        let mut mark = |search: Joinable| {
            let mark = self.ids.column("mark", Type::Bool);
            search.join_to(outer, JoinKind::Mark(mark.clone()));
            Expr::column(&mark)
        };
        let found = mark(found);
        if unknown.is_empty() {
            return Ok(found);
        }
        let unknown = Expr::or(unknown.into_iter().map(mark).collect());
        let branches = vec![(found, Expr::bool(true)), (unknown, Expr::null(Type::Bool))];
        Ok(Expr::case(branches, Expr::bool(false)))
    }

    fn searches(
        &mut self,
        subquery: Subquery,
        outer: &mut Plan,
        place: &Place,
    ) -> Result<Searches> {
        let SubqueryKind::In(mut needle) = subquery.kind else {
            let mut plan = only_existence(subquery.plan);
            self.plan(&mut plan)?;
            let found = self.correlate(outer, plan, place.guard())?;
            return Ok(Searches { found, unknown: Vec::new() });
        };
        self.lift(&mut needle, outer, &place.as_value())?;
        if !is_harmless(&needle) {
            self.compute_ahead(&mut needle, outer, place);
        }
        let (mut rows, mut value) = self.rows_and_value(subquery.plan)?;
        if value.can_fail() {
            self.compute_ahead(&mut value, &mut rows, &Place::default());
        }
        let (null_in_needle, null_in_value) = match place.is_condition {
            true => (Vec::new(), Vec::new()),
            false => (null_tests(&needle, outer), null_tests(&value, &rows)),
        };
        let mut found = self.correlate(outer, rows, place.guard())?;
        let is_struct = needle.ty.fields().is_some();
        let comparison = equals(needle, value);

        let mut unknown = Vec::new();
        if !null_in_needle.is_empty() || !null_in_value.is_empty() {
            let shared = self.share(&mut found.plan);
            for tests in [null_in_value, null_in_needle].into_iter().filter(|t| !t.is_empty()) {
                let (mut plan, to_reader) = shared.read(self.ids);
                let mut conditions = found.conditions.clone();
                if is_struct {
                    // Another field may still differ. As a key, the test spares the other rows that.
                    let mut yes = Expr::bool(true);
                    self.compute_ahead(&mut yes, &mut plan, &Place::default());
                    conditions.push(equals(Expr::or(tests), yes));
                    conditions.push(comparison.clone().null_test());
                } else {
                    conditions.extend(tests);
                }
                let conditions = conditions.iter().map(|c| substituted(c, &to_reader)).collect();
                unknown.push(Joinable { plan, conditions });
            }
        }
        found.conditions.push(comparison);
        Ok(Searches { found, unknown })
    }
}

/// `IS NULL` for the value, or for each leaf of a struct, unless it never is on rows of `input`.
fn null_tests(value: &Expr, input: &Plan) -> Vec<Expr> {
    match (&value.kind, value.ty.fields()) {
        (ExprKind::MakeStruct(fields), _) => {
            fields.iter().flat_map(|field| null_tests(field, input)).collect()
        }
        (_, Some(fields)) if !fields.is_empty() => (0..fields.len())
            .filter_map(|index| value.clone().field(index))
            .flat_map(|field| null_tests(&field, input))
            .collect(),
        _ if never_null(value, input) => Vec::new(),
        _ => vec![value.clone().null_test()],
    }
}

/// Strips what has no bearing on whether there is a row.
fn only_existence(plan: Plan) -> Plan {
    match plan {
        Plan::Project { input, .. }
        | Plan::Sort { input, .. }
        | Plan::Limit { input, offset: 0, count: 1.. } => only_existence(*input),
        other => other,
    }
}
