//! The kinds of argument that the built-in table functions share: tables, constants, column names.

use collet_plan::{Expr, Plan};
use collet_syntax::Span;
use collet_syntax::ast::Ident;
use collet_types::{Result, Type, Value};

use super::{TableArgument, TableCall};
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::{bail, invalid};
use crate::expr::partition_key;
use crate::scope::{Named, Names, find_column};

/// The parameters of one call, each with its argument until that is taken.
pub struct Arguments<'a> {
    pub call: TableCall<'a>,
    given: Vec<(&'static str, Option<TableArgument<'a>>)>,
}

pub struct Constant {
    pub value: Value,
    pub span: Span,
}

/// A table argument.
pub struct Input {
    pub plan: Plan,
    pub columns: Vec<Named>,
}

impl<'a> Arguments<'a> {
    /// The first parameter is a table.
    pub fn new(mut call: TableCall<'a>, parameters: &[&'static str]) -> Result<Self> {
        let given = parameters.iter().copied().zip(call.arguments(parameters, Some(0))?).collect();
        Ok(Self { call, given })
    }

    pub fn has(&self, parameter: &str) -> bool {
        self.given.iter().any(|(name, argument)| *name == parameter && argument.is_some())
    }

    pub fn take(&mut self, parameter: &str) -> Result<TableArgument<'a>> {
        let found = self.given.iter_mut().find(|(name, _)| *name == parameter);
        found.and_then(|(_, argument)| argument.take()).ok_or_else(|| {
            let function = &self.call.function.name;
            invalid(self.call.span, format!("{function} requires the argument {parameter}"))
        })
    }
}

impl Constant {
    pub fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }

    /// The elements of an array, or the fields of a struct.
    pub fn parts(&self) -> impl Iterator<Item = Constant> {
        self.value.children().iter().map(|value| Constant { value: value.clone(), span: self.span })
    }
}

impl Input {
    /// The column that a STRING names.
    pub fn column(&self, name: &Constant) -> Result<&Named> {
        let Some(text) = name.value.as_str() else {
            bail!(name.span, "A column name must not be NULL");
        };
        let name = Ident { name: text.to_owned(), quoted: true, span: name.span };
        find_column(&self.columns, &name)?;
        let found = self.columns.iter().find(|column| column.is_called(text));
        found.ok_or_else(|| {
            invalid(name.span, format!("Column {name} not found in the input table"))
        })
    }

    /// The columns that an array of STRING names.
    pub fn partitioning(&self, names: &Constant) -> Result<Vec<Named>> {
        let column = |name: Constant| {
            let column = self.column(&name)?;
            partition_key(Operand::computed(column.expr.clone(), name.span)).map(|_| column.clone())
        };
        names.parts().map(column).collect()
    }
}

impl Analyzer<'_> {
    pub(super) fn input_table(&mut self, args: &mut Arguments, parameter: &str) -> Result<Input> {
        let rows = self.table_argument(args.take(parameter)?, &args.call)?;
        Ok(Input { columns: Names::of_rows(&rows, None).columns.to_vec(), plan: rows.plan })
    }

    pub(super) fn typed_argument(
        &mut self,
        args: &mut Arguments,
        parameter: &str,
        ty: &Type,
    ) -> Result<(Expr, Span)> {
        let operand = self.scalar_argument(args.take(parameter)?, &args.call)?;
        let (function, span) = (&args.call.function.name, operand.span);
        if !operand.coerces_to(ty) {
            bail!(span, "Argument {parameter} to {function} must be {ty}, but is {}", operand.ty());
        }
        Ok((self.coerce(operand, ty)?, span))
    }

    /// It is not NULL. Without a `default`, the argument is required.
    pub(super) fn constant_argument(
        &mut self,
        args: &mut Arguments,
        parameter: &str,
        ty: &Type,
        default: Option<Value>,
    ) -> Result<Constant> {
        if let Some(value) = default.filter(|_| !args.has(parameter)) {
            return Ok(Constant { value, span: args.call.span });
        }
        let (expr, span) = self.typed_argument(args, parameter, ty)?;
        let subject = format!("Argument {parameter} to {}", args.call.function.name);
        match self.evaluate(&expr, span, &subject)? {
            Value::Null => bail!(span, "{subject} must not be NULL"),
            value => Ok(Constant { value, span }),
        }
    }
}
