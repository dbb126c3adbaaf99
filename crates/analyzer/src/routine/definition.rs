//! `CREATE TEMP FUNCTION`, for scalar, aggregate and table functions.

use std::rc::Rc;

use collet_plan::{Expr, Plan};
use collet_syntax::Span;
use collet_syntax::ast::{self, FunctionBody, FunctionKind, ParameterType};
use collet_types::{Result, StructField};
use itertools::Itertools;

use super::{Parameter, Routine, Shape};
use crate::analyzer::Analyzer;
use crate::error::{bail, not_implemented};
use crate::expr::is_built_in;
use crate::query::{Output, Rows, columns_of};
use crate::scope::Named;
use crate::type_name::{expression_type, struct_fields};

/// BigQuery's limit.
const MAX_PARAMETERS: usize = 256;

impl Analyzer<'_> {
    pub fn define_temporary(&mut self, create: &ast::CreateFunction, span: Span) -> Result<()> {
        let routine = Rc::new(routine(create, span)?);
        let name = &create.head.name;
        if let Some(option) = self.option_values(&create.options)?.first() {
            bail!(
                name.span,
                "The option {} is not allowed on a temporary SQL function",
                option.name
            );
        }
        let key = (routine.kind == FunctionKind::Table, routine.name.to_lowercase());
        match self.routines.temporary.contains_key(&key) {
            true if create.head.if_not_exists => return Ok(()),
            true if !create.head.or_replace => bail!(name.span, "Function {name} already exists"),
            _ => {}
        }
        self.check_body(&routine)?;
        self.routines.temporary.insert(key, routine);
        Ok(())
    }

    /// Finds the errors of a body before any call, unless it takes types or constants from one.
    fn check_body(&mut self, routine: &Rc<Routine>) -> Result<()> {
        let (mut values, mut tables) = (Vec::new(), Vec::new());
        for Parameter { name, shape, not_aggregate } in &routine.parameters {
            match shape {
                Shape::Value(ty) if !not_aggregate => {
                    values.push(Named::new(name, Expr::column(&self.ids.column(name, ty.clone()))));
                }
                Shape::Table(fields) => tables.push((name.clone(), self.empty_table(fields))),
                _ => return Ok(()),
            }
        }
        match routine.kind {
            FunctionKind::Scalar => self.scalar_body(routine, values, routine.span).map(drop),
            FunctionKind::Aggregate => self.aggregate_body(routine, values, routine.span).map(drop),
            FunctionKind::Table => self.table_body(routine, values, tables, routine.span).map(drop),
        }
    }

    fn empty_table(&mut self, fields: &[StructField]) -> Rows {
        let output = |StructField { name, ty }: &StructField| {
            let column = self.ids.column(name, ty.clone());
            Output::new(Some(name.clone()).filter(|name| !name.is_empty()), column)
        };
        let outputs: Vec<Output> = fields.iter().map(output).collect();
        let plan = Plan::Values { columns: columns_of(&outputs), rows: Vec::new() };
        Rows { plan, is_value_table: outputs[0].name.is_none(), outputs }
    }
}

fn routine(create: &ast::CreateFunction, span: Span) -> Result<Routine> {
    let (kind, path) = (create.kind, &create.head.name);
    match (&create.language, &create.body) {
        (Some(language), _) if !language.name.eq_ignore_ascii_case("SQL") => {
            return Err(not_implemented(
                language.span,
                format!("functions in LANGUAGE {language}"),
            ));
        }
        (_, FunctionBody::Code(_)) => bail!(span, "The body of a SQL function cannot be a string"),
        _ if create.deterministic.is_some() => {
            bail!(span, "A SQL function cannot be declared DETERMINISTIC or NOT DETERMINISTIC")
        }
        _ => {}
    }
    let [name] = path.parts.as_slice() else {
        bail!(path.span, "The name of a temporary function cannot contain periods: {path}");
    };
    if kind != FunctionKind::Table && is_built_in(&name.name.to_uppercase()) {
        bail!(name.span, "User-defined function name '{name}' conflicts with a built-in function");
    }
    let returns = match (create.returns.as_ref().map(|ty| shape(ty, span)).transpose()?, kind) {
        (None, FunctionKind::Table) => Shape::AnyTable,
        (None, _) => Shape::AnyType,
        (Some(table @ Shape::Table(_)), FunctionKind::Table) => table,
        (Some(_), FunctionKind::Table) => bail!(span, "A table function must return TABLE<...>"),
        (Some(value @ Shape::Value(_)), _) => value,
        (Some(_), _) => bail!(span, "RETURNS of function {name} must name the type of a value"),
    };
    Ok(Routine {
        name: name.name.clone(),
        kind,
        parameters: parameters(create)?,
        returns,
        body: create.body.clone(),
        body_depth: create.body_depth,
        span,
    })
}

fn parameters(create: &ast::CreateFunction) -> Result<Vec<Parameter>> {
    if create.parameters.len() > MAX_PARAMETERS {
        bail!(create.head.name.span, "A function can have at most {MAX_PARAMETERS} arguments");
    }
    let names = create.parameters.iter().map(|parameter| &parameter.name);
    if let Some(name) = names.duplicates_by(|name| name.name.to_lowercase()).next() {
        bail!(name.span, "Duplicate argument name {name}");
    }
    let parameter = |ast::FunctionParameter { name, ty, not_aggregate }: &_| {
        let shape = shape(ty, name.span)?;
        if shape.is_table() && create.kind != FunctionKind::Table {
            bail!(name.span, "TABLE parameters are only allowed in CREATE TABLE FUNCTION");
        }
        if *not_aggregate && create.kind != FunctionKind::Aggregate {
            bail!(name.span, "NOT AGGREGATE is only allowed in CREATE AGGREGATE FUNCTION");
        }
        Ok(Parameter { name: name.name.clone(), shape, not_aggregate: *not_aggregate })
    };
    create.parameters.iter().map(parameter).collect()
}

fn shape(ty: &ParameterType, span: Span) -> Result<Shape> {
    let fields = match ty {
        ParameterType::Value(name) => return expression_type(name).map(Shape::Value),
        ParameterType::AnyType => return Ok(Shape::AnyType),
        ParameterType::AnyTable => return Ok(Shape::AnyTable),
        ParameterType::Table(fields) => struct_fields(fields)?,
    };
    if fields.is_empty() || fields.len() > 1 && fields.iter().any(|field| field.name.is_empty()) {
        bail!(span, "TABLE<...> must list named columns, or the one type of a value table");
    }
    if let Some(field) = fields.iter().duplicates_by(|field| field.name.to_lowercase()).next() {
        bail!(span, "Duplicate column name {} in TABLE<...>", field.name);
    }
    Ok(Shape::Table(fields))
}
