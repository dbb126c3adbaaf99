//! What an aggregate function supplies: state for many groups at once.

use std::ops::Range;

use arrow::array::ArrayRef;
use collet_types::{Result, Type, Value};

use crate::Context;

/// One use of an aggregate or window function in a plan.
pub struct Binding<'a> {
    pub arg_types: &'a [Type],
    /// For each argument, its value if it is a literal.
    pub constants: &'a [Option<Value>],
    pub return_type: &'a Type,
    /// `IGNORE NULLS` or `RESPECT NULLS`, where the call states one.
    pub ignore_nulls: Option<bool>,
    pub safe: bool,
    pub context: &'a Context,
}

pub struct AggregateBody {
    pub create: fn(&Binding<'_>) -> Result<Box<dyn Accumulator>>,
    /// Whether the order of rows affects the result, so that ORDER BY and LIMIT apply.
    pub ordered: bool,
    pub allows_distinct: bool,
    /// Whether it takes `IGNORE NULLS` and `RESPECT NULLS`.
    pub allows_null_handling: bool,
}

/// The running state of groups `0..group_count`. `groups` has one entry for each row.
pub trait Accumulator: Send {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()>;

    /// Adds rows that `state` produced.
    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()>;

    /// The partial state of these groups, one row each.
    fn state(&mut self, groups: Range<usize>) -> Result<Vec<ArrayRef>>;

    /// The result of these groups. One that saw no row gives the result for empty input.
    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef>;

    fn allocated_bytes(&self) -> usize;
}
