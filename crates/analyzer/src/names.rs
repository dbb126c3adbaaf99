//! The full names of the tables and datasets that paths stand for.

use collet_syntax::ast::{self, Ident};
use collet_types::{DatasetName, Error, Result, TableName};

use crate::analyzer::Analyzer;
use crate::error::{bail, not_implemented};

impl Analyzer<'_> {
    /// The name of what a `CREATE` makes.
    pub fn new_table_name(&self, head: &ast::CreateHead) -> Result<TableName> {
        if head.temporary {
            return Err(not_implemented(head.name.span, "temporary tables"));
        }
        self.table_name(&head.name)
    }

    /// The default dataset does not reach into the body of a view.
    pub fn table_name(&self, path: &ast::Path) -> Result<TableName> {
        match (path.parts.as_slice(), &self.options.default_dataset) {
            ([table], Some(default)) if self.views.is_empty() => Ok(default.table(&table.name)),
            ([dataset @ .., table], _) if !dataset.is_empty() => {
                Ok(self.dataset_name(dataset, path)?.table(&table.name))
            }
            _ => Err(Error::invalid(format!(
                "Table \"{path}\" must be qualified with a dataset (e.g. dataset.table)."
            ))),
        }
    }

    pub fn default_project(&self) -> &str {
        self.views.last().map_or(&self.options.project, |view| &view.project)
    }

    /// `parts` are those of `path` that name a dataset.
    pub fn dataset_name(&self, parts: &[Ident], path: &ast::Path) -> Result<DatasetName> {
        match parts {
            [dataset] => Ok(DatasetName::new(self.default_project(), &dataset.name)),
            [project, dataset] => Ok(DatasetName::new(&project.name, &dataset.name)),
            _ => bail!(path.span, "Invalid name: `{path}` has too many parts"),
        }
    }
}
