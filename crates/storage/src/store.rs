//! Reads the columns of blocks, through the memory cache.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, take};
use collet_catalog::{Segment, SegmentFile, SegmentId, TableSegment, children};
use collet_packed::{pack, unpack, unpack_all};
use collet_types::{FieldId, Mode, Result, Type};
use futures::future::try_join_all;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use tokio::sync::OnceCell;

use crate::arrays::{batch, descend, weave};
use crate::cache::Cache;
use crate::files::Files;
use crate::live::SegmentVersion;
use crate::mapping::{absent, adapt, fields_along, position, type_at};
use crate::parquet_file::{FilePart, decode_field, decode_footer, leaves};
use crate::snapshot::{Caching, Rows};
use crate::{Block, TableSnapshot, inline};

/// Writers hold several blocks at once, so under a small memory limit blocks are smaller.
const BLOCK_SHARE: u64 = 16;
const MIN_BLOCK_BYTES: u64 = 4 << 20;
const MAX_BLOCK_BYTES: u64 = 64 << 20;

/// Footers, masks and sizes each get one part in this many of the cache.
const MINOR_SHARE: usize = 32;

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
    pub(crate) masks: Cache<SegmentVersion, BooleanBuffer>,
    /// The logical bytes of dead rows, by leaf and the width that it has now.
    pub(crate) dead_sizes: Cache<(SegmentVersion, FieldId, Option<u64>), u64>,
}

impl SegmentStore {
    pub(crate) fn new(files: Files, cache_bytes: usize) -> Self {
        let minor = cache_bytes / MINOR_SHARE;
        let (columns, footers) = (Cache::new(cache_bytes - 3 * minor), Cache::new(minor));
        let (masks, dead_sizes) = (Cache::new(minor), Cache::new(minor));
        let block_bytes =
            (cache_bytes as u64 / BLOCK_SHARE).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
        Self { files, block_bytes, columns, footers, masks, dead_sizes }
    }

    /// The memory that the cache holds now.
    pub fn cached_bytes(&self) -> usize {
        self.columns.bytes() + self.footers.bytes() + self.masks.bytes() + self.dead_sizes.bytes()
    }

    /// The whole block's values at each path, in the canonical encoding. A field of a STRUCT is
    /// read without its siblings, and is NULL wherever an ancestor is.
    pub async fn read(
        &self,
        snapshot: &TableSnapshot,
        block: &Block,
        paths: &[&[usize]],
    ) -> Result<Vec<ArrayRef>> {
        unpack_all(&self.read_packed(snapshot, block, paths).await?)
    }

    /// As [`Self::read`], in whichever encodings the cache has them.
    pub async fn read_packed(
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
    /// within an element, in ascending order. It may be packed.
    pub async fn read_elements(
        &self,
        snapshot: &TableSnapshot,
        block: &Block,
        path: &[usize],
        fields: &[Vec<usize>],
    ) -> Result<ArrayRef> {
        let paths: Vec<Vec<usize>> = fields.iter().map(|field| [path, field].concat()).collect();
        let strands = self
            .read_packed(snapshot, block, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>())
            .await?;
        Ok(weave(&fields.iter().map(Vec::as_slice).zip(&strands).collect::<Vec<_>>()))
    }

    /// The INT64 that each of the block's rows keeps for life.
    pub async fn row_ids(&self, _snapshot: &TableSnapshot, block: &Block) -> Result<ArrayRef> {
        match &block.rows {
            Rows::Batch { first_row_id, .. } => Ok(consecutive(*first_row_id, block.row_count())),
            Rows::Segment(placed) => self.ids_of(placed).await,
        }
    }

    pub(crate) async fn ids_of(&self, placed: &TableSegment) -> Result<ArrayRef> {
        let segment = &placed.segment;
        let ascending = if placed.has_consecutive_ids() {
            consecutive(placed.first_row_id() as i64, segment.row_count as usize)
        } else {
            Arc::new(Int64Array::from_iter_values(placed.row_ids.iter().map(|id| id as i64)))
        };
        if !segment.order.is_ranked {
            return Ok(ascending);
        }
        let ranks = [segment.schema.fields.len()];
        Ok(take(&ascending, &self.read_stored(segment, &Footer::new(), &ranks).await?, None)?)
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

    async fn read_block(&self, of: &TableSnapshot, block: &Block) -> Result<RecordBatch> {
        let columns: Vec<usize> = (0..of.schema().fields.len()).collect();
        let paths: Vec<&[usize]> = columns.chunks(1).collect();
        batch(of.schema().arrow_schema(), self.read(of, block, &paths).await?, block.row_count())
    }

    /// The columns of the segment's own schema. A file that is being replaced is not worth caching.
    pub(crate) async fn read_as_written(&self, segment: &Segment) -> Result<Vec<ArrayRef>> {
        let (footer, mut columns) = (Footer::new(), Vec::new());
        for column in 0..segment.schema.fields.len() {
            columns.push(unpack(&self.read_in_passing(segment, &footer, &[column]).await?)?);
        }
        Ok(columns)
    }

    pub(crate) fn evict(&self, segments: &HashSet<SegmentId>) {
        if segments.is_empty() {
            return;
        }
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
        let array = match of.1 {
            Caching::Fill => self.read_stored(segment, footer, &stored_path).await?,
            Caching::OnlyRead => self.read_in_passing(segment, footer, &stored_path).await?,
        };
        descend(&adapt(array, stored, wanted[depth - 1])?, &path[depth..])
    }

    /// As `read_stored`, but a file's field stays out of the cache.
    async fn read_in_passing(
        &self,
        segment: &Segment,
        footer: &Footer,
        path: &[usize],
    ) -> Result<ArrayRef> {
        match (self.columns.peek(&(segment.id, path.to_vec())), &segment.file) {
            (Some(cached), _) => Ok(cached),
            (None, Some(file)) => {
                Ok(Box::pin(self.load_field(segment, file, footer, path)).await?.0)
            }
            (None, None) => self.read_stored(segment, footer, path).await,
        }
    }

    async fn read_stored(
        &self,
        segment: &Segment,
        footer: &Footer,
        path: &[usize],
    ) -> Result<ArrayRef> {
        if let Some(file) = &segment.file {
            // Boxed, so that a hit does not carry the large state of a miss.
            let load = async {
                let array = pack(&Box::pin(self.load_field(segment, file, footer, path)).await?.0)?;
                let bytes = array.get_array_memory_size();
                Ok((array, bytes))
            };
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
        let (fields, count) = (&segment.schema.fields, file.chunks.len());
        let (leaves, ty) = match fields.get(path[0]) {
            Some(_) => (leaves(fields, path), type_at(fields, path)),
            // The ranks.
            None => (count - 1..count, Type::Int64),
        };
        let chunks = &file.chunks[leaves.clone()];
        let bytes = self.files.get(segment.id, chunks).await?;
        let part = FilePart { start: chunks[0].start, bytes };
        let array = decode_field(footer, part, path, leaves, &ty)?;
        let bytes = array.get_array_memory_size();
        Ok((array, bytes))
    }
}

fn consecutive(first: i64, rows: usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(first..first + rows as i64))
}

impl fmt::Debug for SegmentStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SegmentStore({} bytes cached)", self.cached_bytes())
    }
}
