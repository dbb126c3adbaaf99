//! A table under a row restriction, as the Storage Read API reads it.

use collet_plan::Query;
use collet_syntax::ast;
use collet_types::Result;

use crate::error::bail;
use crate::expr::Place;
use crate::query::{Block, Rows};
use crate::row_policy::alias;
use crate::scope::{Names, Scope};
use crate::{BaseTable, Environment};

impl Environment<'_> {
    /// The columns, then the pseudo-columns, of the rows that the user may see and that pass.
    pub fn restricted_rows(
        &self,
        table: BaseTable,
        restriction: Option<&ast::Expr>,
    ) -> Result<Query> {
        let mut analyzer = self.analyzer()?;
        let alias = alias(table.rows.name());
        let rows = analyzer.scan(table)?;
        let Some(restriction) = restriction else { return Ok(analyzer.finish(rows)) };
        let names = Names::of_rows(&rows, Some(&alias));
        let scope = Scope::new(&names, None);
        let place = Place::scalar(&scope, "WHERE clause");
        let (condition, _) =
            analyzer.in_block(Block::default(), |this| this.condition(restriction, place));
        let condition = condition?;
        // A stream that is resumed must meet the same rows again.
        if condition.is_volatile() {
            bail!(restriction.span, "A row restriction cannot call a non-deterministic function");
        }
        Ok(analyzer.finish(Rows { plan: rows.plan.filter(vec![condition]), ..rows }))
    }
}
