//! Evaluates one partition a piece at a time, so that it need not be in memory.
//!
//! A piece comes with the rows around it that its calls reach. Aggregates that reach back to the
//! partition's start carry their state. Calls that reach its end need a survey of all rows first.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use collet_functions::Body;
use collet_functions::aggregate::{Accumulator, Modifiers, accumulator, retained_bytes};
use collet_functions::window::{Outside, Partitions};
use collet_packed::{concat, copy, detach};
use collet_plan::{FrameBound, FrameUnit};
use collet_types::{Result, Value};

use super::frames::frames;
use super::{Call, WORKING_BYTES_PER_ROW, Windowing, runs};

/// What a call needs besides the rows of a piece.
enum Need {
    /// Where the piece lies in its partition.
    Place,
    /// Some rows before and after it.
    Neighbours,
    /// Those, and the state of all rows before them.
    Earlier(Box<dyn Accumulator>),
    /// The state of all rows.
    Survey(Box<dyn Accumulator>),
    /// The one result for all rows.
    Surveyed(ArrayRef),
}

#[derive(Default)]
struct Reach {
    before: usize,
    after: usize,
    /// Whether a piece must not end among peers.
    peers: bool,
    /// Whether the count of all rows is needed.
    size: bool,
}

pub struct LongPartition {
    windowing: Arc<Windowing>,
    needs: Vec<Need>,
    reach: Reach,
    /// The columns of each batch that is held.
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
    /// How many of those rows have been evaluated already.
    done: usize,
    /// With fewer rows, a piece would not be worth joining them for.
    due_rows: usize,
    size: usize,
    rows_before: usize,
    peers_before: usize,
}

impl Reach {
    fn include(&mut self, bound: &FrameBound) {
        match *bound {
            FrameBound::Preceding(Value::Int64(rows)) => {
                self.before = self.before.max(rows as usize)
            }
            FrameBound::Following(Value::Int64(rows)) => self.after = self.after.max(rows as usize),
            _ => {}
        }
    }

    /// Grows to take in the call. `None` if that needs its whole partition at once.
    fn need_of(&mut self, call: &Call) -> Result<Option<Need>> {
        use FrameBound::{CurrentRow, UnboundedFollowing, UnboundedPreceding};
        let (function, binding) = (call.prepared.function(), call.prepared.binding());
        if !call.reads_frames() {
            let offset = || binding.constants[1].clone().unwrap_or(Value::Null);
            match function.name {
                "LAG" => self.include(&FrameBound::Preceding(offset())),
                "LEAD" => self.include(&FrameBound::Following(offset())),
                "ROW_NUMBER" => {}
                "NTILE" => self.size = true,
                "RANK" | "DENSE_RANK" => self.peers = true,
                "PERCENT_RANK" | "CUME_DIST" => (self.peers, self.size) = (true, true),
                _ => return Ok(None),
            }
            let is_shift = matches!(function.name, "LAG" | "LEAD");
            return Ok(Some(if is_shift { Need::Neighbours } else { Need::Place }));
        }
        let is_orderless = matches!(&function.body, Body::Aggregate(body) if !body.ordered);
        let modifiers = Modifiers { distinct: call.distinct, ..Modifiers::default() };
        let state = || accumulator(function, &binding, &modifiers);
        let (unit, start, end) = (call.frame.unit, &call.frame.start, &call.frame.end);
        let need = match (unit, start, end) {
            (_, UnboundedPreceding, _) if !is_orderless => return Ok(None),
            (_, UnboundedPreceding, UnboundedFollowing) => return Ok(Some(Need::Survey(state()?))),
            (_, _, UnboundedFollowing) => return Ok(None),
            _ if call.distinct => return Ok(None),
            (FrameUnit::Rows, UnboundedPreceding, _) | (_, UnboundedPreceding, CurrentRow) => {
                Need::Earlier(state()?)
            }
            (FrameUnit::Rows, ..) => Need::Neighbours,
            _ => return Ok(None),
        };
        self.peers |= unit == FrameUnit::Range;
        self.include(start);
        self.include(end);
        Ok(Some(need))
    }
}

impl LongPartition {
    /// `None` if a call needs its whole partition at once.
    pub fn new(windowing: &Arc<Windowing>) -> Result<Option<Self>> {
        let mut reach = Reach::default();
        let needs = windowing.calls.iter().map(|call| reach.need_of(call));
        Ok(needs.collect::<Result<Option<_>>>()?.map(|needs| Self {
            windowing: windowing.clone(),
            needs,
            reach,
            batches: Vec::new(),
            rows: 0,
            bytes: 0,
            done: 0,
            due_rows: 0,
            size: 0,
            rows_before: 0,
            peers_before: 0,
        }))
    }

    pub fn bytes(&self) -> usize {
        let states = self.needs.iter().map(|need| match need {
            Need::Earlier(state) | Need::Survey(state) => state.allocated_bytes(),
            _ => 0,
        });
        self.bytes + states.sum::<usize>()
    }

    /// Whether all rows must go through [`Self::survey`] before any is pushed.
    pub fn needs_survey(&self) -> bool {
        self.reach.size || self.needs.iter().any(|need| matches!(need, Need::Survey(_)))
    }

    pub fn survey(&mut self, input: &[ArrayRef], rows: usize) -> Result<()> {
        self.size += rows;
        for (call, need) in self.windowing.calls.iter().zip(&mut self.needs) {
            if let Need::Survey(state) = need {
                state.update(&call.arguments(input, 0..rows)?, &vec![0; rows], 1)?;
            }
        }
        Ok(())
    }

    pub fn end_survey(&mut self) -> Result<()> {
        for need in &mut self.needs {
            if let Need::Survey(state) = need {
                *need = Need::Surveyed(state.finish(0..1)?);
            }
        }
        Ok(())
    }

    pub fn push(&mut self, input: Vec<ArrayRef>, rows: usize) {
        self.bytes += input.iter().map(|column| retained_bytes(column)).sum::<usize>();
        self.rows += rows;
        self.batches.push(input);
    }

    /// The output's columns for the next rows, and their count, once there are enough. There always
    /// are at the partition's end. `reserve` is asked for memory before it is used.
    pub fn evaluate(
        &mut self,
        has_ended: bool,
        reserve: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        let rows = self.rows;
        if rows < self.due_rows && !has_ended {
            return Ok(None);
        }
        reserve(self.bytes + rows * WORKING_BYTES_PER_ROW)?;
        let column =
            |at: usize| concat(&Vec::from_iter(self.batches.iter().map(|it| it[at].clone())));
        let input = (0..self.batches[0].len()).map(column).collect::<Result<Vec<_>>>()?;
        let keys = if self.reach.peers { &self.windowing.order_keys[..] } else { &[] };
        let peers = runs(&input, rows, keys)?;
        // At least one row waits, since the next may be its peer or the partition may end.
        let mut end = if has_ended { rows } else { rows.saturating_sub(self.reach.after.max(1)) };
        if self.reach.peers && !has_ended {
            end = peers[peers.partition_point(|run| run.end <= end)].start;
        }
        if end <= self.done {
            self.due_rows = 2 * rows;
            return Ok(None);
        }
        let piece = self.done..end;
        let output = self.evaluate_piece(&input, &peers, &piece, reserve)?;

        let kept = end.saturating_sub(self.reach.before);
        for (call, need) in self.windowing.calls.iter().zip(&mut self.needs) {
            if let Need::Earlier(state) = need {
                state.update(&call.arguments(&input, 0..kept)?, &vec![0; kept], 1)?;
            }
        }
        (self.batches, self.rows, self.bytes) = (Vec::new(), 0, 0);
        // Strings would otherwise keep the buffers of every batch so far.
        let rest = input.iter().map(|it| detach(&it.slice(kept, rows - kept)));
        self.push(rest.collect::<Result<_>>()?, rows - kept);
        (self.done, self.due_rows) = (end - kept, 2 * self.rows);
        Ok(Some((output, piece.len())))
    }

    fn evaluate_piece(
        &mut self,
        input: &[ArrayRef],
        peers: &[Range<usize>],
        piece: &Range<usize>,
        reserve: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Vec<ArrayRef>> {
        let (all, own, windowing) = (0..self.rows, 0..piece.len(), &self.windowing);
        let of_piece = |column: &ArrayRef| column.slice(piece.start, piece.len());
        let own_peers = peers.iter().filter(|run| piece.start <= run.start && run.end <= piece.end);
        let own_peers =
            Vec::from_iter(own_peers.map(|it| it.start - piece.start..it.end - piece.start));
        let report = &|rows| windowing.report(rows);
        let around = Partitions::new(std::slice::from_ref(&all), peers, report);
        let outside = Outside {
            rows_before: self.rows_before,
            peers_before: self.peers_before,
            rows_after: self.size.saturating_sub(self.rows_before + piece.len()),
            state: &[],
        };
        let alone = Partitions::new(std::slice::from_ref(&own), &own_peers, report);
        let mut columns: Vec<_> = input[..windowing.passed].iter().map(of_piece).collect();
        for (call, need) in windowing.calls.iter().zip(&mut self.needs) {
            let state = match need {
                Need::Earlier(state) => state.state(0..1)?,
                _ => Vec::new(),
            };
            let args = &call.arguments(input, all.clone())?;
            columns.push(match need {
                Need::Place => call.evaluate(&Partitions { outside, ..alone }, reserve)?,
                Need::Surveyed(result) => copy(result, &UInt32Array::from_value(0, piece.len()))?,
                _ if call.reads_frames() => {
                    let frames = &frames(&call.frame, &around, None)?[piece.clone()];
                    let outside = Outside { state: &state, ..Outside::default() };
                    call.evaluate(&Partitions { args, frames, outside, ..around }, reserve)?
                }
                _ => of_piece(&call.evaluate(&Partitions { args, ..around }, reserve)?),
            });
        }
        self.rows_before += piece.len();
        self.peers_before += own_peers.len();
        Ok(columns)
    }
}
