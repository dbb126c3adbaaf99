//! Statements that change rows. Each becomes one query, whose rows are the changes to make.

mod assign;
mod clause;
mod defaults;
mod insert;
mod merge;
mod target;

use collet_plan::{Expr, Plan, Query};
use collet_syntax::ast::{self, DmlKind};
use collet_types::{Result, TableName};

use self::clause::{Branch, Effect};
use self::target::Target;
use crate::Environment;
use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::expr::Place;
use crate::query::{Source, conjuncts};
use crate::scope::Scope;

#[derive(Clone, Debug)]
pub struct Changes {
    pub table: TableName,
    /// Gives the id of a row to remove, or NULL; whether to add a row; and, unless the statement
    /// adds none, that row's columns, then its `_PARTITIONTIME` if the table has one.
    pub query: Query,
    /// `query` without the columns that an update only carries over, if there are any.
    pub as_written: Option<Query>,
    /// Whether the statement has a part that updates or deletes.
    pub removes: bool,
    /// Whether a row may be removed more than once, which is otherwise an error.
    pub allows_repeats: bool,
}

impl Environment<'_> {
    /// `TRUNCATE TABLE` gives no changes: it reads nothing.
    pub fn changes(&self, dml: &ast::Dml) -> Result<Changes> {
        let mut analyzer = self.analyzer()?;
        let target = analyzer.dml_target(dml)?;
        let branches = analyzer.branches(&dml.kind, &target)?;
        analyzer.changes(&target, branches)
    }
}

impl Analyzer<'_> {
    fn branches(&mut self, kind: &DmlKind, target: &Target) -> Result<Vec<Branch>> {
        let branch = match kind {
            DmlKind::Merge(merge) => return self.merge(merge, target),
            DmlKind::Insert { columns, source } => self.insert(columns, source, target)?,
            DmlKind::Update { assignments, from, condition } => {
                let Source { mut plan, names } = self.with_from(target, from.as_ref())?;
                let scope = Scope::new(&names, None);
                plan = self.rows_where(plan, condition, &scope)?;
                Branch::of(plan, self.update(assignments, target, &scope)?)
            }
            DmlKind::Delete { condition } => {
                let scope = Scope::new(&target.names, None);
                Branch::of(self.rows_where(target.scan.clone(), condition, &scope)?, Effect::Delete)
            }
            DmlKind::Truncate => {
                Branch::of(target.scan.clone().filter(vec![Expr::bool(false)]), Effect::Delete)
            }
        };
        Ok(vec![branch])
    }

    /// The target's rows, each with every row of an `UPDATE`'s `FROM`.
    fn with_from(&mut self, target: &Target, from: Option<&ast::FromItem>) -> Result<Source> {
        let (plan, mut names) = (target.scan.clone(), target.names.clone());
        let Some(from) = from else { return Ok(Source { plan, names }) };
        let other = self.source(from, None)?;
        if let Some(range) = other.names.range(&target.alias.name) {
            bail!(
                range.name.span,
                "Alias {} in the FROM clause was already defined as the UPDATE target",
                range.name
            );
        }
        names.append(other.names)?;
        Ok(Source { plan: plan.join(collet_plan::JoinKind::Inner, other.plan, Vec::new()), names })
    }

    fn rows_where(&mut self, plan: Plan, condition: &ast::Expr, scope: &Scope) -> Result<Plan> {
        let condition = self.condition(condition, Place::scalar(scope, "WHERE clause"))?;
        Ok(plan.filter(conjuncts(condition)))
    }
}
