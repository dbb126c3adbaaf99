//! WITH RECURSIVE. Operators keep state, so each round lowers the step anew.

use std::sync::Arc;

use collet_plan::{Column, ColumnId, Plan, SharedId};
use collet_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};

use crate::BatchStream;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{Operator, Run, coalesce, operator, schema_of};
use crate::shared::{Buffer, SharedRows};

/// BigQuery's limit.
const MAX_ROUNDS: usize = 500;

impl Lowering {
    pub(crate) fn recursive(
        &self,
        id: SharedId,
        base: &(Plan, Vec<ColumnId>),
        step: &(Plan, Vec<ColumnId>),
        columns: &[Column],
    ) -> Result<Relation> {
        let base = self.lower_as(&base.0, &base.1, Demand::default())?;
        let lowering = Lowering { meter: self.meter.closed(), ..self.clone() };
        let recursion = Recursion { lowering, id, step: step.clone(), columns: columns.to_vec() };
        Ok(Relation {
            exec: operator(recursion, vec![base], schema_of(columns), 1),
            columns: columns.to_vec(),
        })
    }
}

struct Recursion {
    lowering: Lowering,
    id: SharedId,
    step: (Plan, Vec<ColumnId>),
    columns: Vec<Column>,
}

impl Recursion {
    /// The rows of the round after `previous`, unless it has none.
    async fn round(
        &self,
        run: &Run,
        number: usize,
        previous: Option<Arc<Buffer>>,
    ) -> Result<Option<Arc<Buffer>>> {
        let input = match previous {
            None => run.inputs[0].clone(),
            Some(rows) => {
                let lowering =
                    self.lowering.sharing(self.id, SharedRows::ready(&self.columns, rows));
                lowering.lower_as(&self.step.0, &self.step.1, Demand::default())?
            }
        };
        let rows = Buffer::fill(&input, &run.task).await?;
        if number >= MAX_ROUNDS && !rows.is_empty() {
            return Err(Error::invalid_query(format!(
                "A recursive CTE has reached the maximum number of iterations: {MAX_ROUNDS}"
            )));
        }
        Ok((!rows.is_empty()).then(|| Arc::new(rows)))
    }
}

impl Operator for Recursion {
    fn name(&self) -> &'static str {
        "Recursive"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let schema = run.schema.clone();
        let rounds = stream::try_unfold(
            (self, run, 0, None),
            |(recursion, run, number, previous)| async move {
                let Some(rows) = recursion.round(&run, number, previous).await? else {
                    return Ok::<_, Error>(None);
                };
                Ok(Some((rows.read(0, 1)?, (recursion, run, number + 1, Some(rows)))))
            },
        );
        coalesce(rounds.try_flatten().boxed(), schema)
    }
}
