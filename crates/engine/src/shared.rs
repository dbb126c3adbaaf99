//! An input that is computed once and read in several places.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use collet_plan::{Column, ColumnId, Plan, SharedId};
use collet_types::{Error, Result};
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion_execution::{SpillFile, TaskContext};
use datafusion_physical_plan::SpillManager;
use datafusion_physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion_physical_plan::spill::get_record_batch_memory_size;
use futures::{StreamExt, TryStreamExt, stream};

use crate::BatchStream;
use crate::error::IntoOurs;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{
    Exec, Operator, Run, batch_of, compacted, gather, open, operator, partition_count, schema_of,
};
use crate::tasks::{Once, in_task};

/// Rows that can be read any number of times. Those that memory cannot hold are on disk.
pub(crate) struct Buffer {
    in_memory: Vec<RecordBatch>,
    on_disk: Option<(SpillManager, Arc<dyn SpillFile>)>,
    _memory: MemoryReservation,
}

impl Buffer {
    pub(crate) async fn fill(input: &Exec, task: &Arc<TaskContext>) -> Result<Buffer> {
        let mut batches = open(&gather(compacted(input.clone())), 0, task);
        let memory =
            MemoryConsumer::new("Buffer").with_can_spill(true).register(task.memory_pool());
        let (mut in_memory, mut on_disk) = (Vec::new(), None);
        while let Some(batch) = batches.try_next().await? {
            if memory.try_grow(get_record_batch_memory_size(&batch)).is_err() {
                let rest = stream::iter([Ok(batch)]).chain(batches).boxed();
                on_disk = spill(rest, input.schema(), task).await?;
                break;
            }
            in_memory.push(batch);
        }
        Ok(Buffer { in_memory, on_disk, _memory: memory })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.in_memory.is_empty() && self.on_disk.is_none()
    }

    /// One of `partitions` shares of the rows.
    pub(crate) fn read(&self, partition: usize, partitions: usize) -> Result<BatchStream> {
        let held: Vec<_> =
            self.in_memory.iter().skip(partition).step_by(partitions).cloned().map(Ok).collect();
        let spilled = self.on_disk.as_ref().filter(|_| partition == 0);
        let spilled = spilled
            .map(|(manager, file)| manager.read_spill_as_stream(file.clone(), None))
            .transpose()
            .ours()?;
        Ok(stream::iter(held).chain(stream::iter(spilled).flatten().map(IntoOurs::ours)).boxed())
    }
}

async fn spill(
    mut batches: BatchStream,
    schema: SchemaRef,
    task: &TaskContext,
) -> Result<Option<(SpillManager, Arc<dyn SpillFile>)>> {
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    let manager = SpillManager::new(task.runtime_env(), metrics, schema);
    let mut file = manager.create_in_progress_file("a shared input").ours()?;
    while let Some(batch) = batches.try_next().await? {
        file.append_batch(&batch).ours()?;
    }
    Ok(file.finish().ours()?.map(|file| (manager, file)))
}

#[derive(Clone)]
pub(crate) struct SharedRows {
    columns: Arc<[ColumnId]>,
    partitions: usize,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Ready(Arc<Buffer>),
    Pending(Exec, Arc<Once<Arc<Buffer>>>),
}

impl SharedRows {
    pub(crate) fn ready(columns: &[Column], buffer: Arc<Buffer>) -> Self {
        Self {
            columns: columns.iter().map(|column| column.id).collect(),
            partitions: 1,
            source: Source::Ready(buffer),
        }
    }

    async fn buffer(&self, task: &Arc<TaskContext>) -> Result<Arc<Buffer>> {
        match &self.source {
            Source::Ready(buffer) => Ok(buffer.clone()),
            Source::Pending(input, filling) => {
                let (input, task) = (input.clone(), task.clone());
                let fill = async move { Buffer::fill(&input, &task).await.map(Arc::new) };
                // In a task of its own, or each reader would poll it, and so every input it reads.
                filling.get(in_task(fill)).await
            }
        }
    }
}

impl Lowering {
    pub(crate) fn with(
        &self,
        id: SharedId,
        definition: &Plan,
        body: &Plan,
        demand: &Demand,
    ) -> Result<Relation> {
        let columns: Arc<[ColumnId]> =
            definition.borrowed_columns().iter().map(|column| column.id).collect();
        let input = self.lower_as(definition, &columns, Demand::default())?;
        let rows = SharedRows {
            columns,
            partitions: partition_count(&input),
            source: Source::Pending(input, Arc::default()),
        };
        self.sharing(id, rows).lower(body, demand)
    }

    pub(crate) fn sharing(&self, id: SharedId, rows: SharedRows) -> Lowering {
        let mut inner = self.clone();
        inner.shared.insert(id, rows);
        inner
    }

    pub(crate) fn shared(&self, id: SharedId, columns: &[(Column, ColumnId)]) -> Result<Relation> {
        let out_of_scope = || Error::internal("a shared input is not in scope");
        let rows = self.shared.get(&id).ok_or_else(out_of_scope)?.clone();
        let position =
            |(_, source): &(Column, ColumnId)| rows.columns.iter().position(|id| id == source);
        let positions =
            columns.iter().map(position).collect::<Option<_>>().ok_or_else(out_of_scope)?;
        let columns: Vec<Column> = columns.iter().map(|(column, _)| column.clone()).collect();
        let partitions = rows.partitions;
        Ok(Relation {
            exec: operator(Reader { rows, positions }, Vec::new(), schema_of(&columns), partitions),
            columns,
        })
    }
}

struct Reader {
    rows: SharedRows,
    positions: Vec<usize>,
}

impl Operator for Reader {
    fn name(&self) -> &'static str {
        "Shared"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let batches = async move {
            let batches =
                self.rows.buffer(&run.task).await?.read(run.partition, self.rows.partitions)?;
            Ok::<_, Error>(batches.map(move |batch| {
                let batch = batch?;
                let columns = self.positions.iter().map(|position| batch.column(*position).clone());
                batch_of(&run.schema, columns.collect(), batch.num_rows())
            }))
        };
        stream::once(batches).try_flatten().boxed()
    }
}
