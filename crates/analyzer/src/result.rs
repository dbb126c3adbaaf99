//! The columns of a statement's result, and their names.

use std::collections::{HashMap, HashSet};

use collet_plan::{OutputColumn, Query};
use collet_syntax::ast;
use collet_types::{Field, Result, TableSchema};

use crate::analyzer::Analyzer;
use crate::query::Rows;
use crate::scope::Names;

impl Analyzer<'_> {
    /// A query whose rows leave SQL, where a value table of structs gives a column for each field.
    pub fn outermost_query(&mut self, query: &ast::Query) -> Result<Rows> {
        let mut rows = self.query(query, None)?;
        crate::depth::check(&rows.plan)?;
        if !rows.is_value_table {
            return Ok(rows);
        }
        rows.outputs[0].name = None;
        let fields = Names::of_rows(&rows, None).columns;
        Ok(self.project(rows.plan, fields.into_iter().map(|field| (field.name, field.expr))))
    }

    pub fn finish(&mut self, rows: Rows) -> Query {
        let output = rows
            .outputs
            .into_iter()
            .map(|output| OutputColumn { name: output.name, column: output.column })
            .collect();
        Query { plan: rows.plan, output, ids: std::mem::take(&mut self.ids) }
    }
}

/// Names anonymous columns `f0_`, `f1_` and so on, and repeats of `a` `a_1`, `a_2` and so on.
pub fn result_schema(query: &Query) -> TableSchema {
    let written = query.output.iter().filter_map(|output| output.name.as_deref());
    let mut taken: HashSet<String> = written.map(str::to_lowercase).collect();
    let mut repeats: HashMap<String, usize> = HashMap::new();
    let mut anonymous = 0;
    let mut first_free = |counter: &mut usize, spell: &dyn Fn(usize) -> String| loop {
        let name = spell(*counter);
        *counter += 1;
        if taken.insert(name.to_lowercase()) {
            return name;
        }
    };
    let fields = query.output.iter().map(|output| {
        let name = match &output.name {
            None => first_free(&mut anonymous, &|number| format!("f{number}_")),
            Some(name) => match repeats.entry(name.to_lowercase()).or_default() {
                counter @ 0 => {
                    *counter = 1;
                    name.clone()
                }
                counter => first_free(counter, &|number| format!("{name}_{number}")),
            },
        };
        Field::new(name, &output.column.ty)
    });
    TableSchema::new(fields.collect())
}
