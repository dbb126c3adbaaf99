//! Evaluates one partition a piece at a time, so that it need not be in memory.
//!
//! A piece comes with the rows around it that its calls reach. Calls that reach back to the
//! partition's start carry a state. Calls that reach its end need a survey of all rows first.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use collet_functions::aggregate::retained_bytes;
use collet_functions::window::{Outside, Partitions};
use collet_packed::{concat, copy, detach};
use collet_plan::{FrameBound, FrameUnit};
use collet_types::{Result, Value};

use super::carry::Carry;
use super::frames::{frames, has_range_offset};
use super::{Call, WORKING_BYTES_PER_ROW, Windowing, runs};

/// What a call needs besides the rows of a piece.
enum Need {
    /// Where the piece lies in its partition.
    Place,
    /// Some rows before and after it.
    Neighbours,
    /// Those, and the state of all rows before them.
    Earlier(Carry),
    /// The state of all rows.
    Survey(Carry),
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
        use FrameBound::{UnboundedFollowing, UnboundedPreceding};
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
        let (unit, start, end) = (call.frame.unit, &call.frame.start, &call.frame.end);
        let need = match (start, end) {
            (UnboundedPreceding, UnboundedFollowing) => {
                return Ok(Carry::new(call)?.map(Need::Survey));
            }
            (_, UnboundedFollowing) => None,
            _ if call.distinct => None,
            (UnboundedPreceding, _) => Carry::new(call)?.map(Need::Earlier),
            _ => Some(Need::Neighbours),
        };
        match unit {
            FrameUnit::Rows => [start, end].into_iter().for_each(|bound| self.include(bound)),
            // How far its offsets reach, only the keys of each piece tell.
            FrameUnit::Range => self.peers = true,
        }
        Ok(need)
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
            Need::Earlier(state) | Need::Survey(state) => state.bytes(),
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
                state.add(&call.arguments(input, 0..rows)?, rows)?;
            }
        }
        Ok(())
    }

    pub fn end_survey(&mut self) -> Result<()> {
        for (call, need) in self.windowing.calls.iter().zip(&mut self.needs) {
            if let Need::Survey(state) = need {
                *need = Need::Surveyed(state.finish(call)?);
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
        let frames = self.frames(&input, &peers)?;
        let by_keys = self.windowing.calls.iter().zip(&frames);
        let by_keys =
            by_keys.filter(|(call, _)| call.reads_frames() && has_range_offset(&call.frame));
        let mut end = rows;
        if !has_ended {
            // At least one row waits, since the next may be its peer or the partition may end.
            end = rows.saturating_sub(self.reach.after.max(1));
            for (_, frames) in by_keys.clone() {
                end = end.min(frames.partition_point(|frame| frame.end < rows));
            }
            if self.reach.peers {
                end = peers[peers.partition_point(|run| run.end <= end)].start;
            }
        }
        if end <= self.done {
            self.due_rows = 2 * rows;
            return Ok(None);
        }
        let first_needed = by_keys.filter_map(|(call, frames)| {
            let is_carried = call.frame.start == FrameBound::UnboundedPreceding;
            frames.get(end).map(|next| if is_carried { next.end } else { next.start })
        });
        let kept = first_needed.fold(end.saturating_sub(self.reach.before), usize::min);
        let piece = self.done..end;
        let output = self.evaluate_piece(&input, &peers, &frames, &piece, reserve)?;

        for (call, need) in self.windowing.calls.iter().zip(&mut self.needs) {
            if let Need::Earlier(state) = need {
                state.add(&call.arguments(&input, 0..kept)?, kept)?;
            }
        }
        (self.batches, self.rows, self.bytes) = (Vec::new(), 0, 0);
        // Strings would otherwise keep the buffers of every batch so far.
        let rest = input.iter().map(|it| detach(&it.slice(kept, rows - kept)));
        self.push(rest.collect::<Result<_>>()?, rows - kept);
        (self.done, self.due_rows) = (end - kept, 2 * self.rows);
        Ok(Some((output, piece.len())))
    }

    /// For each call, the frames of all rows that are held, if it reads any.
    fn frames(&self, input: &[ArrayRef], peers: &[Range<usize>]) -> Result<Vec<Vec<Range<usize>>>> {
        let (all, measure) = (0..self.rows, self.windowing.measure(input));
        let layout = Partitions::new(std::slice::from_ref(&all), peers, &|_| Ok(()));
        let of_call = |(call, need): (&Call, &Need)| match need {
            Need::Neighbours | Need::Earlier(_) if call.reads_frames() => {
                frames(&call.frame, &layout, measure.as_ref())
            }
            _ => Ok(Vec::new()),
        };
        self.windowing.calls.iter().zip(&self.needs).map(of_call).collect()
    }

    fn evaluate_piece(
        &mut self,
        input: &[ArrayRef],
        peers: &[Range<usize>],
        frames: &[Vec<Range<usize>>],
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
        for ((call, need), frames) in windowing.calls.iter().zip(&mut self.needs).zip(frames) {
            let args = &call.arguments(input, all.clone())?;
            let framed = || Partitions { args, frames: &frames[piece.clone()], ..around };
            columns.push(match need {
                Need::Place => call.evaluate(&Partitions { outside, ..alone }, reserve)?,
                Need::Surveyed(result) => copy(result, &UInt32Array::from_value(0, piece.len()))?,
                Need::Earlier(state) => state.evaluate(call, framed(), reserve)?,
                _ if call.reads_frames() => call.evaluate(&framed(), reserve)?,
                _ => of_piece(&call.evaluate(&Partitions { args, ..around }, reserve)?),
            });
        }
        self.rows_before += piece.len();
        self.peers_before += own_peers.len();
        Ok(columns)
    }
}
