//! Statements that change rows.

use super::Parser;
use crate::ast::{Dml, Expr, ExprKind, Insert, InsertSource, ValuesRow};
use crate::{Error, Result};

impl Parser<'_> {
    pub(super) fn dml(&mut self) -> Result<Dml> {
        if self.eat("INSERT") {
            return self.insert();
        }
        let statement = format!("The {} statement", self.text().to_ascii_uppercase());
        Err(Error::not_implemented(statement, self.span()))
    }

    fn insert(&mut self) -> Result<Dml> {
        self.eat("INTO");
        let table = self.object_name()?;
        let has_columns = self.at("(") && !self.at_query_in_parens();
        let columns = if has_columns { self.list_in_parens(Self::ident)? } else { Vec::new() };
        let source = if self.eat("VALUES") {
            InsertSource::Values(self.list(|parser| {
                let start = parser.span();
                let values = parser.list_in_parens(Self::value_or_default)?;
                Ok(ValuesRow { values, span: parser.since(start) })
            })?)
        } else {
            InsertSource::Query(Box::new(self.query()?))
        };
        Ok(Dml::Insert(Insert { table, columns, source }))
    }

    fn value_or_default(&mut self) -> Result<Expr> {
        let span = self.span();
        if self.eat("DEFAULT") { Ok(Expr { kind: ExprKind::Default, span }) } else { self.expr() }
    }
}
