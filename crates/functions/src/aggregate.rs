//! What an aggregate function supplies: state for many groups at once.
//!
//! A function knows nothing of DISTINCT, HAVING, ORDER BY, LIMIT or `SAFE.`: [`accumulator`] adds
//! them around it.

mod collect;
mod grouping;
mod groups;
mod keys;
mod modifiers;
mod safe;

use std::ops::Range;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::take_arrays;
use collet_types::{Error, Result, Type, Value};

pub use self::collect::Collecting;
pub use self::grouping::Grouping;
pub use self::groups::{Groups, compact, filter_rows, retained_bytes};
pub use self::keys::{KeyBytes, KeyIndex};
pub use self::modifiers::{Modifiers, accumulator, modified};
use crate::Context;

/// One use of an aggregate or window function in a plan.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub arg_types: &'a [Type],
    /// For each argument, its value if it is a constant.
    pub constants: &'a [Option<Value>],
    pub return_type: &'a Type,
    /// `IGNORE NULLS` or `RESPECT NULLS`, where the call states one.
    pub ignore_nulls: Option<bool>,
    pub safe: bool,
    pub context: &'a Context,
}

impl<'a> Binding<'a> {
    /// The value of an argument of `function` that must be the same for every row.
    pub fn constant(&self, function: &str, index: usize) -> Result<&'a Value> {
        self.constants.get(index).and_then(Option::as_ref).ok_or_else(|| {
            Error::invalid_query(format!(
                "Argument {} to {function} must be a literal or query parameter",
                index + 1
            ))
        })
    }
}

/// A [`Binding`] that can be kept.
#[derive(Clone, Debug)]
pub struct OwnedBinding {
    pub arg_types: Vec<Type>,
    pub constants: Vec<Option<Value>>,
    pub return_type: Type,
    pub ignore_nulls: Option<bool>,
    pub safe: bool,
    pub context: Context,
}

impl OwnedBinding {
    pub fn binding(&self) -> Binding<'_> {
        Binding {
            arg_types: &self.arg_types,
            constants: &self.constants,
            return_type: &self.return_type,
            ignore_nulls: self.ignore_nulls,
            safe: self.safe,
            context: &self.context,
        }
    }
}

impl From<&Binding<'_>> for OwnedBinding {
    fn from(binding: &Binding<'_>) -> Self {
        Self {
            arg_types: binding.arg_types.to_vec(),
            constants: binding.constants.to_vec(),
            return_type: binding.return_type.clone(),
            ignore_nulls: binding.ignore_nulls,
            safe: binding.safe,
            context: binding.context.clone(),
        }
    }
}

/// Checks the constant arguments and makes empty state.
pub type Create = fn(&Binding<'_>) -> Result<Box<dyn Accumulator>>;

/// Which OVER clauses an aggregate takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Over {
    AnyFrame,
    /// Neither ORDER BY nor a frame.
    WholePartition,
    Forbidden,
}

#[derive(Clone, Copy)]
pub struct AggregateBody {
    pub create: Create,
    /// Whether the order of rows affects the result, so that ORDER BY and LIMIT apply.
    pub ordered: bool,
    pub allows_distinct: bool,
    /// Whether it takes `IGNORE NULLS` and `RESPECT NULLS`.
    pub allows_null_handling: bool,
    /// Whether a NULL first argument counts, where the call does not say.
    pub keeps_nulls: bool,
    pub over: Over,
}

impl AggregateBody {
    /// An aggregate like SUM: it skips NULLs, and takes DISTINCT and any window frame.
    pub const fn new(create: Create) -> Self {
        Self {
            create,
            ordered: false,
            allows_distinct: true,
            allows_null_handling: false,
            keeps_nulls: false,
            over: Over::AnyFrame,
        }
    }
}

/// The running state of groups `0..group_count`. `groups` has one entry for each row.
///
/// Invariant: only `finish` fails on a row's values, so that `SAFE.` can tell which group failed.
/// Invariant: `state` and `finish` leave every group as it was.
pub trait Accumulator: Send + Sync {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()>;

    /// A hint of how many groups it will have.
    fn reserve(&mut self, _group_count: usize) {}

    /// As `update`, for arguments that may be packed.
    fn update_packed(&mut self, args: &[ArrayRef], rows: &Grouping<'_>) -> Result<()> {
        self.update(&collet_packed::unpack_all(args)?, rows.groups, rows.group_count)
    }

    /// Makes each frame of rows a group of this empty accumulator. The frames' starts never
    /// decrease, nor do their ends. The default reads a row once for each frame that holds it.
    fn update_frames(&mut self, args: &[ArrayRef], frames: &[Range<usize>]) -> Result<()> {
        const CHUNK_ROWS: usize = 8192;
        let mut members = frames
            .iter()
            .enumerate()
            .flat_map(|(group, frame)| frame.clone().map(move |row| (row as u64, group)));
        loop {
            let (rows, groups): (Vec<_>, Vec<_>) = members.by_ref().take(CHUNK_ROWS).unzip();
            if rows.is_empty() {
                return Ok(());
            }
            let args = take_arrays(args, &UInt64Array::from(rows), None)?;
            self.update(&args, &groups, frames.len())?;
        }
    }

    /// Adds rows that `state` produced.
    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()>;

    /// The partial state of these groups, one row each. Its Arrow types never change.
    fn state(&mut self, groups: Range<usize>) -> Result<Vec<ArrayRef>>;

    /// The result of these groups. One that saw no row gives the result for empty input.
    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef>;

    /// Called after every batch, so it must not walk the groups.
    fn allocated_bytes(&self) -> usize;
}
