//! The defaults of columns, for rows that reach a table without a statement.

use collet_plan::Expr;
use collet_syntax::Span;
use collet_types::{Error, Field, Result};

use crate::Environment;

impl Environment<'_> {
    /// It names no column, and may give each row another value.
    pub fn default_value(&self, field: &Field) -> Result<Expr> {
        let value = self.analyzer()?.default_of(field, Span::default());
        value.map_err(|error| Error::invalid(error.message))
    }
}
