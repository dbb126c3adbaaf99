//! Reads the columns of blocks, through the memory cache.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use collet_catalog::{Segment, SegmentFile, SegmentId, children};
use collet_types::{Mode, Result};
use futures::future::try_join_all;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use tokio::sync::OnceCell;

use crate::arrays::{batch, descend, weave};
use crate::cache::Cache;
use crate::files::Files;
use crate::mapping::{absent, adapt, fields_along, position, type_at};
use crate::parquet_file::{FilePart, decode_field, decode_footer, leaves};
use crate::snapshot::Rows;
use crate::{Block, TableSnapshot, inline};

/// Writers hold several blocks at once, so under a small memory limit blocks are smaller.
const BLOCK_SHARE: u64 = 16;
const MIN_BLOCK_BYTES: u64 = 4 << 20;
const MAX_BLOCK_BYTES: u64 = 64 << 20;

/// Footers get one part in this many of the cache.
const FOOTER_SHARE: usize = 32;

/// A file's footer, shared by the columns of one read even if the cache has no room for it.
type Footer = OnceCell<ArrowReaderMetadata>;

/// The object store and the memory cache. It needs no catalog.
pub struct SegmentStore {
    pub(crate) files: Files,
    /// Blocks of wide rows end at about this size in memory.
    pub(crate) block_bytes: u64,
    /// Fields as they were written, by their paths. An inline segment is one entry, with no path.
    columns: Cache<(SegmentId, Vec<usize>), ArrayRef>,
    footers: Cache<SegmentId, ArrowReaderMetadata>,
}

impl SegmentStore {
    pub(crate) fn new(files: Files, cache_bytes: usize) -> Self {
        let footer_bytes = cache_bytes / FOOTER_SHARE;
        let columns = Cache::new(cache_bytes - footer_bytes);
        let block_bytes =
            (cache_bytes as u64 / BLOCK_SHARE).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
        Self { files, block_bytes, columns, footers: Cache::new(footer_bytes) }
    }

    /// The memory that the cache holds now.
    pub fn cached_bytes(&self) -> usize {
        self.columns.bytes() + self.footers.bytes()
    }

    /// The whole block's values at each path, in the canonical encoding. A field of a STRUCT is
    /// read without its siblings, and is NULL wherever an ancestor is.
    pub async fn read(
        &self,
        snapshot: &TableSnapshot,
        block: &Block,
        paths: &[&[usize]],
    ) -> Result<Vec<ArrayRef>> {
        let footer = Footer::new();
        let mut reads = Vec::with_capacity(paths.len());
        for path in paths {
            reads.push(self.read_path(snapshot, block, &footer, path));
        }
        try_join_all(reads).await
    }

    /// The array of structs at `path`, with only these of its elements' fields. They are paths
    /// within an element, in ascending order.
    pub async fn read_elements(
        &self,
        snapshot: &TableSnapshot,
        block: &Block,
        path: &[usize],
        fields: &[Vec<usize>],
    ) -> Result<ArrayRef> {
        let paths: Vec<Vec<usize>> = fields.iter().map(|field| [path, field].concat()).collect();
        let strands = self
            .read(snapshot, block, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>())
            .await?;
        Ok(weave(&fields.iter().map(Vec::as_slice).zip(&strands).collect::<Vec<_>>()))
    }

    /// The INT64 that each of the block's rows keeps for life.
    pub async fn row_ids(&self, _snapshot: &TableSnapshot, block: &Block) -> Result<ArrayRef> {
        let consecutive =
            |first| Int64Array::from_iter_values(first..first + block.row_count() as i64);
        Ok(Arc::new(match &block.rows {
            Rows::Batch { first_row_id, .. } => consecutive(*first_row_id),
            Rows::Segment(at) if at.has_consecutive_ids() => consecutive(at.first_row_id() as i64),
            Rows::Segment(at) => {
                Int64Array::from_iter_values(at.row_ids.iter().map(|id| id as i64))
            }
        }))
    }

    /// Which of the block's rows have not been deleted, unless that is all of them.
    pub async fn live_rows(&self, block: &Block) -> Result<Option<BooleanBuffer>> {
        let Rows::Segment(placed) = &block.rows else { return Ok(None) };
        if placed.dead.is_empty() {
            return Ok(None);
        }
        if !placed.has_consecutive_ids() {
            return Ok(Some(placed.row_ids.iter().map(|id| !placed.dead.contains(id)).collect()));
        }
        let (mut live, first) =
            (BooleanBufferBuilder::new(block.row_count()), placed.first_row_id());
        live.append_n(block.row_count(), true);
        placed.dead.iter().for_each(|id| live.set_bit((id - first) as usize, false));
        Ok(Some(live.finish()))
    }

    /// Whole rows from position `start` on: at most `max_rows`, and none beyond the block that
    /// holds the first. `None` past the end of the table.
    pub async fn read_rows(
        &self,
        snapshot: &TableSnapshot,
        mut start: u64,
        max_rows: usize,
    ) -> Result<Option<RecordBatch>> {
        for block in snapshot.blocks() {
            match start.checked_sub(block.live_count() as u64) {
                Some(rest) => start = rest,
                None => {
                    let (mut rows, start) =
                        (self.read_block(snapshot, block).await?, start as usize);
                    if let Some(live) = self.live_rows(block).await? {
                        rows = filter_record_batch(&rows, &BooleanArray::new(live, None))?;
                    }
                    return Ok(Some(rows.slice(start, max_rows.min(rows.num_rows() - start))));
                }
            }
        }
        Ok(None)
    }

    pub(crate) async fn read_block(
        &self,
        of: &TableSnapshot,
        block: &Block,
    ) -> Result<RecordBatch> {
        let columns: Vec<usize> = (0..of.schema().fields.len()).collect();
        let paths: Vec<&[usize]> = columns.chunks(1).collect();
        batch(of.schema().arrow_schema(), self.read(of, block, &paths).await?, block.row_count())
    }

    pub(crate) fn evict(&self, segments: &HashSet<SegmentId>) {
        self.columns.remove(|(id, _)| segments.contains(id));
        self.footers.remove(|id| segments.contains(id));
    }

    async fn read_path(
        &self,
        of: &TableSnapshot,
        block: &Block,
        footer: &Footer,
        path: &[usize],
    ) -> Result<ArrayRef> {
        let wanted = fields_along(&of.schema().fields, path)?;
        let segment = match &block.rows {
            Rows::Batch { batch, .. } => return descend(batch.column(path[0]), &path[1..]),
            Rows::Segment(placed) => &placed.segment,
        };
        // As much of the path as the segment has; the rest was added later.
        let (mut stored_path, mut stored) = (Vec::new(), None);
        for field in &wanted {
            let siblings = stored.map_or(&segment.schema.fields[..], children);
            let Some(index) = position(siblings, field) else { break };
            stored_path.push(index);
            stored = Some(&siblings[index]);
            // An array whose fields have changed since is read whole, and then adapted.
            if field.mode == Mode::Repeated && field.kind != siblings[index].kind {
                break;
            }
        }
        let Some(stored) = stored else {
            return descend(&absent(wanted[0], block.row_count()), &path[1..]);
        };
        let depth = stored_path.len();
        let array = self.read_stored(segment, footer, &stored_path).await?;
        descend(&adapt(array, stored, wanted[depth - 1]), &path[depth..])
    }

    async fn read_stored(
        &self,
        segment: &Segment,
        footer: &Footer,
        path: &[usize],
    ) -> Result<ArrayRef> {
        if let Some(file) = &segment.file {
            // Boxed, so that a hit does not carry the large state of a miss.
            let load = async { Box::pin(self.load_field(segment, file, footer, path)).await };
            return self.columns.get((segment.id, path.to_vec()), load).await;
        }
        let load = async {
            let rows = inline::decode(&segment.inline)?;
            let overhead = rows.get_array_memory_size() - rows.get_buffer_memory_size();
            Ok((rows, segment.inline.len() + overhead))
        };
        descend(&self.columns.get((segment.id, Vec::new()), load).await?, path)
    }

    async fn load_field(
        &self,
        segment: &Segment,
        file: &SegmentFile,
        footer: &Footer,
        path: &[usize],
    ) -> Result<(ArrayRef, usize)> {
        let load_footer = async {
            let footer = decode_footer(&self.files.get(segment.id, &[file.footer]).await?)?;
            let bytes = footer.metadata().memory_size();
            Ok((footer, bytes))
        };
        let footer = footer.get_or_try_init(|| self.footers.get(segment.id, load_footer)).await?;
        let leaves = leaves(&segment.schema.fields, path);
        let chunks = &file.chunks[leaves.clone()];
        let bytes = self.files.get(segment.id, chunks).await?;
        let part = FilePart { start: chunks[0].start, bytes };
        let array =
            decode_field(footer, part, path, leaves, &type_at(&segment.schema.fields, path))?;
        let bytes = array.get_array_memory_size();
        Ok((array, bytes))
    }
}

impl fmt::Debug for SegmentStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SegmentStore({} bytes cached)", self.cached_bytes())
    }
}
