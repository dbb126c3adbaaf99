//! `MERGE`: the cheapest join that gives the rows which its clauses act on.

use collet_plan::{ColumnSet, Expr, JoinKind, Plan};
use collet_syntax::Span;
use collet_syntax::ast::{Merge, MergeAction, MergeClause, MergeRows};
use collet_types::{Result, Type, Value};

use super::clause::{Branch, Clause, Effect};
use super::insert::listed_columns;
use super::target::Target;
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::expr::{Place, or_on_error};
use crate::query::conjuncts;
use crate::scope::{Names, Scope};

/// What each kind of clause can name.
struct Visible<'a> {
    target: &'a Names,
    source: &'a Names,
    both: &'a Names,
}

impl Visible<'_> {
    fn to(&self, rows: MergeRows) -> Scope<'_> {
        let names = match rows {
            MergeRows::Matched => self.both,
            MergeRows::SourceOnly => self.source,
            MergeRows::TargetOnly => self.target,
        };
        Scope::new(names, None)
    }
}

impl Analyzer<'_> {
    pub(super) fn merge(&mut self, merge: &Merge, target: &Target) -> Result<Vec<Branch>> {
        use MergeRows::{Matched, SourceOnly, TargetOnly};
        let source = self.source(&merge.source, None)?;
        let mut both = target.names.clone();
        both.append(source.names.clone())?;
        let visible = Visible { target: &target.names, source: &source.names, both: &both };
        let place = &visible.to(Matched);
        let on =
            conjuncts(self.condition(&merge.condition, Place::scalar(place, "merge condition"))?);
        let mut clauses = Vec::new();
        for clause in &merge.clauses {
            clauses.push((clause.rows, self.merge_clause(clause, target, &visible)?));
        }
        let has = |rows| merge.clauses.iter().any(|clause| clause.rows == rows);
        let is_false = |one: &Expr| self.never_holds(one, merge.condition.span);
        let is_disjoint = on.iter().any(is_false) && (has(SourceOnly) || has(TargetOnly));

        // Dropping a row that no clause takes is harmless, unless its partner then has no match.
        let (mut targets, mut sources) = (target.scan.clone(), source.plan);
        if !is_disjoint && !has(SourceOnly) {
            targets = self.takeable(targets, merge, &visible)?;
        }
        if !is_disjoint && !has(TargetOnly) {
            sources = self.takeable(sources, merge, &visible)?;
        }

        let of_kind = |plan, rows| {
            let own = clauses.iter().filter(|(kind, _)| *kind == rows);
            let clauses = own.map(|(_, clause)| clause.clone()).collect();
            Branch { plan, clauses, allows_repeats: true }
        };
        let kind = match (has(Matched), has(SourceOnly), has(TargetOnly)) {
            _ if is_disjoint => {
                let mut branches = vec![of_kind(targets, TargetOnly), of_kind(sources, SourceOnly)];
                branches.retain(|branch| !branch.clauses.is_empty());
                return Ok(branches);
            }
            (false, true, false) => {
                return Ok(vec![of_kind(sources.join(JoinKind::Anti, targets, on), SourceOnly)]);
            }
            (false, false, true) => {
                return Ok(vec![of_kind(targets.join(JoinKind::Anti, sources, on), TargetOnly)]);
            }
            (_, true, true) => JoinKind::Full,
            (_, true, false) => JoinKind::Right,
            (_, false, true) => JoinKind::Left,
            (_, false, false) => JoinKind::Inner,
        };

        let mark = self.ids.column("in_source", Type::Bool);
        let lacks_target = Expr::column(&target.row_id).null_test();
        let lacks_source = Expr::column(&mark).null_test();
        let tests = |rows| match rows {
            SourceOnly => vec![lacks_target.clone()],
            TargetOnly => vec![lacks_source.clone()],
            Matched => [(SourceOnly, &lacks_target), (TargetOnly, &lacks_source)]
                .into_iter()
                .filter(|(rows, _)| has(*rows))
                .map(|(_, lacks)| lacks.clone().negated())
                .collect(),
        };
        let updates_matched = |(rows, clause): &(MergeRows, Clause)| {
            *rows == Matched && matches!(clause.effect, Effect::Update(_))
        };
        let allows_repeats = !clauses.iter().any(updates_matched);
        let clauses = clauses.into_iter().map(|(rows, Clause { conditions, effect })| {
            // Unlike NULL, FALSE keeps AND from going on, so the tests guard the conditions.
            Clause { conditions: [tests(rows), conditions].concat(), effect }
        });
        let plan = targets.join(kind, sources.extend(vec![(mark, Expr::bool(true))]), on);
        Ok(vec![Branch { plan, clauses: clauses.collect(), allows_repeats }])
    }

    /// As `FALSE` and `1 = 0`, with which a join would try every pair in vain.
    fn never_holds(&self, condition: &Expr, span: Span) -> bool {
        !condition.is_volatile()
            && !condition.has_subquery()
            && matches!(self.evaluate(condition, span, "ON"), Ok(Value::Null | Value::Bool(false)))
    }

    fn merge_clause(
        &mut self,
        clause: &MergeClause,
        target: &Target,
        visible: &Visible,
    ) -> Result<Clause> {
        let (scope, span) = (visible.to(clause.rows), clause.span);
        let conditions = self.search_conditions(clause, visible)?;
        let effect = match &clause.action {
            MergeAction::Delete => Effect::Delete,
            MergeAction::Update(items) => self.update(items, target, &scope)?,
            MergeAction::Insert { columns, values } => {
                let listed = listed_columns(columns, target)?;
                let values = match values {
                    Some(row) => self.written_row(row, &listed, target, &scope)?,
                    None => {
                        let row = scope.unpacked(&visible.source.columns).into_iter();
                        let row = row.map(|column| Operand::computed(column.expr, span)).collect();
                        self.queried_row(row, &listed, &target.fields, span)?
                    }
                };
                self.new_row(values, &listed, target)?
            }
        };
        Ok(Clause { conditions, effect })
    }

    fn search_conditions(&mut self, clause: &MergeClause, visible: &Visible) -> Result<Vec<Expr>> {
        let Some(condition) = &clause.condition else { return Ok(Vec::new()) };
        let scope = visible.to(clause.rows);
        self.condition(condition, Place::scalar(&scope, "WHEN clause")).map(conjuncts)
    }

    /// Drops the rows of one side that, by their own columns, meet no clause's condition. That
    /// prunes its partitions. The conditions are resolved anew, as none may be copied.
    fn takeable(&mut self, side: Plan, merge: &Merge, visible: &Visible) -> Result<Plan> {
        let own: ColumnSet = side.column_ids();
        let is_early = |condition: &Expr| {
            let columns = condition.free_columns();
            !columns.is_empty()
                && columns.is_subset(&own)
                && !condition.is_volatile()
                && !condition.has_subquery()
        };
        let keeping_failures = |condition: Expr| match condition.can_fail() {
            true => or_on_error(condition, Expr::bool(true)),
            false => condition,
        };
        let mut alternatives = Vec::new();
        for clause in &merge.clauses {
            let early = self.search_conditions(clause, visible)?.into_iter().filter(is_early);
            let early: Vec<_> = early.map(keeping_failures).collect();
            if early.is_empty() {
                return Ok(side);
            }
            alternatives.push(Expr::and(early));
        }
        Ok(side.filter(conjuncts(Expr::or(alternatives))))
    }
}
