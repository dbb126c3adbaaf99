//! The variables of a script, and the expressions that give them their values.

use collet_plan::{Expr, Plan, Query};
use collet_syntax::{Span, ast};
use collet_types::{Collation, Field, Result, Type, Value};

use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::scope::same_name;
use crate::type_name::expression_type;
use crate::{Environment, Options};

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    /// The column whose rules its values follow, if the type has parameters.
    pub limits: Option<Field>,
    pub value: Value,
    /// The value's logical size.
    pub bytes: u64,
}

/// How to get the value of a script's expression.
pub enum Computation {
    Done(Type, Value),
    /// It gives one row of one column.
    Query(Query),
}

impl Variable {
    /// One whose value is NULL.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, limits: None, value: Value::Null, bytes: 0 }
    }
}

impl Options {
    pub fn variable_index(&self, name: &str) -> Option<usize> {
        self.variables.iter().rposition(|variable| same_name(&variable.name, name))
    }
}

impl Environment<'_> {
    /// A variable of the declared type, yet without a name.
    pub fn declared_variable(&self, declared: &ast::FieldDefinition) -> Result<Variable> {
        expression_type(&declared.ty).map(|ty| Variable::new("", ty)).or_else(|_| {
            let field = self.analyzer()?.column_definition(declared, Collation::Binary)?;
            Ok(Variable { limits: Some(field.clone()), ..Variable::new("", field.ty()) })
        })
    }

    /// An expression without a subquery is computed at once, unless `defer`.
    pub fn computation(
        &self,
        expr: &ast::Expr,
        ty: Option<&Type>,
        defer: bool,
    ) -> Result<Computation> {
        let mut analyzer = self.analyzer()?;
        let operand = analyzer.standalone_operand(expr, "a script's expression")?;
        let computed = match ty {
            Some(ty) => analyzer.assignable(operand, ty)?,
            None => operand.expr,
        };
        if defer || computed.has_subquery() {
            let rows = analyzer.project(Plan::single_row(), [(None, computed)]);
            crate::depth::check(&rows.plan)?;
            return Ok(Computation::Query(analyzer.finish(rows)));
        }
        let value = analyzer.evaluate(&computed, expr.span, "A script")?;
        Ok(Computation::Done(computed.ty, value))
    }

    /// Converts a query's value for a variable. `SELECT NULL` gives an INT64 that fits any.
    pub fn assigned_value(&self, value: Value, from: &Type, to: &Type, at: Span) -> Result<Value> {
        let analyzer = self.analyzer()?;
        let operand = match (value, from) {
            (Value::Null, Type::Int64) => Operand::null(at),
            (value, _) => Operand::computed(Expr::literal(value, from.clone()), at),
        };
        analyzer.evaluate(&analyzer.assignable(operand, to)?, at, "A script")
    }
}

impl Analyzer<'_> {
    /// To a query it is a constant. The bodies of views and functions do not see it.
    pub fn variable(&self, name: &ast::Ident) -> Option<Expr> {
        let is_visible = self.views.is_empty() && !self.routines.is_in_body();
        let index = self.options.variable_index(&name.name).filter(|_| is_visible)?;
        let Variable { value, ty, .. } = &self.options.variables[index];
        Some(Expr::literal(value.clone(), ty.clone()))
    }

    fn assignable(&self, operand: Operand, ty: &Type) -> Result<Expr> {
        if !operand.coerces_to(ty) {
            bail!(operand.span, "Cannot coerce expression of type {} to type {ty}", operand.ty());
        }
        self.coerce(operand, ty)
    }
}
