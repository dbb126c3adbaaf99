//! Batches that are kept in order: in memory, and on disk once memory is refused.

use std::ops::Range;

use arrow::array::RecordBatch;
use collet_packed::{Footprint, unpack_all};
use collet_types::Result;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};

use crate::operator::{bytes_of, split, split_by};
use crate::spill::{Scratch, SpillFile};

/// About the most that is read back at once.
pub(crate) const PIECE_BYTES: usize = 1 << 20;

pub(crate) struct Held {
    /// These came before those in memory.
    on_disk: Option<(SpillFile, Vec<Range<u64>>)>,
    in_memory: Vec<RecordBatch>,
    rows: usize,
    spilled_rows: usize,
    footprint: Footprint,
    memory: MemoryReservation,
    scratch: Scratch,
}

impl Held {
    pub(crate) fn new(scratch: &Scratch, task: &TaskContext) -> Self {
        Self {
            on_disk: None,
            in_memory: Vec::new(),
            rows: 0,
            spilled_rows: 0,
            footprint: Footprint::default(),
            memory: MemoryConsumer::new("Held").with_can_spill(true).register(task.memory_pool()),
            scratch: scratch.clone(),
        }
    }

    pub(crate) fn has_spilled(&self) -> bool {
        self.on_disk.is_some()
    }

    pub(crate) fn in_memory(&self) -> &[RecordBatch] {
        &self.in_memory
    }

    pub(crate) fn rows_in_memory(&self) -> usize {
        self.rows
    }

    /// The mean of those on disk.
    pub(crate) fn spilled_bytes_per_row(&self) -> Option<usize> {
        let (_, places) = self.on_disk.as_ref()?;
        (places.last()?.end as usize).checked_div(self.spilled_rows)
    }

    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if self.add(batch) { Ok(()) } else { self.spill() }
    }

    /// Whether there was room. If not, the caller must take or spill the batches.
    pub(crate) fn add(&mut self, batch: RecordBatch) -> bool {
        if batch.num_rows() == 0 {
            return true;
        }
        batch.columns().iter().for_each(|column| self.footprint.add(column));
        self.rows += batch.num_rows();
        self.in_memory.push(batch);
        self.memory.try_resize(self.footprint.bytes()).is_ok()
    }

    /// Removes the batches that are in memory.
    pub(crate) fn take(&mut self) -> Vec<RecordBatch> {
        (self.rows, self.footprint) = (0, Footprint::default());
        self.memory.free();
        std::mem::take(&mut self.in_memory)
    }

    pub(crate) fn spill(&mut self) -> Result<()> {
        // What is read back together stays in memory together.
        for batch in self.take().into_iter().flat_map(split) {
            let (file, places) = match &mut self.on_disk {
                Some(known) => known,
                none => none.insert((SpillFile::new(&self.scratch)?, Vec::new())),
            };
            let (rows, bytes) = (batch.num_rows(), bytes_of(&unpack_all(batch.columns())?));
            for piece in split_by(batch, rows.div_ceil(bytes / PIECE_BYTES + 1)) {
                places.push(file.write(&piece)?);
            }
            self.spilled_rows += rows;
        }
        Ok(())
    }

    pub(crate) fn into_batches(self) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let Self { on_disk, in_memory, memory, .. } = self;
        let spilled = on_disk
            .into_iter()
            .flat_map(|(file, places)| places.into_iter().map(move |place| file.read(place)));
        spilled.chain(in_memory.into_iter().map(Ok)).inspect(move |_| _ = &memory)
    }
}
