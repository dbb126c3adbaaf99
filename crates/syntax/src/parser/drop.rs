//! `DROP` and `UNDROP`.

use super::Parser;
use crate::ast::{DropObject, DropRowPolicy, ObjectKind, StatementKind, UndropSchema};
use crate::{Result, Span};

impl Parser<'_> {
    /// What follows `DROP`.
    pub(super) fn drop_object(&mut self, start: Span) -> Result<StatementKind> {
        if self.is_any(0, &["ROW", "ALL"]) {
            return self.drop_row_policy();
        }
        let kind = self.object_kind()?.ok_or_else(|| self.other_object(start, "DROP "))?;
        let if_exists = self.if_exists()?;
        let name = self.object_name()?;
        let cascade = kind == ObjectKind::Schema
            && self.eat_one_of(&[("CASCADE", true), ("RESTRICT", false)]) == Some(true);
        Ok(StatementKind::Drop(Box::new(DropObject { kind, if_exists, name, cascade })))
    }

    fn drop_row_policy(&mut self) -> Result<StatementKind> {
        let (if_exists, name) = if self.eat_phrase(&["ALL", "ROW", "ACCESS", "POLICIES"])? {
            (true, None)
        } else {
            self.expect_all(&["ROW", "ACCESS", "POLICY"])?;
            (self.if_exists()?, Some(self.ident()?))
        };
        self.expect("ON")?;
        let table = self.object_name()?;
        Ok(StatementKind::DropRowPolicy(Box::new(DropRowPolicy { if_exists, name, table })))
    }

    /// What follows `UNDROP SCHEMA`.
    pub(super) fn undrop_schema(&mut self) -> Result<StatementKind> {
        let (if_not_exists, name) = (self.if_not_exists()?, self.object_name()?);
        let undrop = UndropSchema { if_not_exists, name, options: self.options()? };
        Ok(StatementKind::UndropSchema(Box::new(undrop)))
    }

    pub(super) fn object_kind(&mut self) -> Result<Option<ObjectKind>> {
        Ok(if self.at_table_function() {
            self.expect_all(&["TABLE", "FUNCTION"])?;
            Some(ObjectKind::TableFunction)
        } else if self.eat_phrase(&["SNAPSHOT", "TABLE"])? {
            Some(ObjectKind::Snapshot)
        } else if self.eat_all(&["EXTERNAL", "TABLE"]) {
            Some(ObjectKind::ExternalTable)
        } else if self.eat_phrase(&["MATERIALIZED", "VIEW"])? {
            Some(ObjectKind::MaterializedView)
        } else {
            self.eat_one_of(&[
                ("TABLE", ObjectKind::Table),
                ("VIEW", ObjectKind::View),
                ("SCHEMA", ObjectKind::Schema),
                ("FUNCTION", ObjectKind::Function),
                ("PROCEDURE", ObjectKind::Procedure),
            ])
        })
    }

    pub(super) fn if_exists(&mut self) -> Result<bool> {
        self.eat_phrase(&["IF", "EXISTS"])
    }

    pub(super) fn if_not_exists(&mut self) -> Result<bool> {
        self.eat_phrase(&["IF", "NOT", "EXISTS"])
    }

    /// `TABLE FUNCTION`, as against a table or dataset that is named `function`.
    pub(super) fn at_table_function(&self) -> bool {
        self.at_all(&["TABLE", "FUNCTION"]) && (self.is_ident(2) || self.is(2, "IF"))
    }
}
