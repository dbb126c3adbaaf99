//! The actions of `ALTER` on the columns and keys of a table or a view.

use std::sync::Arc;

use collet_definitions::{ColumnDefaults, TableDefinition, field_position, is_same_column};
use collet_syntax::Span;
use collet_syntax::ast::{self, AlterAction, ColumnAction};
use collet_types::{Collation, Field, Mode, Result, TableName};

use super::default::added_with_default;
use super::widen::widened;
use crate::Environment;
use crate::analyzer::Analyzer;
use crate::error::{at, bail};
use crate::type_name::collation;

impl Environment<'_> {
    /// Fields keep their ids. Options of the table and a new name are for the caller to apply.
    pub fn alter_table(
        &self,
        name: &TableName,
        table: &mut TableDefinition,
        action: &AlterAction,
        span: Span,
    ) -> Result<()> {
        self.analyzer()?.alter_table(name, table, action, span)
    }
}

impl Analyzer<'_> {
    fn alter_table(
        &mut self,
        table_name: &TableName,
        table: &mut TableDefinition,
        action: &AlterAction,
        span: Span,
    ) -> Result<()> {
        let properties = &mut table.properties;
        match action {
            AlterAction::SetOptions(_) | AlterAction::RenameTo(_) => {}
            AlterAction::SetDefaultCollation(name) => {
                properties.default_collation = collation(name, span)?;
            }
            AlterAction::AddColumn { if_not_exists, column, keys } => {
                if self.add_column(table, column, *if_not_exists, span)? {
                    keys.iter().try_for_each(|key| self.declare_key(table, key, span))?;
                }
            }
            AlterAction::Column { if_exists, name, action } => {
                match field_position(&table.schema.fields, &name.name) {
                    Some(position) => self.alter_column(table, position, action, span)?,
                    None if *if_exists => {}
                    None => bail!(name.span, "Column not found: {name}"),
                }
            }
            AlterAction::AddKey {
                if_not_exists: true,
                key: ast::Constraint::ForeignKey { name: Some(name), .. },
            } if properties.foreign_key(&name.name).is_some() => {}
            AlterAction::AddKey { key, .. } => self.declare_key(table, key, span)?,
            AlterAction::DropPrimaryKey { if_exists } => {
                if std::mem::take(&mut properties.primary_key).is_empty() && !if_exists {
                    bail!(span, "Table {table_name} does not have a primary key");
                }
            }
            AlterAction::DropConstraint { if_exists, name } => {
                // INFORMATION_SCHEMA puts the table's name before a constraint's.
                let bare = name.name.strip_prefix(&format!("{}.", table_name.table));
                match properties.foreign_key(bare.unwrap_or(&name.name)) {
                    Some(position) => drop(properties.foreign_keys.remove(position)),
                    None if *if_exists => {}
                    None => bail!(name.span, "Constraint {name} does not exist in {table_name}"),
                }
            }
        }
        Ok(())
    }

    /// Whether it was added.
    fn add_column(
        &mut self,
        table: &mut TableDefinition,
        column: &ast::FieldDefinition,
        if_not_exists: bool,
        span: Span,
    ) -> Result<bool> {
        let mut field = self.column_definition(column, table.properties.default_collation)?;
        match field_position(&table.schema.fields, &field.name) {
            Some(_) if if_not_exists => return Ok(false),
            Some(_) => bail!(span, "Column already exists: {}", field.name),
            None if field.mode == Mode::Required => bail!(
                span,
                "Cannot add required fields to an existing schema. (field: {})",
                field.name
            ),
            None if field.default.is_some() => return Err(at(added_with_default(&field), span)),
            None => {}
        }
        ColumnDefaults { collation: Collation::Binary, ..table.properties.column_defaults() }
            .apply(std::slice::from_mut(&mut field), &[]);
        Arc::make_mut(&mut table.schema).fields.push(field);
        Ok(true)
    }

    fn alter_column(
        &mut self,
        table: &mut TableDefinition,
        position: usize,
        action: &ColumnAction,
        span: Span,
    ) -> Result<()> {
        let name = table.schema.fields[position].name.clone();
        refuse_if_used(table, &name, action, span)?;
        let is_view = table.view().is_some();
        let fields = &mut Arc::make_mut(&mut table.schema).fields;
        match action {
            ColumnAction::Drop => drop(fields.remove(position)),
            ColumnAction::RenameTo(new) => {
                if field_position(fields, &new.name).is_some_and(|other| other != position) {
                    bail!(new.span, "Column already exists: {new}");
                }
                fields[position].name.clone_from(&new.name);
            }
            ColumnAction::SetOptions(options) if is_view => {
                self.apply_view_column_options(&mut fields[position], options, span)?;
            }
            ColumnAction::SetOptions(options) => {
                self.apply_column_options(&mut fields[position], options, span)?;
            }
            ColumnAction::DropNotNull if fields[position].mode != Mode::Required => {
                bail!(span, "Column {name} does not have a NOT NULL constraint")
            }
            ColumnAction::DropNotNull => fields[position].mode = Mode::Nullable,
            ColumnAction::SetType(column) => self.set_type(&mut fields[position], column, span)?,
            ColumnAction::SetDefault(value) => self.set_default(&mut fields[position], value)?,
            ColumnAction::DropDefault => {
                if fields[position].default.take().is_none() {
                    bail!(span, "Column {name} does not have a default value");
                }
            }
        }
        Ok(())
    }

    fn set_type(
        &mut self,
        old: &mut Field,
        column: &ast::FieldDefinition,
        span: Span,
    ) -> Result<()> {
        let new = self.column_definition(column, Collation::Binary)?;
        let Some(wider) = widened(old, &new) else {
            let [from, to] = [&*old, &new].map(|field| {
                let parameters = field.parameters.map(|limits| limits.to_string());
                format!("{}{}", field.ty(), parameters.unwrap_or_default())
            });
            bail!(
                span,
                "ALTER TABLE ALTER COLUMN SET DATA TYPE requires that the existing column type \
                 ({from}) is assignable to the new type ({to})"
            );
        };
        *old = wider;
        Ok(())
    }
}

/// What else in the table depends on a column decides what can be done to it.
fn refuse_if_used(
    TableDefinition { properties, .. }: &TableDefinition,
    name: &str,
    action: &ColumnAction,
    span: Span,
) -> Result<()> {
    let is_primary = properties.primary_key.iter().any(|key| is_same_column(key, name));
    let verb = match action {
        ColumnAction::Drop => "drop",
        ColumnAction::RenameTo(_) => "rename",
        ColumnAction::SetType(_) => "change the type of",
        ColumnAction::SetDefault(_) if is_primary => {
            bail!(span, "Cannot set a default value on column {name}: it is in the primary key")
        }
        _ => return Ok(()),
    };
    let reasons = [
        (properties.is_partitioned_by(name), "the table is partitioned by it"),
        (properties.is_clustered_by(name), "the table is clustered by it"),
        (properties.is_in_key(name), "it is part of a primary or foreign key"),
    ];
    match reasons.iter().find(|(holds, _)| *holds) {
        Some((_, reason)) => bail!(span, "Cannot {verb} column {name}: {reason}"),
        None => Ok(()),
    }
}
