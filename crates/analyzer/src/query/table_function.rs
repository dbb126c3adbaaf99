//! Calls of table functions, in `FROM` and in `|> CALL`: the choice of the function, and the
//! matching of arguments to its parameters.

mod arguments;
mod changes;
mod gap_fill;
mod sessionize;
mod vector_search;

use collet_syntax::Span;
use collet_syntax::ast::{self, TableArgumentValue};
use collet_types::Result;

pub use self::changes::{ChangeRequest, ChangedRows};
use super::Rows;
use crate::analyzer::Analyzer;
use crate::arguments::match_arguments;
use crate::coerce::Operand;
use crate::error::{bail, not_implemented};
use crate::expr::{Place, is_of_unbuilt_family};
use crate::routine::as_written;
use crate::scope::Scope;

type Resolve = fn(&mut Analyzer<'_>, TableCall<'_>) -> Result<Rows>;

pub const TABLE_FUNCTIONS: [(&str, Resolve); 5] = [
    ("APPENDS", |analyzer, call| analyzer.change_history(call, true)),
    ("CHANGES", |analyzer, call| analyzer.change_history(call, false)),
    ("GAP_FILL", |analyzer, call| analyzer.gap_fill(call)),
    ("RANGE_SESSIONIZE", |analyzer, call| analyzer.range_sessionize(call)),
    ("VECTOR_SEARCH", |analyzer, call| analyzer.vector_search(call)),
];

pub struct TableCall<'a> {
    pub function: &'a ast::TableFunction,
    /// The input of `|> CALL`.
    pub piped: Option<Rows>,
    pub outer: Option<&'a Scope<'a>>,
    pub span: Span,
}

/// An argument that is not yet resolved, as only its parameter says whether `(query)` is a table.
pub enum TableArgument<'a> {
    Piped(Rows),
    Written(&'a TableArgumentValue),
}

impl<'a> TableCall<'a> {
    /// The argument, if any, for each of `parameters`. Piped rows go to the one at `first_table`.
    pub fn arguments(
        &mut self,
        parameters: &[&str],
        first_table: Option<usize>,
    ) -> Result<Vec<Option<TableArgument<'a>>>> {
        let ast::TableFunction { name, args } = self.function;
        let mut open = parameters.to_vec();
        let piped = match (self.piped.take(), first_table) {
            (Some(rows), Some(index)) => Some((index, open.remove(index), rows)),
            (Some(_), None) => {
                bail!(self.span, "Table-valued function {name} in pipe CALL must take a table")
            }
            (None, _) => None,
        };
        let written =
            args.iter().map(|arg| (arg.name.as_ref(), TableArgument::Written(&arg.value)));
        let mut arguments = match_arguments(name, &open, written, self.span)?;
        if let Some((index, _, rows)) = piped {
            arguments.insert(index, Some(TableArgument::Piped(rows)));
        }
        Ok(arguments)
    }
}

impl Analyzer<'_> {
    pub(super) fn table_function(&mut self, call: TableCall) -> Result<Rows> {
        let name = &call.function.name;
        if let Some(routine) = self.routine(&name.parts, true)? {
            return self.table_routine_call(&routine, call);
        }
        let upper = name.to_string().to_uppercase();
        if let Some((_, resolve)) = TABLE_FUNCTIONS.iter().find(|(name, _)| *name == upper) {
            return resolve(self, call);
        }
        match upper.as_str() {
            "EXTERNAL_QUERY" | "EXTERNAL_OBJECT_TRANSFORM" => {
                Err(not_implemented(name.span, format!("the table function {name}")))
            }
            upper if is_of_unbuilt_family(upper) => {
                Err(not_implemented(name.span, format!("the table function {name}")))
            }
            _ => bail!(name.span, "Table-valued function not found: {}", as_written(name)),
        }
    }

    /// `TABLE name`, `(query)` or the input of `|> CALL`.
    pub fn table_argument(&mut self, argument: TableArgument, call: &TableCall) -> Result<Rows> {
        match argument {
            TableArgument::Piped(rows) => Ok(rows),
            TableArgument::Written(TableArgumentValue::Table(path)) => {
                self.named_rows(path).map(Rows::without_pseudo_columns)
            }
            TableArgument::Written(TableArgumentValue::Function(function)) => {
                self.table_function(TableCall { function, piped: None, ..*call })
            }
            TableArgument::Written(TableArgumentValue::Expr(ast::Expr {
                kind: ast::ExprKind::Subquery { kind: ast::SubqueryKind::Scalar, query },
                ..
            })) => self.query(query, call.outer),
            TableArgument::Written(
                TableArgumentValue::Expr(ast::Expr { span, .. })
                | TableArgumentValue::Model(ast::Path { span, .. }),
            ) => bail!(
                *span,
                "Table-valued function {} argument must be a relation (i.e. table subquery)",
                call.function.name
            ),
        }
    }

    pub fn scalar_argument(
        &mut self,
        argument: TableArgument,
        call: &TableCall,
    ) -> Result<Operand> {
        let TableArgument::Written(TableArgumentValue::Expr(expr)) = argument else {
            let name = &call.function.name;
            bail!(call.span, "Table-valued function {name} argument must be an expression");
        };
        let names = Default::default();
        let scope = Scope::new(&names, call.outer);
        self.operand(expr, Place::scalar(&scope, "table-valued function arguments"))
    }
}
