//! The pipe operators that group rows: `AGGREGATE` and `DISTINCT`.

use collet_plan::Expr;
use collet_syntax::Span;
use collet_syntax::ast::{self, GroupItem, SelectItem, SortOrder};
use collet_types::Result;

use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::expr::{Place, implicit_alias};
use crate::query::from::Source;
use crate::query::group::{Regrouping, grouping_sets};
use crate::query::order::{ordered, sort};
use crate::query::select_list::Item;
use crate::query::{Grouping, Rows};
use crate::scope::{Row, Scope};
use crate::substitute::Substitution;

/// A column of the result, and how it sorts the rows, if it does.
type Sorted = (Item, Option<SortOrder>);

impl Analyzer<'_> {
    pub(super) fn pipe_aggregate(
        &mut self,
        Source { plan, names }: Source,
        items: &[(SelectItem, Option<SortOrder>)],
        group_by: Option<&ast::GroupBy>,
        span: Span,
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        let scope = Scope::new(&names, outer);
        let (grouping, mut columns) = match group_by {
            Some(group_by) => self.pipe_keys(group_by, &scope)?,
            None => (Grouping::default(), Vec::new()),
        };
        if items.is_empty() && columns.is_empty() {
            bail!(
                span,
                "Pipe AGGREGATE cannot have both an empty aggregate list and an empty GROUP BY"
            );
        }
        let place = Place { allows_aggregates: true, ..Place::scalar(&scope, "pipe AGGREGATE") };
        // Unlike a `SELECT` list, this one cannot name the keys.
        let lost = Regrouping::new(Substitution::default(), &plan, "not aggregated");
        for (item, order) in items {
            for item in self.select_list(std::slice::from_ref(item), span, place)? {
                let Operand { expr, span, .. } = &item.value;
                if !self.block.has_aggregate(expr) {
                    bail!(*span, "Pipe AGGREGATE cannot include non-aggregate expressions");
                }
                lost.check(
                    self.block.dependencies([expr]),
                    "AGGREGATE list",
                    *span,
                    &self.mentions,
                )?;
                columns.push((item, *order));
            }
        }
        let plan = self.aggregate(plan, grouping)?.0;
        let plan = self.block.provide(plan, columns.iter().map(|(item, _)| &item.value.expr));
        let keys = columns
            .iter()
            .filter_map(|(item, order)| Some(ordered(item.value.clone(), *order.as_ref()?)));
        let plan = sort(plan, keys.collect::<Result<_>>()?);
        Ok(self.project(plan, columns.into_iter().map(|(item, _)| (item.name, item.value.expr))))
    }

    /// The grouping, and the columns that its keys give.
    fn pipe_keys(
        &mut self,
        group_by: &ast::GroupBy,
        scope: &Scope,
    ) -> Result<(Grouping, Vec<Sorted>)> {
        let has_sets = group_by.has_sets();
        if group_by.and_order && (has_sets || group_by.items == [GroupItem::Empty]) {
            bail!(group_by.span, "GROUP AND ORDER BY cannot be used with () or grouping sets");
        }
        let (mut grouping, mut columns) = (Grouping::default(), Vec::<Sorted>::new());
        grouping.sets = grouping_sets(group_by, &mut |expr| {
            let name = implicit_alias(expr).map(|name| name.name.clone());
            if has_sets && name.is_none() {
                bail!(
                    expr.span,
                    "Anonymous columns are not allowed in grouping sets; name the expression with \
                     EXTEND first"
                );
            }
            if matches!(expr.kind, ast::ExprKind::Literal(ast::Literal::Int(_))) {
                bail!(expr.span, "GROUP BY ordinal not allowed in pipe AGGREGATE");
            }
            let key = self.written_key(expr, scope)?;
            let index = self.add_key(&mut grouping, key, expr.span)?;
            // A key of several sets is one column.
            if !has_sets || index == columns.len() {
                let value = Operand::computed(Expr::column(&grouping.keys[index].0), expr.span);
                columns.push((Item { name, value, is_from_star: false }, None));
            }
            Ok(index)
        })?;
        let ascending = SortOrder { descending: false, nulls_first: None };
        for ((column, order), item) in columns.iter_mut().zip(&group_by.items) {
            if let GroupItem::Expr(item) = item {
                *order = item.order.or(group_by.and_order.then_some(ascending));
                if let Some(alias) = &item.alias {
                    column.name = Some(alias.name.clone());
                }
            }
        }
        Ok((grouping, columns))
    }

    /// Table aliases keep those of their columns that are still the table's.
    pub(super) fn pipe_distinct(&mut self, source: Source, span: Span) -> Result<Source> {
        let Source { plan, mut names } = source;
        let mut grouping = Grouping::default();
        for ((column, _), position) in names.own_columns().into_iter().zip(1..) {
            let name = column.name.as_deref();
            self.add_distinct_key(&mut grouping, name, position, column.expr, span)?;
        }
        let lost = plan.column_ids();
        let regroup = |expr: &mut Expr| {
            grouping.by_key.apply(expr);
            expr.free_columns().is_disjoint(&lost)
        };
        for id in &mut names.packed {
            let key = grouping.keys.iter().find(|(_, key)| key.as_column() == Some(*id));
            *id = key.map_or(*id, |(column, _)| column.id);
        }
        names.columns.retain_mut(|column| regroup(&mut column.expr));
        names.pseudo.clear();
        names.values.retain_mut(|value| regroup(&mut value.whole.expr));
        names.ranges.retain_mut(|range| match &mut range.row {
            Row::Value(value) => regroup(value),
            Row::Columns(columns) => {
                columns.retain_mut(|column| regroup(&mut column.expr));
                true
            }
        });
        Ok(Source { plan: plan.aggregate(grouping.keys, Vec::new()), names })
    }
}
