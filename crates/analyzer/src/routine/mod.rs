//! Functions defined in SQL. Each call is replaced by the function's body, resolved anew.
//!
//! Invariant: a body sees its parameters and no name of its caller.

mod aggregate;
mod definition;
mod scalar;
mod table;

use std::collections::HashMap;
use std::rc::Rc;

use collet_plan::{Column, Expr};
use collet_syntax::ast::{self, FunctionBody, FunctionKind};
use collet_syntax::{MAX_DEPTH, Span};
use collet_types::{Error, Result, StructField, Type};

use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::{bail, invalid};
use crate::scope::{Named, Names};
use crate::substitute::{is_cheap_to_copy, path_length};

pub struct Routine {
    name: String,
    kind: FunctionKind,
    parameters: Vec<Parameter>,
    /// `AnyType` or `AnyTable` without `RETURNS`.
    returns: Shape,
    body: FunctionBody,
    body_depth: usize,
    span: Span,
}

struct Parameter {
    name: String,
    shape: Shape,
    not_aggregate: bool,
}

enum Shape {
    Value(Type),
    AnyType,
    /// One column without a name stands for a value table.
    Table(Vec<StructField>),
    AnyTable,
}

#[derive(Default)]
pub struct Routines {
    /// By whether it gives a table, and its name in lower case.
    temporary: HashMap<(bool, String), Rc<Routine>>,
    /// The functions whose bodies enclose the text at hand, outermost first.
    calls: Vec<Rc<Routine>>,
    /// The values of the innermost one's parameters. Columns of the same name hide them.
    pub arguments: Names,
}

impl Routines {
    pub fn is_in_body(&self) -> bool {
        !self.calls.is_empty()
    }
}

impl Shape {
    fn is_table(&self) -> bool {
        matches!(self, Shape::Table(_) | Shape::AnyTable)
    }
}

impl Routine {
    pub fn is_aggregate(&self) -> bool {
        self.kind == FunctionKind::Aggregate
    }

    fn parameter_names(&self) -> Vec<&str> {
        self.parameters.iter().map(|parameter| parameter.name.as_str()).collect()
    }

    fn mismatch(&self, span: Span, cause: std::fmt::Arguments) -> Error {
        invalid(span, format!("No matching signature for function {}: {cause}", self.name))
    }

    fn require<T>(&self, parameter: &Parameter, argument: Option<T>, span: Span) -> Result<T> {
        let name = &parameter.name;
        argument.ok_or_else(|| self.mismatch(span, format_args!("argument {name} is missing")))
    }
}

impl Analyzer<'_> {
    /// `name` is that of a call, without `SAFE.`.
    pub fn routine(&self, name: &[ast::Ident], is_table: bool) -> Result<Option<Rc<Routine>>> {
        let [name] = name else { return Ok(None) };
        let found = self.routines.temporary.get(&(is_table, name.name.to_lowercase()));
        if found.is_some() && !self.views.is_empty() {
            bail!(name.span, "A view cannot reference the temporary function {name}");
        }
        Ok(found.cloned())
    }

    /// Runs `resolve` with `arguments` as the only names in scope.
    fn in_body<T>(
        &mut self,
        routine: &Rc<Routine>,
        arguments: Vec<Named>,
        span: Span,
        resolve: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let calls = &self.routines.calls;
        if calls.iter().any(|caller| Rc::ptr_eq(caller, routine)) {
            bail!(span, "Recursive function calls are not allowed: {} calls itself", routine.name);
        }
        if calls.iter().chain([routine]).map(|each| each.body_depth).sum::<usize>() > MAX_DEPTH {
            return Err(Error::resources_exceeded(format!(
                "Too many nested function calls: their bodies may have {MAX_DEPTH} levels in all"
            )));
        }
        self.count_repeated_text(routine.span)?;
        let arguments = Names::of_columns(arguments, None);
        let callers = std::mem::replace(&mut self.routines.arguments, arguments);
        let ctes = std::mem::take(&mut self.ctes);
        self.routines.calls.push(Rc::clone(routine));
        let result = resolve(self);
        self.routines.calls.pop();
        (self.routines.arguments, self.ctes) = (callers, ctes);
        result
    }

    /// The argument for a parameter that is no table, in that parameter's type.
    fn value_argument(
        &self,
        routine: &Routine,
        parameter: &Parameter,
        argument: Operand,
    ) -> Result<Expr> {
        let (name, span) = (&parameter.name, argument.span);
        if argument.ty().has_collation() {
            bail!(
                span,
                "Collation is not allowed on argument {name}. Use COLLATE(arg, '') to remove \
                 collation"
            );
        }
        match &parameter.shape {
            Shape::Value(ty) if argument.coerces_to(ty) => self.coerce(argument, ty),
            Shape::Value(ty) => Err(routine.mismatch(
                span,
                format_args!("argument {name} has type {}, not {ty}", argument.ty()),
            )),
            _ => Ok(argument.expr),
        }
    }

    /// What stands for `value` in a body. Unless every copy of it would give the same and none
    /// could fail, that is a column, which joins `computed`.
    fn pass(&mut self, name: &str, value: Expr, computed: &mut Vec<(Column, Expr)>) -> Named {
        let is_constant = || {
            is_cheap_to_copy(&value)
                && value.free_columns().is_empty()
                && (!value.can_fail() || self.evaluate(&value, Span::default(), name).is_ok())
        };
        if path_length(&value).is_some() || is_constant() {
            return Named::new(name, value);
        }
        let column = self.ids.column(name, value.ty.clone());
        let named = Named::new(name, Expr::column(&column));
        computed.push((column, value));
        named
    }
}
