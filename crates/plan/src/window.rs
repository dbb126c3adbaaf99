//! Window function calls and their frames.

use collet_types::Value;

use crate::{AggregateCall, Column, Expr, Plan, SortKey};

/// The input's columns, then one for each call. The calls share a partitioning and an order.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub input: Plan,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub calls: Vec<(Column, WindowCall)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    /// Of an aggregate or a window function. It has no `having`, `order` or `limit`.
    pub call: AggregateCall,
    /// Always stated, also where the query left it to the default.
    pub frame: Frame,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
}

/// An offset is neither NULL nor negative. It is INT64 for ROWS, and of the order key's type for RANGE.
#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Value),
    CurrentRow,
    Following(Value),
    UnboundedFollowing,
}

impl Frame {
    pub const WHOLE_PARTITION: Frame = Frame {
        unit: FrameUnit::Rows,
        start: FrameBound::UnboundedPreceding,
        end: FrameBound::UnboundedFollowing,
    };
}
