//! Scans, inner joins, filters and projections, in a form in which two queries can be compared.

use std::collections::{BTreeSet, HashMap};

use collet_optimizer::exprs::{aggregate_call, conjuncts, size};
use collet_optimizer::rename::source_ids;
use collet_plan::{
    AggregateCall, Column, ColumnId, ColumnSet, Expr, ExprKind, JoinKind, Plan, ScanSource,
};
use collet_types::{TableName, Type, Value};

/// Projections that name a column twice can double an expression at each step.
const MAX_EXPRESSION_NODES: usize = 1000;

/// One column for each thing that is read, whichever query reads it.
#[derive(Clone, Default)]
pub(super) struct Vocabulary {
    fields: HashMap<(TableName, ScanSource), Column>,
    /// Each array, with its element and its offset.
    arrays: Vec<(Expr, Column, Option<Column>)>,
}

/// All of its expressions are over the columns of a [`Vocabulary`].
#[derive(Default)]
pub(super) struct Block {
    /// With their numbers of rows.
    pub tables: BTreeSet<(TableName, u64)>,
    /// The elements of the arrays that it unnests.
    pub elements: BTreeSet<ColumnId>,
    /// In the order in which they apply.
    pub conditions: Vec<Expr>,
    columns: HashMap<ColumnId, Expr>,
}

impl Block {
    /// `None` if the plan has another operator, or reads a table or an array twice.
    pub fn of(plan: &Plan, vocabulary: &mut Vocabulary) -> Option<Self> {
        let mut block = Self::default();
        block.add(plan, vocabulary).map(|()| block)
    }

    /// `None` for one that is volatile, has a subquery or names an enclosing query.
    pub fn translate(&self, expr: &Expr) -> Option<Expr> {
        let mut translated = expr.clone();
        self.substitute(&mut translated, &mut Vec::new())?;
        (!translated.is_volatile()).then_some(translated)
    }

    /// `COUNT(1)` becomes `COUNT(*)`.
    pub fn translate_call(&self, call: &AggregateCall) -> Option<AggregateCall> {
        let mut call = call.clone();
        for expr in call.exprs_mut() {
            *expr = self.translate(expr)?;
        }
        let value = call.args.first().and_then(Expr::as_literal);
        if call.function.name == "COUNT"
            && !call.distinct
            && value.is_some_and(|it| *it != Value::Null)
        {
            let AggregateCall { function, args, .. } =
                aggregate_call("$COUNT_STAR", Vec::new(), Type::Int64).ok()?;
            (call.function, call.args) = (function, args);
        }
        Some(call)
    }

    fn substitute(&self, expr: &mut Expr, bound: &mut Vec<(ColumnId, Expr)>) -> Option<()> {
        match &mut expr.kind {
            ExprKind::Subquery(_) => return None,
            ExprKind::Column(id) => {
                let local = bound.iter().find(|(name, _)| name == id).map(|(_, value)| value);
                *expr = local.or(self.columns.get(id))?.clone();
            }
            ExprKind::Let { column, value, body } => {
                self.substitute(value, bound)?;
                bound.push((column.id, (**value).clone()));
                self.substitute(body, bound)?;
                *expr = (**body).clone();
            }
            _ => expr.operands_mut().into_iter().try_for_each(|it| self.substitute(it, bound))?,
        }
        (size(expr) <= MAX_EXPRESSION_NODES).then_some(())
    }

    fn add(&mut self, plan: &Plan, vocabulary: &mut Vocabulary) -> Option<()> {
        let is_transparent = match plan {
            Plan::Scan(_) | Plan::Filter { .. } | Plan::Project { .. } => true,
            Plan::Join(join) => join.kind == JoinKind::Inner && join.keys.is_empty(),
            Plan::Unnest(unnest) => !unnest.outer,
            _ => false,
        };
        is_transparent.then_some(())?;
        plan.inputs().into_iter().try_for_each(|input| self.add(input, vocabulary))?;
        let conditions = match plan {
            Plan::Scan(scan) => {
                let name = scan.table.name();
                self.tables.iter().all(|(known, _)| known != name).then_some(())?;
                self.tables.insert((name.clone(), scan.table.row_count()));
                for (column, source) in &scan.columns {
                    let common = vocabulary.fields.entry((name.clone(), source.clone()));
                    self.columns.insert(column.id, Expr::column(common.or_insert(column.clone())));
                }
                return Some(());
            }
            Plan::Project { columns, .. } => {
                for (column, expr) in columns {
                    if let Some(translated) = self.translate(expr) {
                        self.columns.insert(column.id, translated);
                    }
                }
                return Some(());
            }
            Plan::Unnest(unnest) => {
                let (array, arrays) = (self.translate(&unnest.array)?, &mut vocabulary.arrays);
                if arrays.iter().all(|(known, ..)| *known != array) {
                    arrays.push((array.clone(), unnest.element.clone(), unnest.offset.clone()));
                }
                let (_, element, offset) = arrays.iter().find(|(known, ..)| *known == array)?;
                self.elements.insert(element.id).then_some(())?;
                self.columns.insert(unnest.element.id, Expr::column(element));
                if let (Some(own), Some(common)) = (&unnest.offset, offset) {
                    self.columns.insert(own.id, Expr::column(common));
                }
                &unnest.conditions
            }
            Plan::Filter { conditions, .. } => conditions,
            Plan::Join(join) => &join.conditions,
            _ => return None,
        };
        for condition in conditions {
            self.conditions.extend(conjuncts([self.translate(condition)?]));
        }
        Some(())
    }
}

/// Ends each block that is sorted with a projection, and has no projection pass on a column that
/// nothing above it reads. A view need not hold those columns.
pub(super) fn drop_unread_columns(plan: &mut Plan, mut read: ColumnSet) {
    match plan {
        Plan::Project { columns, .. } => columns.retain(|(column, expr)| {
            read.contains(&column.id) || expr.as_column() != Some(column.id)
        }),
        Plan::With { definition, .. } => read.extend(definition.column_ids()),
        Plan::Join(join) => read.extend(join.right.free_columns()),
        _ => {}
    }
    read.extend(source_ids(plan).into_iter().map(|id| *id));
    plan.exprs().into_iter().for_each(|expr| expr.add_free_columns(&mut read));
    if let Plan::Sort { input, .. } = plan {
        let columns = input.columns().iter().map(Column::passed_through).collect();
        **input = input.take().project(columns);
    }
    plan.inputs_mut().into_iter().for_each(|input| drop_unread_columns(input, read.clone()));
}
