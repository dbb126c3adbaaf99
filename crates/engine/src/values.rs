//! Rows that the query itself spells out.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use collet_eval::evaluate_constant;
use collet_functions::Context;
use collet_plan::{Column, Expr};
use collet_types::{Result, Type, values_to_array};
use futures::{StreamExt, stream};

use crate::BatchStream;
use crate::lower::{Lowering, Relation};
use crate::operator::{BATCH_ROWS, Operator, Run, batch_of, operator, schema_of};

impl Lowering {
    pub(crate) fn values(&self, columns: &[Column], rows: &[Vec<Expr>]) -> Relation {
        let types = columns.iter().map(|column| column.ty.clone()).collect();
        let values = Values { types, rows: rows.to_vec(), context: self.context.clone() };
        Relation {
            exec: operator(values, Vec::new(), schema_of(columns), 1),
            columns: columns.to_vec(),
        }
    }
}

struct Values {
    types: Vec<Type>,
    rows: Vec<Vec<Expr>>,
    context: Arc<Context>,
}

impl Values {
    fn batch(&self, start: usize, schema: &SchemaRef) -> Result<RecordBatch> {
        let rows = &self.rows[start..self.rows.len().min(start + BATCH_ROWS)];
        let column = |(index, ty): (usize, &Type)| {
            let values = rows.iter().map(|row| evaluate_constant(&row[index], &self.context));
            Ok(values_to_array(&values.collect::<Result<Vec<_>>>()?, ty))
        };
        batch_of(
            schema,
            self.types.iter().enumerate().map(column).collect::<Result<_>>()?,
            rows.len(),
        )
    }
}

impl Operator for Values {
    fn name(&self) -> &'static str {
        "Values"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        stream::iter((0..self.rows.len()).step_by(BATCH_ROWS))
            .map(move |start| self.batch(start, &run.schema))
            .boxed()
    }
}
