//! `CREATE FUNCTION`, for scalar, aggregate and table functions.

use super::{Parser, parse};
use crate::Result;
use crate::ast::{
    CreateFunction, CreateHead, FunctionBody, FunctionKind, FunctionParameter, ParameterType,
    StatementKind,
};
use crate::lexer::Kind;

/// The stored body of a SQL function, and how many levels of [`crate::MAX_DEPTH`] it takes.
pub fn parse_function_body(sql: &str, is_query: bool) -> Result<(FunctionBody, usize)> {
    match is_query {
        true => parse(sql, |parser| Ok((FunctionBody::Query(parser.query()?), parser.deepest))),
        false => parse(sql, |parser| Ok((FunctionBody::Expr(parser.expr()?), parser.deepest))),
    }
}

impl Parser<'_> {
    pub(super) fn create_function(
        &mut self,
        head: CreateHead,
        kind: FunctionKind,
    ) -> Result<StatementKind> {
        self.expect("(")?;
        let parameters = self.list_until(")", |parser| {
            let (name, ty) = (parser.ident()?, parser.parameter_type()?);
            let not_aggregate = parser.eat_phrase(&["NOT", "AGGREGATE"])?;
            Ok(FunctionParameter { name, ty, not_aggregate })
        })?;
        let returns = self.clause(&["RETURNS"], Self::parameter_type)?;
        let deterministic = if self.eat_phrase(&["NOT", "DETERMINISTIC"])? {
            Some(false)
        } else {
            self.eat("DETERMINISTIC").then_some(true)
        };
        let language = self.clause(&["LANGUAGE"], Self::ident)?;
        self.refuse_connection()?;
        let mut options = self.options()?;
        self.expect("AS")?;
        let ((body, body_span), body_depth) = self.nested(|parser| {
            let body = if parser.kind() == Kind::String {
                parser.spanned(|parser| parser.string().map(FunctionBody::Code))?
            } else if kind == FunctionKind::Table {
                parser.spanned(|parser| parser.query().map(FunctionBody::Query))?
            } else {
                let (body, span) = parser.in_parens(|parser| parser.spanned(Self::expr))?;
                (FunctionBody::Expr(body), span)
            };
            Ok((body, parser.deepest))
        })?;
        if options.is_empty() {
            options = self.options()?;
        }
        Ok(StatementKind::CreateFunction(Box::new(CreateFunction {
            head,
            kind,
            parameters,
            returns,
            deterministic,
            language,
            options,
            body,
            body_span,
            body_depth,
        })))
    }

    pub(super) fn parameter_type(&mut self) -> Result<ParameterType> {
        if self.eat("ANY") {
            let table = self.expect_one_of(&[("TABLE", true), ("TYPE", false)])?;
            Ok(if table { ParameterType::AnyTable } else { ParameterType::AnyType })
        } else if self.eat_all(&["TABLE", "<"]) {
            self.list_until(">", Self::field).map(ParameterType::Table)
        } else {
            self.type_name().map(ParameterType::Value)
        }
    }
}
