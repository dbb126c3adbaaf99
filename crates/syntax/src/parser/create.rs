//! `CREATE` statements for tables, views, datasets and functions.

use super::Parser;
use crate::ast::{
    Constraint, CreateFunction, CreateHead, CreateSchema, CreateTable, CreateView, FunctionBody,
    FunctionKind, FunctionParameter, Ident, OptionEntry, ParameterType, StatementKind, ViewColumn,
};
use crate::lexer::Kind;
use crate::{Error, Result, Span};

impl Parser<'_> {
    /// What follows `CREATE`.
    pub(super) fn create(&mut self, start: Span) -> Result<StatementKind> {
        let or_replace = self.eat_phrase(&["OR", "REPLACE"])?;
        let temporary = self.eat("TEMP") || self.eat("TEMPORARY");
        let rest: fn(&mut Self, CreateHead) -> Result<StatementKind> = if self.at_table_function() {
            self.expect_all(&["TABLE", "FUNCTION"])?;
            |parser, head| parser.create_function(head, FunctionKind::Table)
        } else if self.eat_phrase(&["AGGREGATE", "FUNCTION"])? {
            |parser, head| parser.create_function(head, FunctionKind::Aggregate)
        } else if self.eat("FUNCTION") {
            |parser, head| parser.create_function(head, FunctionKind::Scalar)
        } else if self.eat("TABLE") {
            Self::create_table
        } else if self.eat("VIEW") {
            Self::create_view
        } else if !temporary && self.eat("SCHEMA") {
            Self::create_schema
        } else {
            return Err(self.other_object(start, "CREATE "));
        };
        let if_not_exists = self.eat_phrase(&["IF", "NOT", "EXISTS"])?;
        if or_replace && if_not_exists {
            return Err(Error::invalid(
                "CREATE cannot have both OR REPLACE and IF NOT EXISTS",
                start,
            ));
        }
        let name = self.object_name()?;
        rest(self, CreateHead { or_replace, temporary, if_not_exists, name })
    }

    /// `[OPTIONS (name = value, ...)]`
    pub(super) fn options(&mut self) -> Result<Vec<OptionEntry>> {
        if !self.eat_phrase(&["OPTIONS", "("])? {
            return Ok(Vec::new());
        }
        self.definition_list(|parser| {
            let name = parser.word()?;
            parser.expect("=")?;
            Ok(OptionEntry { name, value: parser.expr()? })
        })
    }

    /// Any number of items, perhaps with a comma after the last, and then `)`.
    fn definition_list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(")") {
            items.push(item(self)?);
            if !self.eat(",") && !self.at(")") {
                return Err(self.expected("\")\" or \",\""));
            }
        }
        Ok(items)
    }

    fn create_table(&mut self, head: CreateHead) -> Result<StatementKind> {
        if self.is_any(0, &["LIKE", "COPY", "CLONE"]) {
            let feature = format!("CREATE TABLE {}", self.text().to_ascii_uppercase());
            return Err(Error::not_implemented(feature, self.span()));
        }
        let (mut columns, mut constraints) = (Vec::new(), Vec::new());
        if self.eat("(") {
            self.definition_list(|parser| {
                match parser.table_key()? {
                    Some(key) => constraints.push(key),
                    None => columns.push(parser.column(Some(&mut constraints))?),
                }
                Ok(())
            })?;
        }
        let default_collation = self.default_collation()?;
        let partition_by = self.clause(&["PARTITION", "BY"], Self::expr)?;
        let cluster_by = self.list_clause(&["CLUSTER", "BY"], Self::ident)?;
        self.refuse_connection()?;
        let options = self.options()?;
        let query = self.clause(&["AS"], Self::query)?;
        Ok(StatementKind::CreateTable(Box::new(CreateTable {
            head,
            columns,
            constraints,
            default_collation,
            partition_by,
            cluster_by,
            options,
            query,
        })))
    }

    fn table_key(&mut self) -> Result<Option<Constraint>> {
        if self.eat_all(&["PRIMARY", "KEY"]) {
            let columns = self.list_in_parens(Self::ident)?;
            return self.unenforced(Constraint::PrimaryKey(columns));
        }
        let name =
            if self.is(2, "FOREIGN") { self.clause(&["CONSTRAINT"], Self::ident)? } else { None };
        if name.is_none() && !self.at_all(&["FOREIGN", "KEY"]) {
            return Ok(None);
        }
        self.expect_all(&["FOREIGN", "KEY"])?;
        let columns = self.list_in_parens(Self::ident)?;
        self.references(name, columns)
    }

    pub(super) fn column_key(&mut self, column: &Ident) -> Result<Option<Constraint>> {
        if self.eat_phrase(&["PRIMARY", "KEY"])? {
            return self.unenforced(Constraint::PrimaryKey(vec![column.clone()]));
        }
        if !self.is_any(0, &["CONSTRAINT", "REFERENCES"]) {
            return Ok(None);
        }
        let name = self.clause(&["CONSTRAINT"], Self::ident)?;
        self.references(name, vec![column.clone()])
    }

    fn references(
        &mut self,
        name: Option<Ident>,
        columns: Vec<Ident>,
    ) -> Result<Option<Constraint>> {
        self.expect("REFERENCES")?;
        let table = self.object_name()?;
        let referenced = self.list_in_parens(Self::ident)?;
        self.unenforced(Constraint::ForeignKey { name, columns, table, referenced })
    }

    fn unenforced(&mut self, key: Constraint) -> Result<Option<Constraint>> {
        self.expect_all(&["NOT", "ENFORCED"])?;
        Ok(Some(key))
    }

    fn default_collation(&mut self) -> Result<Option<String>> {
        self.clause(&["DEFAULT", "COLLATE"], Self::string)
    }

    fn refuse_connection(&self) -> Result<()> {
        if self.at("REMOTE") || self.at_all(&["WITH", "CONNECTION"]) {
            return Err(Error::not_implemented("WITH CONNECTION", self.span()));
        }
        Ok(())
    }

    fn create_view(&mut self, head: CreateHead) -> Result<StatementKind> {
        let column = |parser: &mut Self| {
            Ok(ViewColumn { name: parser.ident()?, options: parser.options()? })
        };
        let columns = if self.at("(") { self.list_in_parens(column)? } else { Vec::new() };
        let options = self.options()?;
        self.expect("AS")?;
        let query = self.query()?;
        Ok(StatementKind::CreateView(Box::new(CreateView { head, columns, options, query })))
    }

    fn create_schema(&mut self, head: CreateHead) -> Result<StatementKind> {
        let (default_collation, options) = (self.default_collation()?, self.options()?);
        Ok(StatementKind::CreateSchema(Box::new(CreateSchema { head, default_collation, options })))
    }

    fn create_function(&mut self, head: CreateHead, kind: FunctionKind) -> Result<StatementKind> {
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
        let (body, body_depth) = self.nested(|parser| {
            let body = if parser.kind() == Kind::String {
                FunctionBody::Code(parser.string()?)
            } else if kind == FunctionKind::Table {
                FunctionBody::Query(parser.query()?)
            } else {
                FunctionBody::Expr(parser.in_parens(Self::expr)?)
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
            body_depth,
        })))
    }

    fn parameter_type(&mut self) -> Result<ParameterType> {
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
