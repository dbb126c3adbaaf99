//! Rows dealt into parts by their hashes, so that each part can be worked on alone: on any core,
//! within the processor's cache, and after a spill.
//!
//! Each chunk is sorted by part and kept whole. When memory is refused, all chunks go to disk.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::datatypes::UInt64Type;
use collet_keys::Hashes;
use collet_packed::{Footprint, copy};
use collet_types::Result;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};

use crate::operator::any_batch;
use crate::spill::{Scratch, SpillFile};

const PART_BITS: u32 = 6;
pub(crate) const PARTS: usize = 1 << PART_BITS;

/// Rows that may be packed, with whatever their dealer has said of them.
pub(crate) struct Hashed<T> {
    pub columns: Vec<ArrayRef>,
    pub hashes: Hashes,
    pub tag: T,
}

pub(crate) struct Dealt<T> {
    /// Which bits of a hash choose the part. A part is dealt again at the next level.
    level: u32,
    chunks: Vec<(Chunk, T)>,
    rows: usize,
    footprint: Footprint,
    memory: MemoryReservation,
    scratch: Scratch,
    file: Option<SpillFile>,
}

/// The hashes are the last column.
enum Chunk {
    InMemory { rows: RecordBatch, starts: Box<[usize; PARTS + 1]> },
    OnDisk(Vec<Option<Range<u64>>>),
}

impl<T: Copy> Dealt<T> {
    pub(crate) fn new(level: u32, scratch: &Scratch, task: &TaskContext) -> Self {
        let memory = MemoryConsumer::new("Dealt").with_can_spill(true).register(task.memory_pool());
        let (footprint, scratch) = (Footprint::default(), scratch.clone());
        Self { level, chunks: Vec::new(), rows: 0, footprint, memory, scratch, file: None }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn has_spilled(&self) -> bool {
        self.file.is_some()
    }

    /// Tens of thousands of rows at a time make parts that are worth reading.
    pub(crate) fn push(&mut self, Hashed { mut columns, hashes, tag }: Hashed<T>) -> Result<()> {
        let (order, starts) = order_by_part(&hashes, self.level * PART_BITS);
        columns.push(Arc::new(UInt64Array::new(hashes, None)));
        let columns = columns.iter().map(|column| copy(column, &order)).collect::<Result<_>>()?;
        let rows = any_batch(columns, order.len())?;
        rows.columns().iter().for_each(|column| self.footprint.add(column));
        self.rows += rows.num_rows();
        self.chunks.push((Chunk::InMemory { rows, starts }, tag));
        match self.memory.try_resize(self.footprint.bytes()) {
            Ok(()) => Ok(()),
            Err(_) => self.spill(),
        }
    }

    pub(crate) fn spill(&mut self) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(SpillFile::new(&self.scratch)?),
        };
        for (chunk, _) in &mut self.chunks {
            let Chunk::InMemory { rows, starts } = chunk else { continue };
            let write = |ends: &[usize]| {
                (ends[0] < ends[1])
                    .then(|| file.write(&rows.slice(ends[0], ends[1] - ends[0])))
                    .transpose()
            };
            *chunk = Chunk::OnDisk(starts.windows(2).map(write).collect::<Result<_>>()?);
        }
        self.footprint = Footprint::default();
        self.memory.free();
        Ok(())
    }

    /// The rows of these parts. Those of one part come in the order that they were pushed in.
    pub(crate) fn read(&self, parts: Range<usize>) -> impl Iterator<Item = Result<Hashed<T>>> {
        (0..self.chunk_count()).flat_map(move |chunk| self.read_chunk(chunk, parts.clone()))
    }

    pub(crate) fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// As [`Self::read`], for the rows of one push.
    pub(crate) fn read_chunk(
        &self,
        chunk: usize,
        parts: Range<usize>,
    ) -> impl Iterator<Item = Result<Hashed<T>>> {
        let (chunk, tag) = &self.chunks[chunk];
        let (held, places) = match chunk {
            Chunk::InMemory { rows, starts } => {
                let (start, end) = (starts[parts.start], starts[parts.end]);
                ((start < end).then(|| Ok(rows.slice(start, end - start))), &[][..])
            }
            Chunk::OnDisk(places) => (None, &places[parts]),
        };
        let spilled =
            places.iter().filter_map(|place| Some(self.file.as_ref()?.read(place.clone()?)));
        held.into_iter().chain(spilled).map(|rows| {
            let mut columns = rows?.into_parts().1;
            let hashes =
                columns.remove(columns.len() - 1).as_primitive::<UInt64Type>().values().clone();
            Ok(Hashed { columns, hashes, tag: *tag })
        })
    }
}

/// A stable counting sort. Gives the rows, and where each part starts among them.
fn order_by_part(hashes: &[u64], shift: u32) -> (UInt32Array, Box<[usize; PARTS + 1]>) {
    let part = |hash: &u64| (hash >> shift) as usize % PARTS;
    let mut starts = Box::new([0; PARTS + 1]);
    hashes.iter().for_each(|hash| starts[part(hash) + 1] += 1);
    (0..PARTS).for_each(|part| starts[part + 1] += starts[part]);
    let (mut next, mut order) = (*starts, vec![0; hashes.len()]);
    for (row, hash) in (0..).zip(hashes) {
        order[next[part(hash)]] = row;
        next[part(hash)] += 1;
    }
    (order.into(), starts)
}
