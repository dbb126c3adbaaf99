//! What a join does, whichever of its inputs turns out to be held.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use collet_eval::Filter;
use collet_plan::{JoinKind, Side};

use crate::key_filter::KeyFilterSlot;
use crate::spill::Scratch;

pub(super) struct Recipe {
    pub kind: JoinKind,
    /// The input that the plan expects to be smaller.
    pub build: Side,
    /// Left, then right.
    pub inputs: [Input; 2],
    /// For each key.
    pub nulls_match: Vec<bool>,
    /// Each with the number of the build side's key that fills it.
    pub key_filters: Vec<(usize, KeyFilterSlot)>,
    pub conditions: Filter,
    /// The columns that the conditions see.
    pub tested: Vec<Source>,
    pub outputs: Vec<Source>,
    pub schema: SchemaRef,
    /// Whether it runs as one task, in which a batch's unmatched rows follow its pairs.
    pub is_small: bool,
    pub threads: usize,
    pub limits: Limits,
    pub scratch: Scratch,
}

pub(super) struct Input {
    pub schema: SchemaRef,
    /// Positions among its columns.
    pub keys: Vec<usize>,
}

impl Input {
    pub(super) fn keys_of(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        self.keys.iter().map(|position| batch.column(*position).clone()).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Column(Side, usize),
    Mark,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// From this many rows on the build side, it pays to see whether the other side has fewer.
    pub swap_rows: usize,
    /// Beyond this, nearly every look-up in one table would wait for memory, and for its page table.
    pub table_rows: usize,
    /// A task may hold this much even when memory is full, since dealing it would take more.
    pub granted_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { swap_rows: 1 << 17, table_rows: 1 << 25, granted_bytes: 1 << 20 }
    }
}

/// The rows of one input that come out without a partner.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Alone {
    None,
    Matched,
    Unmatched,
    /// All, each with its mark.
    Marked,
}

impl Alone {
    pub(super) fn of(kind: &JoinKind, side: Side) -> Self {
        match (kind, side) {
            (JoinKind::Full, _)
            | (JoinKind::Left | JoinKind::Anti, Side::Left)
            | (JoinKind::Right, Side::Right) => Alone::Unmatched,
            (JoinKind::Semi, Side::Left) => Alone::Matched,
            (JoinKind::Mark(_), Side::Left) => Alone::Marked,
            _ => Alone::None,
        }
    }

    pub(super) fn keeps_unmatched(self) -> bool {
        matches!(self, Alone::Unmatched | Alone::Marked)
    }
}

/// What comes out while one input is held and the other streams past it.
#[derive(Clone, Copy)]
pub(super) struct Roles {
    pub held: Side,
    pub gives_pairs: bool,
    pub of_held: Alone,
    pub of_streamed: Alone,
}

impl Recipe {
    pub(super) fn input(&self, side: Side) -> &Input {
        &self.inputs[side as usize]
    }

    pub(super) fn roles(&self, held: Side) -> Roles {
        Roles {
            held,
            gives_pairs: gives_pairs(&self.kind),
            of_held: Alone::of(&self.kind, held),
            of_streamed: Alone::of(&self.kind, opposite(held)),
        }
    }

    /// Whether the column is more than a key.
    pub(super) fn reads(&self, side: Side, position: usize) -> bool {
        self.outputs.iter().chain(&self.tested).any(|it| *it == Source::Column(side, position))
    }
}

pub(super) fn gives_pairs(kind: &JoinKind) -> bool {
    !matches!(kind, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_))
}

pub(super) fn opposite(side: Side) -> Side {
    if side == Side::Left { Side::Right } else { Side::Left }
}
