//! Scripts and the choice of statement; `INSERT` and `DROP`.

use super::Parser;
use crate::ast::{
    DropObject, Expr, ExprKind, Insert, InsertSource, ObjectKind, Statement, StatementKind,
    ValuesRow,
};
use crate::lexer::Kind;
use crate::{Error, Result, Span};

/// How the statements that BigQuery has, and this parser does not, begin.
#[rustfmt::skip]
const OTHER_STATEMENTS: &[&str] = &[
    "ALTER", "ASSERT", "BEGIN", "BREAK", "CALL", "CASE", "COMMIT", "CONTINUE", "DECLARE", "DELETE",
    "EXECUTE IMMEDIATE", "EXPORT", "FOR", "GRANT", "GRAPH", "IF", "ITERATE", "LEAVE", "LOAD DATA",
    "LOOP", "MERGE", "RAISE", "REPEAT", "RETURN", "REVOKE", "ROLLBACK", "SET", "TRUNCATE TABLE",
    "UNDROP SCHEMA", "UPDATE", "WHILE",
];

/// The other things that BigQuery can create and drop.
#[rustfmt::skip]
const OTHER_OBJECTS: &[&str] = &[
    "ALL ROW ACCESS POLICIES", "ASSIGNMENT", "CAPACITY", "CONNECTION", "DATA_POLICY",
    "EXTERNAL SCHEMA", "EXTERNAL TABLE", "MATERIALIZED VIEW", "MODEL", "PROCEDURE", "PROPERTY GRAPH",
    "RESERVATION", "ROW ACCESS POLICY", "SEARCH INDEX", "SNAPSHOT TABLE", "VECTOR INDEX",
];

impl Parser<'_> {
    pub(super) fn script(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while statements.is_empty() || (self.eat(";") && self.kind() != Kind::End) {
            let start = self.span();
            let kind = self.statement()?;
            statements.push(Statement { kind, span: self.since(start) });
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<StatementKind> {
        let start = self.span();
        if self.is_any(0, &["SELECT", "WITH", "FROM", "("]) {
            Ok(StatementKind::Query(Box::new(self.query()?)))
        } else if self.eat("CREATE") {
            self.create(start)
        } else if self.eat("INSERT") {
            self.insert()
        } else if self.eat("DROP") {
            self.drop_object(start)
        } else if self.is_ident(0) && self.is(1, ":") {
            Err(Error::not_implemented("A labeled block or loop", start))
        } else {
            Err(self.other_statement(start, "", OTHER_STATEMENTS))
        }
    }

    /// The error for a `CREATE` or `DROP` of something that the parser does not know.
    pub(super) fn other_object(&self, start: Span, verb: &str) -> Error {
        self.other_statement(start, verb, OTHER_OBJECTS)
    }

    fn other_statement(&self, start: Span, verb: &str, phrases: &[&str]) -> Error {
        match phrases.iter().find(|phrase| self.at_all(&Vec::from_iter(phrase.split(' ')))) {
            Some(phrase) => Error::not_implemented(format!("The {verb}{phrase} statement"), start),
            None => self.unexpected(),
        }
    }

    fn insert(&mut self) -> Result<StatementKind> {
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
        Ok(StatementKind::Insert(Box::new(Insert { table, columns, source })))
    }

    fn value_or_default(&mut self) -> Result<Expr> {
        let span = self.span();
        if self.eat("DEFAULT") { Ok(Expr { kind: ExprKind::Default, span }) } else { self.expr() }
    }

    fn drop_object(&mut self, start: Span) -> Result<StatementKind> {
        let kind = if self.at_table_function() {
            self.expect_all(&["TABLE", "FUNCTION"])?;
            ObjectKind::TableFunction
        } else {
            self.eat_one_of(&[
                ("TABLE", ObjectKind::Table),
                ("VIEW", ObjectKind::View),
                ("SCHEMA", ObjectKind::Schema),
                ("FUNCTION", ObjectKind::Function),
            ])
            .ok_or_else(|| self.other_object(start, "DROP "))?
        };
        let if_exists = self.eat_phrase(&["IF", "EXISTS"])?;
        let name = self.object_name()?;
        let cascade = kind == ObjectKind::Schema
            && self.eat_one_of(&[("CASCADE", true), ("RESTRICT", false)]) == Some(true);
        Ok(StatementKind::Drop(Box::new(DropObject { kind, if_exists, name, cascade })))
    }

    /// `TABLE FUNCTION`, as against a table or dataset that is named `function`.
    pub(super) fn at_table_function(&self) -> bool {
        self.at_all(&["TABLE", "FUNCTION"]) && (self.is_ident(2) || self.is(2, "IF"))
    }
}
