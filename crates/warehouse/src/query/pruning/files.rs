//! Which files of an external table a scan needs, and what their rows must satisfy.

use std::sync::Arc;

use collet_functions::Context;
use collet_optimizer::{Substitution, substituted};
use collet_plan::{Expr, ExprKind, Plan, Scan, ScanSource, Table};
use collet_types::{CompareOp, Result};

use super::stretches::Stretches;
use super::{Pruner, downcast, filtered_scan, missing_filter};
use crate::external::{Comparison, ExternalTable, File};

/// A scan of an external table, with its filter.
pub(in crate::query) struct ExternalScan<'a> {
    pub table: &'a ExternalTable,
    scan: &'a Scan,
    conditions: &'a [Expr],
}

impl<'a> ExternalScan<'a> {
    pub fn of(plan: &'a Plan) -> Option<Self> {
        let (scan, conditions) = filtered_scan(plan)?;
        Some(Self { table: downcast(&scan.table)?, scan, conditions })
    }

    /// `plan` is as for [`super::reads`].
    pub fn all_in(plan: &'a Plan) -> Vec<Self> {
        let (mut found, mut pending) = (Vec::new(), vec![plan]);
        while let Some(plan) = pending.pop() {
            match Self::of(plan) {
                Some(scan) => found.push(scan),
                None => pending.extend(plan.inputs()),
            }
        }
        found
    }

    pub fn check_required_filter(&self, context: &Arc<Context>) -> Result<()> {
        let definition = &self.table.definition;
        let (_, keys) = definition.file_and_path_columns();
        let is_required = definition.external().is_some_and(|it| it.requires_partition_filter());
        let prunes = |key| self.judge(key, &[], context).is_some();
        if !is_required || keys.is_empty() || (0..keys.len()).any(prunes) {
            return Ok(());
        }
        let names: Vec<_> = keys.iter().map(|key| key.name.as_str()).collect();
        Err(missing_filter(self.table.name(), &names.join("', '")))
    }

    /// For each of `files`, whether its path and name leave it any chance to have a wanted row.
    pub fn needs(&self, files: &[File], context: &Arc<Context>) -> Vec<bool> {
        let constants = files.first().map_or(0, |file| file.constants.len());
        let mut needs = vec![true; files.len()];
        for verdicts in (0..constants).filter_map(|key| self.judge(key, files, context)) {
            needs.iter_mut().zip(verdicts).for_each(|(need, passes)| *need &= passes);
        }
        needs
    }

    /// By the constant at `key`. `None` if no condition on it is of a kind that prunes.
    fn judge(&self, key: usize, files: &[File], context: &Arc<Context>) -> Option<Vec<bool>> {
        let position = self.table.definition.file_and_path_columns().0.len() + key;
        let pruner = Pruner { scan: self.scan, conditions: self.conditions, context };
        let column = pruner.column(&ScanSource::Field(vec![position]))?;
        let values = files.iter().map(|file| file.constants[key].clone()).collect();
        Stretches::of_values(column, values, context).judge(self.conditions)
    }

    pub fn comparisons(&self) -> Vec<Comparison> {
        self.conditions.iter().flat_map(|condition| self.comparisons_in(condition)).collect()
    }

    fn comparisons_in(&self, condition: &Expr) -> Vec<Comparison> {
        match &condition.kind {
            ExprKind::And(parts) => parts.iter().flat_map(|it| self.comparisons_in(it)).collect(),
            // As BETWEEN has it.
            ExprKind::Let { column, value, body } if value.as_column().is_some() => {
                let inlined = Substitution::from([(column.id, (**value).clone())]);
                self.comparisons_in(&substituted(body, &inlined))
            }
            ExprKind::Compare { op, left, right } => Vec::from_iter(
                self.compare(left, *op, right).or_else(|| self.compare(right, op.flipped(), left)),
            ),
            _ => Vec::new(),
        }
    }

    fn compare(&self, operand: &Expr, op: CompareOp, constant: &Expr) -> Option<Comparison> {
        let value = constant.as_literal().filter(|value| !value.is_null())?;
        // A file's statistics are in code point order, and say nothing of NULLs.
        let is_usable = op != CompareOp::Distinct
            && !operand.ty.has_collation()
            && !constant.ty.has_collation();
        let id = operand.as_column().filter(|_| is_usable)?;
        match self.scan.columns.iter().find(|(column, _)| column.id == id)? {
            (_, ScanSource::Field(path)) if path.len() == 1 => Some((path[0], op, value.clone())),
            _ => None,
        }
    }
}
