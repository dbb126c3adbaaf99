//! Queries inside expressions.

use collet_plan::{ColumnSet, Expr, Plan, SubqueryKind};
use collet_syntax::{Span, ast};
use collet_types::{CompareOp, Result, Type};

use super::Place;
use super::predicate::comparison_type;
use crate::analyzer::Analyzer;
use crate::coerce::{Operand, common_type};
use crate::error::bail;
use crate::query::{Output, Rows};
use crate::type_name::array_type;

impl Analyzer<'_> {
    pub(super) fn subquery(
        &mut self,
        kind: ast::SubqueryKind,
        query: &ast::Query,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        Ok(match kind {
            ast::SubqueryKind::Exists => {
                let rows = self.inner_query(query, place)?;
                Expr::subquery(SubqueryKind::Exists, rows.plan, Type::Bool)
            }
            ast::SubqueryKind::Scalar => {
                let (plan, output) = self.single_column(query, "Scalar subquery", place)?;
                Expr::subquery(SubqueryKind::Scalar, plan, output.column.ty)
            }
            ast::SubqueryKind::Array => {
                let (plan, output) = self.single_column(query, "ARRAY subquery", place)?;
                Expr::subquery(SubqueryKind::Array, plan, array_type(output.column.ty, span)?)
            }
        })
    }

    fn inner_query(&mut self, query: &ast::Query, place: Place) -> Result<Rows> {
        let rows = self.query(query, Some(place.scope))?;
        let names = |set: &ColumnSet| !set.is_empty() && !rows.plan.free_columns().is_disjoint(set);
        if names(&self.block.sealed) || names(&self.block.matched) {
            bail!(
                query.span,
                "Correlated access to matched rows is not allowed in {}",
                place.clause
            );
        }
        Ok(rows)
    }

    pub(super) fn in_subquery(
        &mut self,
        needle: Operand,
        query: &ast::Query,
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let (mut plan, output) = self.single_column(query, "Subquery of type IN", place)?;
        // Here not even a literal coerces more freely than its type.
        let needle = Operand::computed(needle.expr, needle.span);
        let value = Operand::computed(Expr::column(&output.column), query.span);
        if common_type([&needle, &value]).is_none() {
            bail!(
                span,
                "Cannot execute IN subquery with uncomparable types {} and {}",
                needle.ty(),
                value.ty()
            );
        }
        let ty = comparison_type("IN", CompareOp::Eq, &[&needle, &value], span)?;
        if output.column.ty != ty {
            let value = self.coerce(value, &ty)?;
            plan = self.project(plan, [(output.name, value)]).plan;
        }
        Ok(Expr::subquery(SubqueryKind::In(self.coerce(needle, &ty)?), plan, Type::Bool))
    }

    pub(super) fn single_column(
        &mut self,
        query: &ast::Query,
        what: &str,
        place: Place,
    ) -> Result<(Plan, Output)> {
        let rows = self.inner_query(query, place)?;
        match <[Output; 1]>::try_from(rows.outputs) {
            Ok([output]) => Ok((rows.plan, output)),
            Err(_) => bail!(
                query.span,
                "{what} cannot have more than one column unless using SELECT AS STRUCT to build \
                 STRUCT values"
            ),
        }
    }
}
