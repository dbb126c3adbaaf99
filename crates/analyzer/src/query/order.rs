//! `ORDER BY` and `LIMIT`.

use collet_plan::{Plan, SortKey};
use collet_syntax::ast::{self, OrderItem};
use collet_types::{Result, Type, Value};

use super::select_list::ordinal;
use super::{Block, Piped};
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::expr::Place;
use crate::scope::{Named, Names, Scope};

pub fn sort(plan: Plan, keys: Vec<SortKey>) -> Plan {
    if keys.is_empty() { plan } else { Plan::Sort { input: Box::new(plan), keys } }
}

pub fn ordered(key: Operand, order: ast::SortOrder) -> Result<SortKey> {
    if !key.ty().is_orderable() {
        bail!(key.span, "ORDER BY does not support expressions of type {}", key.ty());
    }
    let ast::SortOrder { descending, nulls_first } = order;
    Ok(SortKey { expr: key.expr, descending, nulls_first: nulls_first.unwrap_or(!descending) })
}

impl Analyzer<'_> {
    /// The clauses after a set operation or a query in parentheses, which see only its columns.
    pub(super) fn order_and_limit(
        &mut self,
        table: Piped,
        query: &ast::Query,
        outer: Option<&Scope>,
    ) -> Result<Piped> {
        if query.order_by.is_empty() && query.limit.is_none() {
            return Ok(table);
        }
        let mut rows = self.rows_of(table);
        let names = Names::of_rows(&rows, None);
        let scope = Scope::new(&names, outer);
        let place = Place { allows_windows: true, ..Place::scalar(&scope, "ORDER BY clause") };
        let (keys, mut block) = self.in_block(Block::default(), |this| {
            let key = |item| this.order_item(item, &names.columns, place);
            query.order_by.iter().map(key).collect::<Result<Vec<_>>>()
        });
        let has_windows = !block.windows.is_empty();
        rows.plan =
            self.limit(sort(block.compute_windows(rows.plan), keys?), query.limit.as_deref())?;
        if has_windows {
            let columns = rows.outputs.iter().map(|output| output.column.passed_through());
            rows.plan = rows.plan.project(columns.collect());
        }
        Ok(Piped::Rows(rows))
    }

    /// An item of a query's `ORDER BY`, where an integer names one of `columns`.
    pub(super) fn order_item(
        &mut self,
        item: &OrderItem,
        columns: &[Named],
        place: Place,
    ) -> Result<SortKey> {
        let key = match ordinal(&item.expr, columns.len(), "ORDER BY")? {
            Some(index) => Operand::computed(columns[index].expr.clone(), item.expr.span),
            None if matches!(item.expr.kind, ast::ExprKind::Literal(_)) => {
                bail!(item.expr.span, "Cannot ORDER BY literal values")
            }
            None => self.operand(&item.expr, place)?,
        };
        self.sort_key(key, item)
    }

    pub fn sort_key(&mut self, key: Operand, item: &OrderItem) -> Result<SortKey> {
        let Some(name) = &item.collation else { return ordered(key, item.order) };
        let span = key.span;
        if !key.coerces_to(&Type::STRING) {
            bail!(span, "COLLATE can only be applied to STRING, not to {}", key.ty());
        }
        let name = self.standalone_operand(name, "COLLATE")?;
        ordered(Operand::computed(self.collate(key, &name)?, span), item.order)
    }

    pub(super) fn limit(&mut self, plan: Plan, limit: Option<&ast::Limit>) -> Result<Plan> {
        let Some(limit) = limit else { return Ok(plan) };
        let count = self.row_count(&limit.count, "LIMIT")?;
        let offset = limit.offset.as_ref().map_or(Ok(0), |rows| self.row_count(rows, "OFFSET"))?;
        Ok(Plan::Limit { input: Box::new(plan), offset, count })
    }

    pub fn row_count(&mut self, expr: &ast::Expr, clause: &'static str) -> Result<u64> {
        match self.constant(expr, &Type::Int64, clause)? {
            Value::Int64(count @ 0..) => Ok(count.unsigned_abs()),
            Value::Null => bail!(expr.span, "{clause} must not be null"),
            _ => bail!(expr.span, "{clause} expects a non-negative integer literal or parameter"),
        }
    }
}
