//! Computes window calls over rows that are whole partitions, in window order.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::partition;
use collet_eval::PreparedAggregate;
use collet_functions::aggregate::retained_bytes;
use collet_functions::window::{self, Clause, Partitions};
use collet_functions::{Body, Datum};
use collet_plan::{Frame, SortKey};
use collet_types::Result;

use super::frames::{Measure, frames};

/// About what a row costs while one call runs: its run of peers, its frame and its state.
const WORKING_BYTES_PER_ROW: usize = 64;

/// The numbers are positions of the input's columns.
pub(super) struct Windowing {
    /// The output starts with this many of the input's first columns.
    pub passed: usize,
    pub partition_keys: Vec<usize>,
    pub order_keys: Vec<usize>,
    /// The order key's own values, where a RANGE frame has an offset.
    pub measure: Option<(usize, SortKey)>,
    pub calls: Vec<Call>,
}

pub(super) struct Call {
    pub prepared: PreparedAggregate,
    pub args: Vec<Argument>,
    pub distinct: bool,
    pub frame: Frame,
}

pub(super) enum Argument {
    Column(usize),
    Constant(Datum),
}

impl Windowing {
    /// The output's columns. `reserve` is asked for memory before it is used.
    pub(super) fn evaluate(
        &self,
        batch: &RecordBatch,
        reserve: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Vec<ArrayRef>> {
        let rows = batch.num_rows();
        reserve(rows * WORKING_BYTES_PER_ROW)?;
        let partitions = runs(batch, &self.partition_keys)?;
        let peers = runs(batch, &[&self.partition_keys[..], &self.order_keys].concat())?;
        let layout = Partitions { args: &[], partitions: &partitions, peers: &peers, frames: &[] };
        let measure = self.measure.as_ref().map(|(position, key)| Measure {
            values: batch.column(*position),
            descending: key.descending,
        });

        let mut columns = batch.columns()[..self.passed].to_vec();
        let (mut known_frame, mut known_frames) = (None, Vec::new());
        for call in &self.calls {
            if call.reads_frames() && known_frame != Some(&call.frame) {
                known_frames = frames(&call.frame, &layout, measure.as_ref())?;
                known_frame = Some(&call.frame);
            }
            let args = call.args.iter().map(|arg| match arg {
                Argument::Column(position) => Ok(batch.column(*position).clone()),
                Argument::Constant(value) => value.clone().into_column(rows),
            });
            let args = args.collect::<Result<Vec<_>>>()?;
            let input = Partitions { args: &args, frames: &known_frames, ..layout };
            reserve(call.concatenated_bytes(&input))?;
            let (function, binding) = (call.prepared.function(), call.prepared.binding());
            let result = window::evaluate(function, &binding, call.distinct, &input)?;
            reserve(retained_bytes(&result))?;
            columns.push(result);
        }
        Ok(columns)
    }
}

impl Call {
    fn reads_frames(&self) -> bool {
        !matches!(&self.prepared.function().body, Body::Window(body) if body.frame == Clause::Forbidden)
    }

    /// The results of ARRAY_AGG and its kin can grow with the square of the rows.
    fn concatenated_bytes(&self, input: &Partitions<'_>) -> usize {
        if !matches!(&self.prepared.function().body, Body::Aggregate(body) if body.ordered) {
            return 0;
        }
        // Rows with the same frame share a string, but each has its own copy of an array.
        let copies_results = self.prepared.binding().return_type.element().is_some();
        let values = input.frames.chunk_by(PartialEq::eq).map(|same| {
            same[0].len() * if copies_results && !self.distinct { same.len() + 1 } else { 1 }
        });
        let bytes_each = retained_bytes(&input.args[0]).div_ceil(input.frames.len());
        values.sum::<usize>().saturating_mul(2 * bytes_each)
    }
}

/// The runs of rows that are equal in these columns.
fn runs(batch: &RecordBatch, keys: &[usize]) -> Result<Vec<Range<usize>>> {
    if keys.is_empty() {
        return Ok(std::iter::once(0..batch.num_rows()).collect());
    }
    let keys: Vec<_> = keys.iter().map(|&key| batch.column(key).clone()).collect();
    Ok(partition(&keys)?.ranges())
}
