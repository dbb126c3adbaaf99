//! `CREATE`, `ALTER` and `DROP` of datasets, tables, views and row access policies.

use super::{DefaultValue, Expr, FieldDefinition, Ident, OptionEntry, Path, Query};
use crate::Span;

/// `CREATE [OR REPLACE] [TEMP] ... [IF NOT EXISTS] name`; never with both of the first and last.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateHead {
    pub or_replace: bool,
    pub temporary: bool,
    pub if_not_exists: bool,
    pub name: Path,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub head: CreateHead,
    pub like: Option<Path>,
    pub columns: Vec<FieldDefinition>,
    /// Those written on a column are here too.
    pub constraints: Vec<Constraint>,
    pub default_collation: Option<String>,
    pub layout: Layout,
    pub options: Vec<OptionEntry>,
    pub query: Option<Query>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateExternalTable {
    pub head: CreateHead,
    pub columns: Vec<FieldDefinition>,
    /// `WITH PARTITION COLUMNS`, which need not list any.
    pub partition_columns: Option<Vec<FieldDefinition>>,
    pub options: Vec<OptionEntry>,
}

/// A key, which is always `NOT ENFORCED`.
#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    PrimaryKey(Vec<Ident>),
    ForeignKey { name: Option<Ident>, columns: Vec<Ident>, table: Path, referenced: Vec<Ident> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub head: CreateHead,
    pub columns: Vec<ViewColumn>,
    pub options: Vec<OptionEntry>,
    /// Its span is the text to store.
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ViewColumn {
    pub name: Ident,
    pub options: Vec<OptionEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateSchema {
    pub head: CreateHead,
    pub default_collation: Option<String>,
    pub options: Vec<OptionEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DropObject {
    pub kind: ObjectKind,
    pub if_exists: bool,
    pub name: Path,
    /// Only for a schema.
    pub cascade: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    Snapshot,
    ExternalTable,
    View,
    MaterializedView,
    Schema,
    Function,
    TableFunction,
    Procedure,
}

/// `[PARTITION BY ...] [CLUSTER BY ...]`
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub partition_by: Option<Expr>,
    pub cluster_by: Vec<Ident>,
}

/// A new table with the definition and the rows of another.
#[derive(Clone, Debug, PartialEq)]
pub struct CloneTable {
    pub head: CreateHead,
    pub kind: CloneKind,
    pub source: Path,
    pub system_time: Option<Expr>,
    pub layout: Layout,
    pub options: Vec<OptionEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloneKind {
    Copy,
    Clone,
    Snapshot,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateMaterializedView {
    pub head: CreateHead,
    pub layout: Layout,
    pub options: Vec<OptionEntry>,
    /// Its span is the text to store.
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UndropSchema {
    pub if_not_exists: bool,
    pub name: Path,
    pub options: Vec<OptionEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateRowPolicy {
    pub head: CreateHead,
    pub table: Path,
    pub grantees: Vec<Expr>,
    pub filter: Expr,
    /// The text to store.
    pub filter_span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DropRowPolicy {
    pub if_exists: bool,
    /// `None` for all of them.
    pub name: Option<Ident>,
    pub table: Path,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alter {
    pub kind: ObjectKind,
    pub if_exists: bool,
    pub name: Path,
    /// Each sees what the ones before it have done.
    pub actions: Vec<(AlterAction, Span)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlterAction {
    SetOptions(Vec<OptionEntry>),
    SetDefaultCollation(String),
    RenameTo(Path),
    AddColumn { if_not_exists: bool, column: FieldDefinition, keys: Vec<Constraint> },
    Column { if_exists: bool, name: Ident, action: ColumnAction },
    AddKey { if_not_exists: bool, key: Constraint },
    DropPrimaryKey { if_exists: bool },
    DropConstraint { if_exists: bool, name: Ident },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnAction {
    Drop,
    RenameTo(Ident),
    SetOptions(Vec<OptionEntry>),
    DropNotNull,
    SetType(FieldDefinition),
    SetDefault(DefaultValue),
    DropDefault,
}
