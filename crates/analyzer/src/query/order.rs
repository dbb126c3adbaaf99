//! `ORDER BY` and `LIMIT`.

use collet_plan::{Plan, SortKey};
use collet_syntax::ast::{self, OrderItem};
use collet_types::{Result, Type, Value};

use super::from::Source;
use super::select_list::ordinal;
use super::{Block, Piped};
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::expr::Place;
use crate::scope::{Named, Scope};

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
        let (sorted, _) = self.in_block(Block::default(), |this| {
            this.sorted(table.into_source(), &query.order_by, outer)
        });
        let Source { plan, names } = sorted?;
        Ok(Piped::Source(Source { plan: self.limit(plan, query.limit.as_deref())?, names }))
    }

    /// An `ORDER BY` that belongs to no `SELECT`.
    pub(super) fn sorted(
        &mut self,
        Source { plan, names }: Source,
        items: &[OrderItem],
        outer: Option<&Scope>,
    ) -> Result<Source> {
        let scope = Scope::new(&names, outer);
        let place = Place::windowed(&scope, "ORDER BY clause");
        let columns: Vec<_> = names.own_columns().into_iter().map(|(column, _)| column).collect();
        let keys = items.iter().map(|item| self.order_item(item, &columns, place));
        let keys = keys.collect::<Result<_>>()?;
        Ok(Source { plan: sort(self.block.compute_windows(plan), keys), names })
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
            None => self.written_sort_key(&item.expr, place)?,
        };
        self.sort_key(key, item)
    }

    pub fn written_sort_key(&mut self, expr: &ast::Expr, place: Place) -> Result<Operand> {
        let key = self.operand(expr, place)?;
        if key.is_bare_literal() {
            bail!(expr.span, "Cannot ORDER BY literal values");
        }
        Ok(key)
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
