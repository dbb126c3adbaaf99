//! The window operator: it cuts arranged batches into runs of whole partitions.
//!
//! All the partitions that end within a batch are evaluated together, so a million small ones cost
//! no more calls than a few large ones. A long partition is evaluated in pieces if its calls allow.
//! Otherwise it is held in memory, and charged to the pool.

use std::sync::Arc;

use arrow::array::{RecordBatch, make_comparator};
use arrow::compute::SortOptions;
use collet_eval::{LongPartition, Windowing};
use collet_packed::unpack_all;
use collet_types::Result;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::stream::{self, Fuse};
use futures::{StreamExt, TryStreamExt};

use crate::BatchStream;
use crate::error::IntoOurs;
use crate::held::Held;
use crate::operator::{BATCH_ROWS, Operator, Run, batch_of, bytes_of, join_columns, split};
use crate::pace::take_turns;
use crate::spill::Scratch;

/// A partition is long once it passes either.
const LONG_ROWS: usize = 2 * BATCH_ROWS;
const LONG_BYTES: usize = 4 << 20;

pub(super) struct Evaluation {
    pub windowing: Arc<Windowing>,
    pub scratch: Scratch,
}

impl Operator for Evaluation {
    fn name(&self) -> &'static str {
        "Window"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let register = || MemoryConsumer::new("Window").register(run.task.memory_pool());
        let cutter = Cutter {
            evaluation: self,
            input: run.input().fuse(),
            put_back: None,
            open: Vec::new(),
            open_rows: 0,
            long: None,
            open_memory: register(),
            result_memory: register(),
            run,
        };
        let results = stream::try_unfold(cutter, |mut cutter| async move {
            let result = cutter.next().await;
            result.map(|result| Some((stream::iter(split(result?).map(Ok)), cutter)))
        });
        results.try_flatten().boxed()
    }
}

struct Cutter {
    evaluation: Arc<Evaluation>,
    run: Run,
    input: Fuse<BatchStream>,
    put_back: Option<RecordBatch>,
    /// The rows of the last partition so far.
    open: Vec<RecordBatch>,
    open_rows: usize,
    long: Option<Long>,
    open_memory: MemoryReservation,
    /// For the partitions being evaluated or given out.
    result_memory: MemoryReservation,
}

/// A partition that is being evaluated in pieces.
struct Long {
    state: LongPartition,
    /// Its first row tells the partition's rows from others.
    first: RecordBatch,
    /// These come before those that the input still has.
    read: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
}

impl Cutter {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.result_memory.free();
        loop {
            if let Some(long) = self.long.take() {
                return self.next_piece(long).await.map(Some);
            }
            let Some(batch) = self.read().await? else { return self.close() };
            let Some(cut) = self.last_partition_start(&batch)? else {
                self.hold(batch)?;
                if (self.open_rows > LONG_ROWS || self.open_memory.size() > LONG_BYTES)
                    && let Some(state) = LongPartition::new(&self.evaluation.windowing)?
                {
                    self.long = Some(self.start_long(state).await?);
                }
                continue;
            };
            self.hold(batch.slice(0, cut))?;
            let result = self.close()?;
            self.hold(batch.slice(cut, batch.num_rows() - cut))?;
            return Ok(result);
        }
    }

    /// The next batch that has rows.
    async fn read(&mut self) -> Result<Option<RecordBatch>> {
        let mut batch = self.put_back.take();
        while batch.as_ref().is_none_or(|batch| batch.num_rows() == 0) {
            let Some(next) = self.input.try_next().await? else { return Ok(None) };
            batch = Some(next);
        }
        Ok(batch)
    }

    /// Tells whether a row of `rows` is in another partition than `row` of `other`.
    fn differs(
        &self,
        rows: &RecordBatch,
        other: &RecordBatch,
        row: usize,
    ) -> Result<impl Fn(usize) -> bool + use<>> {
        let compare = |&key: &usize| {
            make_comparator(rows.column(key), other.column(key), SortOptions::default())
        };
        let keys = self.evaluation.windowing.partition_keys.iter().map(compare);
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        Ok(move |own: usize| keys.iter().any(|key| key(own, row).is_ne()))
    }

    /// Where the batch's last partition starts, if there are rows before it, here or held.
    fn last_partition_start(&self, batch: &RecordBatch) -> Result<Option<usize>> {
        let last = batch.num_rows() - 1;
        let differs = self.differs(batch, batch, last)?;
        if differs(0) {
            return Ok((0..last).rfind(|&row| differs(row)).map(|row| row + 1));
        }
        Ok(match self.open.first() {
            Some(held) if self.differs(held, batch, last)?(0) => Some(0),
            _ => None,
        })
    }

    fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        self.open_memory.try_grow(bytes_of(batch.columns())).ours()?;
        self.open_rows += batch.num_rows();
        self.open.push(batch);
        Ok(())
    }

    fn take_open(&mut self) -> Vec<RecordBatch> {
        self.open_memory.free();
        self.open_rows = 0;
        std::mem::take(&mut self.open)
    }

    /// Evaluates the rows that are held.
    fn close(&mut self) -> Result<Option<RecordBatch>> {
        if self.open.is_empty() {
            return Ok(None);
        }
        self.result_memory.try_grow(self.open_memory.size()).ours()?;
        let (rows, input) = (self.open_rows, join_columns(&self.take_open())?);
        let reserve = &mut |bytes| self.result_memory.try_grow(bytes).ours();
        let columns = self.evaluation.windowing.evaluate(&input, rows, reserve)?;
        self.result_memory.try_resize(bytes_of(&columns)).ours()?;
        batch_of(&self.run.schema, columns, rows).map(Some)
    }

    /// The next rows of the input, if they are in the partition that `first` starts.
    async fn read_within(&mut self, first: &RecordBatch) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.read().await? else { return Ok(None) };
        let (rows, differs) = (batch.num_rows(), self.differs(&batch, first, 0)?);
        let end = if differs(rows - 1) { (0..rows).position(differs) } else { None };
        let end = end.unwrap_or(rows);
        self.put_back = Some(batch.slice(end, rows - end));
        Ok((end > 0).then(|| batch.slice(0, end)))
    }

    async fn start_long(&mut self, mut state: LongPartition) -> Result<Long> {
        let mut open = self.take_open().into_iter();
        let first = open.as_slice()[0].clone();
        if !state.needs_survey() {
            return Ok(Long { state, first, read: Box::new(open.map(Ok)) });
        }
        let mut held = Held::new(&self.evaluation.scratch, &self.run.task);
        while let Some(batch) = match open.next() {
            None => self.read_within(&first).await?,
            batch => batch,
        } {
            state.survey(batch.columns(), batch.num_rows())?;
            self.open_memory.try_resize(state.bytes()).ours()?;
            held.push(batch)?;
        }
        state.end_survey()?;
        Ok(Long { state, first, read: Box::new(held.into_batches()) })
    }

    async fn next_piece(&mut self, mut long: Long) -> Result<RecordBatch> {
        let mut has_ended = false;
        loop {
            let batch = match long.read.next() {
                None => self.read_within(&long.first).await?,
                batch => batch.transpose()?,
            };
            match batch {
                Some(batch) => long.state.push(unpack_all(batch.columns())?, batch.num_rows()),
                None => has_ended = true,
            }
            self.open_memory.try_resize(long.state.bytes()).ours()?;
            let memory = &self.result_memory;
            if let Some((columns, rows)) =
                long.state.evaluate(has_ended, &mut |bytes| memory.try_grow(bytes).ours())?
            {
                self.result_memory.try_resize(bytes_of(&columns)).ours()?;
                match has_ended {
                    true => _ = self.open_memory.free(),
                    false => self.long = Some(long),
                }
                return batch_of(&self.run.schema, columns, rows);
            }
            self.result_memory.free();
            take_turns().await;
        }
    }
}
