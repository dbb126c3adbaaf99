//! The state of one analysis, and the choice among kinds of statement.

use std::collections::BTreeMap;

use collet_plan::IdGenerator;
use collet_syntax::ast::{self, StatementKind};
use collet_syntax::{MAX_LENGTH, Span};
use collet_types::{Error, Result, TableName};

use crate::error::not_implemented;
use crate::query::{Block, Cte};
use crate::routine::Routines;
use crate::scope::Mention;
use crate::{Catalog, Options, Relation, Statement};

const MAX_REPEATED_BYTES: usize = 4 * MAX_LENGTH;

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
    pub routines: Routines,
    repeated_bytes: usize,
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
            routines: Routines::default(),
            repeated_bytes: 0,
        }
    }

    /// One statement, after any number of temporary functions.
    pub fn script(&mut self, script: &[ast::Statement], sql: &str) -> Result<Statement> {
        let functions: Vec<_> = (script.iter())
            .map_while(|statement| match &statement.kind {
                StatementKind::CreateFunction(create) if create.head.temporary => {
                    Some((create, statement.span))
                }
                _ => None,
            })
            .collect();
        let rest = &script[functions.len()..];
        if rest.len() > 1 {
            return Err(Error::not_implemented("scripts of several statements"));
        }
        for (create, span) in functions {
            self.define_temporary(create, span)?;
        }
        match rest.first() {
            Some(statement) => self.statement(statement, sql),
            None => Err(Error::invalid_query(
                "CREATE TEMPORARY FUNCTION statements must be followed by an actual query.",
            )),
        }
    }

    /// Notes that the text at `span` is resolved once more. Repeats within repeats multiply.
    pub fn count_repeated_text(&mut self, span: Span) -> Result<()> {
        self.repeated_bytes += (span.end - span.start) as usize;
        if self.repeated_bytes > MAX_REPEATED_BYTES {
            return Err(Error::resources_exceeded(format!(
                "Not enough resources for query planning - query is too complex: its functions \
                 and aliases expand to more than {MAX_REPEATED_BYTES} bytes of SQL"
            )));
        }
        Ok(())
    }

    fn statement(&mut self, statement: &ast::Statement, sql: &str) -> Result<Statement> {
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
                Err(not_implemented(statement.span, "persistent functions"))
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
