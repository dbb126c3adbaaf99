//! The state of one analysis, and the choice among kinds of statement.

use std::collections::BTreeMap;

use collet_plan::IdGenerator;
use collet_syntax::ast::{self, StatementKind};
use collet_types::{Result, TableName};

use crate::error::not_implemented;
use crate::query::{Block, Cte};
use crate::scope::Mention;
use crate::{Catalog, Options, Relation, Statement};

pub struct Analyzer<'a> {
    pub catalog: &'a dyn Catalog,
    pub options: &'a Options,
    pub ids: IdGenerator,
    /// What the catalog has answered, so that every mention of a table reads one version.
    pub relations: BTreeMap<TableName, Relation>,
    /// The views whose bodies enclose the text at hand, outermost first.
    pub views: Vec<TableName>,
    pub expanded_views: usize,
    /// The `WITH` names in scope, innermost last.
    pub ctes: Vec<Cte>,
    /// The innermost `SELECT`.
    pub block: Block,
    /// Where columns were named outside aggregates, for errors that are found later.
    pub mentions: Vec<Mention>,
}

impl<'a> Analyzer<'a> {
    pub fn new(catalog: &'a dyn Catalog, options: &'a Options) -> Self {
        Self {
            catalog,
            options,
            ids: IdGenerator::default(),
            relations: BTreeMap::new(),
            views: Vec::new(),
            expanded_views: 0,
            ctes: Vec::new(),
            block: Block::default(),
            mentions: Vec::new(),
        }
    }

    pub fn statement(&mut self, statement: &ast::Statement, sql: &str) -> Result<Statement> {
        match &statement.kind {
            StatementKind::Query(query) => {
                let rows = self.outermost_query(query)?;
                Ok(Statement::Query(self.finish(rows)))
            }
            StatementKind::CreateTable(create) => {
                self.create_table(create).map(Statement::CreateTable)
            }
            StatementKind::CreateView(create) => {
                self.create_view(create, sql).map(Statement::CreateView)
            }
            StatementKind::CreateSchema(create) => {
                self.create_schema(create).map(Statement::CreateSchema)
            }
            StatementKind::CreateFunction(_) => {
                Err(not_implemented(statement.span, "CREATE FUNCTION"))
            }
            StatementKind::Insert(insert) => self.insert(insert).map(Statement::Insert),
            StatementKind::Drop(drop) => self.drop_object(drop),
        }
    }

    pub fn referenced_tables(self) -> Vec<TableName> {
        self.relations
            .into_iter()
            .filter(|(_, relation)| matches!(relation, Relation::Table(_)))
            .map(|(name, _)| name)
            .collect()
    }
}
