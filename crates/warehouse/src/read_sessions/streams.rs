//! Dividing a table's blocks among streams.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use collet_storage::Block;
use collet_types::{Error, Result};

/// BigQuery's limit.
const MAX_STREAMS: usize = 1000;

/// Less is not worth a call of its own.
const BYTES_PER_STREAM: u64 = 128 << 20;

/// A range of the session's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamId {
    start: usize,
    end: usize,
}

impl StreamId {
    pub(super) fn first(blocks: usize) -> Self {
        Self { start: 0, end: blocks }
    }

    pub(super) fn blocks(self) -> Range<usize> {
        self.start..self.end
    }

    /// At the edge between blocks that is nearest to `fraction` of the rows.
    pub(super) fn split(self, all: &[Block], fraction: f64) -> Option<[Self; 2]> {
        let Self { start, end } = self;
        let before = rows_before(&all[self.blocks()]);
        let edge = (end - start > 1).then(|| start + nearest(&before, fraction, 1..end - start))?;
        Some([Self { start, end: edge }, Self { start: edge, end }])
    }
}

/// 0 stands for no wish.
pub(super) fn stream_count(bytes: u64, preferred_min: usize, max: usize) -> usize {
    let wanted = (bytes.div_ceil(BYTES_PER_STREAM) as usize).max(preferred_min);
    wanted.clamp(1, if max == 0 { MAX_STREAMS } else { max.min(MAX_STREAMS) })
}

/// `count` streams of about equal rows, or one for each block if there are fewer.
pub(super) fn divide(blocks: &[Block], count: usize) -> Vec<StreamId> {
    let (count, before) = (count.min(blocks.len()).max(1), rows_before(blocks));
    let (mut streams, mut start) = (Vec::new(), 0);
    for made in 1..count {
        // Every later stream needs a block too.
        let allowed = start + 1..blocks.len() - (count - made) + 1;
        let end = nearest(&before, made as f64 / count as f64, allowed);
        streams.push(StreamId { start, end });
        start = end;
    }
    streams.push(StreamId { start, end: blocks.len() });
    streams
}

/// For each edge, the first and last too.
fn rows_before(blocks: &[Block]) -> Vec<f64> {
    let after = blocks.iter().scan(0.0, |rows, block| {
        *rows += block.live_count() as f64;
        Some(*rows)
    });
    [0.0].into_iter().chain(after).collect()
}

fn nearest(rows_before: &[f64], fraction: f64, allowed: Range<usize>) -> usize {
    let target = fraction * rows_before[rows_before.len() - 1];
    let above = rows_before.partition_point(|rows| *rows < target).max(1);
    let is_lower_nearer = target - rows_before[above - 1] < rows_before[above] - target;
    (above - usize::from(is_lower_nearer)).clamp(allowed.start, allowed.end - 1)
}

pub(super) fn not_found(stream: impl fmt::Display) -> Error {
    Error::not_found(format!("Not found: Read stream {stream}"))
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.start, self.end)
    }
}

impl FromStr for StreamId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let ends = text.split_once('-').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        let (start, end) =
            ends.filter(|(start, end)| start <= end).ok_or_else(|| not_found(text))?;
        Ok(Self { start, end })
    }
}
