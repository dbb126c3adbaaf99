//! `ORDER BY` and `LIMIT`.

use collet_plan::{Plan, SortKey};
use collet_syntax::ast::{self, OrderItem};
use collet_types::{Result, Type, Value};

use super::select_list::ordinal;
use super::{Block, Rows};
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::expr::Place;
use crate::scope::{Named, Names, Scope};

pub fn sort(plan: Plan, keys: Vec<SortKey>) -> Plan {
    if keys.is_empty() { plan } else { Plan::Sort { input: Box::new(plan), keys } }
}

impl Analyzer<'_> {
    /// The clauses after a set operation or a query in parentheses, which see only its columns.
    pub(super) fn order_and_limit(
        &mut self,
        mut rows: Rows,
        query: &ast::Query,
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        if query.order_by.is_empty() && query.limit.is_none() {
            return Ok(rows);
        }
        let names = Names::of_rows(&rows, None);
        let scope = Scope::new(&names, outer);
        let place = Place { allows_windows: true, ..Place::scalar(&scope, "ORDER BY clause") };
        let (keys, mut block) = self.in_block(Block::default(), |this| {
            let key = |item| this.order_item(item, &names.columns, place);
            query.order_by.iter().map(key).collect::<Result<Vec<_>>>()
        });
        let has_windows = !block.windows.is_empty();
        rows.plan = self.limit(sort(block.compute_windows(rows.plan), keys?), query)?;
        if has_windows {
            let columns = rows.outputs.iter().map(|output| output.column.passed_through());
            rows.plan = rows.plan.project(columns.collect());
        }
        Ok(rows)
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
        if !key.ty().is_orderable() {
            bail!(key.span, "ORDER BY does not support expressions of type {}", key.ty());
        }
        let expr = match &item.collation {
            Some(_) if !key.coerces_to(&Type::STRING) => {
                bail!(key.span, "COLLATE can only be applied to STRING, not to {}", key.ty())
            }
            Some(name) => {
                let name = self.standalone_operand(name, "COLLATE")?;
                self.collate(key, &name)?
            }
            None => key.expr,
        };
        let ast::SortOrder { descending, nulls_first } = item.order;
        Ok(SortKey { expr, descending, nulls_first: nulls_first.unwrap_or(!descending) })
    }

    pub(super) fn limit(&mut self, plan: Plan, query: &ast::Query) -> Result<Plan> {
        let Some(limit) = &query.limit else { return Ok(plan) };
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
