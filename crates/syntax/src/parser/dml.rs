//! Statements that change rows.

use super::Parser;
use crate::ast::{
    Dml, DmlKind, Expr, ExprKind, FromKind, Ident, InsertSource, Merge, MergeAction, MergeClause,
    MergeRows, UpdateItem, ValuesRow,
};
use crate::lexer::Kind;
use crate::{Error, Result, Span};

impl Parser<'_> {
    pub(super) fn dml(&mut self) -> Result<Dml> {
        let verb = self.text().to_ascii_uppercase();
        let start = self.advance();
        match verb.as_str() {
            "INSERT" | "MERGE" => self.eat("INTO"),
            "DELETE" => self.eat("FROM"),
            "TRUNCATE" => self.is_ident(1) && self.eat("TABLE"),
            _ => false,
        };
        let table = self.object_name()?;
        let has_alias = !matches!(verb.as_str(), "INSERT" | "TRUNCATE");
        let alias = if has_alias { self.alias()? } else { None };
        let kind = match verb.as_str() {
            "INSERT" => self.insert()?,
            "UPDATE" => DmlKind::Update {
                assignments: self.update_items()?,
                from: self.clause(&["FROM"], Self::joined_tables)?,
                condition: self.required_where(&verb, start)?,
            },
            "DELETE" => DmlKind::Delete { condition: self.required_where(&verb, start)? },
            "MERGE" => DmlKind::Merge(self.merge()?),
            _ => DmlKind::Truncate,
        };
        Ok(Dml { table, alias, kind })
    }

    fn insert(&mut self) -> Result<DmlKind> {
        let columns = self.insert_columns()?;
        let source = if self.eat("VALUES") {
            InsertSource::Values(self.list(Self::values_row)?)
        } else {
            InsertSource::Query(Box::new(self.query()?))
        };
        Ok(DmlKind::Insert { columns, source })
    }

    fn insert_columns(&mut self) -> Result<Vec<Ident>> {
        let has_columns = self.at("(") && !self.at_query_in_parens();
        if has_columns { self.list_in_parens(Self::ident) } else { Ok(Vec::new()) }
    }

    fn values_row(&mut self) -> Result<ValuesRow> {
        let (values, span) = self.spanned(|this| this.list_in_parens(Self::value_or_default))?;
        Ok(ValuesRow { values, span })
    }

    fn value_or_default(&mut self) -> Result<Expr> {
        let span = self.span();
        if self.eat("DEFAULT") { Ok(Expr { kind: ExprKind::Default, span }) } else { self.expr() }
    }

    /// `SET item, ...`
    fn update_items(&mut self) -> Result<Vec<UpdateItem>> {
        self.expect("SET")?;
        self.list(|parser| {
            let target = parser.nested(Self::path)?;
            if parser.at("[") {
                let message = "UPDATE ... SET does not support array modification with []";
                return Err(Error::invalid(message, target.span));
            }
            parser.expect("=")?;
            Ok(UpdateItem { target, value: parser.value_or_default()? })
        })
    }

    fn required_where(&mut self, verb: &str, statement: Span) -> Result<Expr> {
        if self.kind() == Kind::End || self.at(";") {
            return Err(Error::invalid(format!("{verb} must have a WHERE clause"), statement));
        }
        self.expect("WHERE")?;
        self.expr()
    }

    fn merge(&mut self) -> Result<Merge> {
        self.expect("USING")?;
        let source = self.joined_tables()?;
        if let FromKind::Join { join, .. } = &source.kind {
            return Err(Error::syntax(
                "The source of MERGE must be a table or a subquery",
                join.span,
            ));
        }
        self.expect("ON")?;
        let condition = self.expr()?;
        let mut clauses = Vec::new();
        while clauses.is_empty() || self.at("WHEN") {
            clauses.push(self.merge_clause()?);
        }
        Ok(Merge { source, condition, clauses })
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        let start = self.span();
        self.expect("WHEN")?;
        let is_unmatched = self.eat("NOT");
        self.expect("MATCHED")?;
        let rows = if !is_unmatched {
            MergeRows::Matched
        } else if self.eat("BY") {
            self.expect_one_of(&[
                ("TARGET", MergeRows::SourceOnly),
                ("SOURCE", MergeRows::TargetOnly),
            ])?
        } else {
            MergeRows::SourceOnly
        };
        let condition = self.clause(&["AND"], Self::expr)?;
        self.expect("THEN")?;
        let action = if rows == MergeRows::SourceOnly {
            self.expect("INSERT")?;
            let columns = self.insert_columns()?;
            let has_values = self.expect_one_of(&[("ROW", false), ("VALUES", true)])?;
            let values = has_values.then(|| self.values_row()).transpose()?;
            MergeAction::Insert { columns, values }
        } else if self.expect_one_of(&[("DELETE", false), ("UPDATE", true)])? {
            MergeAction::Update(self.update_items()?)
        } else {
            MergeAction::Delete
        };
        Ok(MergeClause { rows, condition, action, span: self.since(start) })
    }
}
