//! `LOAD DATA`.

use super::Parser;
use crate::ast::{
    CreateHead, CreateTable, ExprKind, FieldDefinition, LoadData, OptionEntry, StatementKind,
};
use crate::{Error, Result};

impl Parser<'_> {
    /// What follows `LOAD DATA`.
    pub(super) fn load_data(&mut self) -> Result<StatementKind> {
        let mut overwrite = self.expect_one_of(&[("INTO", false), ("OVERWRITE", true)])?;
        let temporary = self.eat_all(&["TEMP", "TABLE"]) || self.eat_all(&["TEMPORARY", "TABLE"]);
        let name = self.object_name()?;
        let head = CreateHead { or_replace: false, temporary, if_not_exists: false, name };
        let (columns, constraints) = self.table_elements()?;
        let mut partition = None;
        if self.is_any(0, &["OVERWRITE", "PARTITIONS"]) {
            if overwrite {
                return Err(Error::invalid("PARTITIONS needs LOAD DATA INTO", self.span()));
            }
            overwrite = self.eat("OVERWRITE");
            self.expect("PARTITIONS")?;
            partition = Some(self.in_parens(Self::option_entry)?);
        }
        let (mut layout, options) = (self.layout()?, self.options()?);
        // Only this statement takes a bare `_PARTITIONTIME`, for daily partitions.
        if let Some(ExprKind::Path(path)) = layout.partition_by.as_mut().map(|key| &mut key.kind)
            && path.to_string().eq_ignore_ascii_case("_PARTITIONTIME")
        {
            path.parts[0].name = "_PARTITIONDATE".into();
        }
        self.expect_all(&["FROM", "FILES", "("])?;
        let files: Vec<OptionEntry> = self.definition_list(Self::option_entry)?;
        let partition_columns = self.partition_columns()?;
        self.skip_connection()?;
        let (like, default_collation, query) = (None, None, None);
        let table = CreateTable {
            head,
            like,
            columns,
            constraints,
            default_collation,
            layout,
            options,
            query,
        };
        let load = LoadData { table, overwrite, partition, files, partition_columns };
        Ok(StatementKind::LoadData(Box::new(load)))
    }

    /// `[WITH PARTITION COLUMNS [(name type, ...)]]`
    pub(super) fn partition_columns(&mut self) -> Result<Option<Vec<FieldDefinition>>> {
        if !self.eat_all(&["WITH", "PARTITION"]) {
            return Ok(None);
        }
        self.expect("COLUMNS")?;
        if !self.eat("(") {
            return Ok(Some(Vec::new()));
        }
        self.definition_list(|parser| parser.column(None)).map(Some)
    }
}
