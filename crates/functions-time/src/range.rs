//! Makes ranges, reads their bounds and relates them to each other.

use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, PrimitiveArray};
use collet_functions::{Arg, Builder, Call, Ret, Shape, builtin};
use collet_types::{Error, Result, TimeZone, Type, Value, ValueError, ValueResult, struct_array};

use crate::moment::Moment;

/// It holds its start but not its end. `None` is unbounded.
#[derive(Clone, Copy)]
pub struct Range<T> {
    pub start: Option<T>,
    pub end: Option<T>,
}

impl<T: Moment> Range<T> {
    fn to_value(self) -> Value {
        Value::Range(Box::new([self.start, self.end].map(bound_value)))
    }

    /// The end, in a form that sorts the unbounded one last.
    fn end_order(self) -> (bool, Option<T>) {
        (self.end.is_none(), self.end)
    }

    fn intersection(self, other: Self) -> Option<Self> {
        let start = self.start.max(other.start);
        let end = self.end_order().min(other.end_order()).1;
        (end.is_none() || start < end).then_some(Range { start, end })
    }
}

fn bound_value<T: Moment>(bound: Option<T>) -> Value {
    bound.map_or(Value::Null, T::into_value)
}

impl<T: Moment> fmt::Display for Range<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RANGE<{}>{}", T::TYPE, self.to_value().display(&TimeZone::UTC))
    }
}

impl<T: Moment> Arg for Range<T> {
    type State<'a> = [&'a PrimitiveArray<T::Arrow>; 2];
    type Item<'r> = Self;

    fn open<'a>(call: &Call<'a>, index: usize) -> Option<Self::State<'a>> {
        let [start, end] = call.args.get(index)?.array().as_struct_opt()?.columns() else {
            return None;
        };
        Some([start.as_primitive_opt()?, end.as_primitive_opt()?])
    }

    fn read<'a: 'r, 'r>(bounds: &'r mut Self::State<'a>, row: usize) -> ValueResult<Self> {
        let [start, end] =
            bounds.map(|bound| bound.is_valid(row).then(|| T::from_raw(bound.value(row))));
        Ok(Range { start, end })
    }
}

pub struct RangeBuilder<T: Ret> {
    bounds: [T::Builder; 2],
    nulls: NullBufferBuilder,
}

impl<T: Ret> Builder for RangeBuilder<T> {
    fn new(call: &Call<'_>, ty: &Type) -> Self {
        let bounds = [(); 2].map(|()| T::Builder::new(call, ty));
        Self { bounds, nulls: NullBufferBuilder::new(call.rows) }
    }

    fn push_null(&mut self) {
        self.bounds.iter_mut().for_each(Builder::push_null);
        self.nulls.append_null();
    }

    fn bytes(&self) -> usize {
        2 * self.bounds[0].bytes()
    }

    fn finish(mut self) -> ArrayRef {
        let rows = self.nulls.len();
        struct_array(self.bounds.map(Builder::finish).into(), self.nulls.finish(), rows)
    }
}

impl<T: Ret> Ret for Range<T> {
    type Builder = RangeBuilder<T>;

    #[inline]
    fn push_to(self, out: &mut RangeBuilder<T>) {
        self.start.push_to(&mut out.bounds[0]);
        self.end.push_to(&mut out.bounds[1]);
        out.nulls.append_non_null();
    }
}

/// The first `COUNT` arguments are ranges whose type must be known.
pub fn check_typed<const COUNT: usize>(shape: &Shape<'_>) -> Result<()> {
    if (0..COUNT).any(|index| shape.given_type(index).is_none()) {
        return Err(Error::invalid_query(
            "A literal NULL argument cannot be accepted in place of RANGE. \
             Add a CAST to specify the type like CAST(NULL AS RANGE<DATE>)",
        ));
    }
    Ok(())
}

/// Neither bound is coerced.
fn check_bounds(shape: &Shape<'_>) -> Result<()> {
    let fault = match (shape.given_type(0), shape.given_type(1)) {
        (None, None) => "at least one of RANGE() arguments must be typed",
        (Some(start), Some(end)) if start != end => "RANGE() arguments must be of the same type",
        (Some(Type::String(_)), _) | (_, Some(Type::String(_))) => {
            "RANGE() arguments must be DATE, DATETIME or TIMESTAMP, not STRING"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid_query(fault))
}

#[builtin("RANGE(T, T) -> RANGE<T>", for T in [DATE, DATETIME, TIMESTAMP], check = check_bounds)]
fn range<T: Moment>(start: Option<T>, end: Option<T>) -> ValueResult<Range<T>> {
    if end.is_some() && start >= end {
        Value::range(bound_value(start), bound_value(end), &T::TYPE)?;
    }
    Ok(Range { start, end })
}

#[builtin("RANGE_START(RANGE<T>) -> T", for T in [DATE, DATETIME, TIMESTAMP], check = check_typed::<1>)]
fn range_start<T>(range: Range<T>) -> Option<T> {
    range.start
}

#[builtin("RANGE_END(RANGE<T>) -> T", for T in [DATE, DATETIME, TIMESTAMP], check = check_typed::<1>)]
fn range_end<T>(range: Range<T>) -> Option<T> {
    range.end
}

#[builtin("RANGE_CONTAINS(RANGE<T>, RANGE<T>) -> BOOL", for T in [DATE, DATETIME, TIMESTAMP], check = check_typed::<1>)]
fn contains_range<T: Moment>(outer: Range<T>, inner: Range<T>) -> bool {
    outer.start <= inner.start && inner.end_order() <= outer.end_order()
}

#[builtin("RANGE_CONTAINS(RANGE<T>, T) -> BOOL", for T in [DATE, DATETIME, TIMESTAMP], check = check_typed::<1>)]
fn contains_value<T: Moment>(range: Range<T>, value: T) -> bool {
    range.start <= Some(value) && range.end.is_none_or(|end| value < end)
}

#[builtin("RANGE_OVERLAPS(RANGE<T>, RANGE<T>) -> BOOL", for T in [DATE, DATETIME, TIMESTAMP], check = check_typed::<2>)]
fn overlaps<T: Moment>(left: Range<T>, right: Range<T>) -> bool {
    left.intersection(right).is_some()
}

#[builtin("RANGE_INTERSECT(RANGE<T>, RANGE<T>) -> RANGE<T>", for T in [DATE, DATETIME, TIMESTAMP], check = check_typed::<1>)]
fn intersect<T: Moment>(left: Range<T>, right: Range<T>) -> ValueResult<Range<T>> {
    left.intersection(right).ok_or_else(|| {
        ValueError::new(format!(
            "Provided RANGE inputs: {left} and {right} do not overlap. Please check RANGE_OVERLAPS \
             before calling RANGE_INTERSECT"
        ))
    })
}
