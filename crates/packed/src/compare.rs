//! Comparisons of numbers, in the width that they are stored in.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use collet_types::CompareOp::{self, Distinct, Eq, Gt, GtEq, Lt, LtEq, NotDistinct, NotEq};

use crate::numbers::constant_units;
use crate::simd::pairs_where;
use crate::{Numbers, Units, bits_where, with_units};

/// `None` if the column holds no [`Numbers`], or NULLs would need more than to be passed on.
pub fn compare_to_constant(
    op: CompareOp,
    column: &ArrayRef,
    constant: &ArrayRef,
) -> Option<BooleanArray> {
    let numbers = Numbers::of(column)?;
    let (units, unit) = (constant_units(constant)?, i128::from(numbers.unit()));
    let (floor, ceiling) = (units.div_euclid(unit), -(-units).div_euclid(unit));
    let (least, most) = match op {
        Eq | NotEq => (ceiling, floor),
        Lt => (i128::MIN, ceiling - 1),
        LtEq => (i128::MIN, floor),
        Gt => (floor + 1, i128::MAX),
        GtEq => (ceiling, i128::MAX),
        Distinct | NotDistinct => return None,
    };
    let within = with_units!(&numbers.units, values => within(values, least, most));
    Some(BooleanArray::new(if op == NotEq { !&within } else { within }, column.nulls().cloned()))
}

fn within<T: Copy + Ord + TryFrom<i128>>(values: &[T], least: i128, most: i128) -> BooleanBuffer {
    let limit = 1 << (8 * size_of::<T>() - 1);
    match (T::try_from(least.max(-limit)), T::try_from(most.min(limit - 1))) {
        (Ok(least), Ok(most)) => {
            bits_where(values, move |value| (least <= value) & (value <= most))
        }
        _ => BooleanBuffer::new_unset(values.len()),
    }
}

/// `None` as for [`compare_to_constant`], or if their units differ.
pub fn compare_columns(op: CompareOp, left: &ArrayRef, right: &ArrayRef) -> Option<BooleanArray> {
    let (a, b) = Numbers::of(left).zip(Numbers::of(right)).filter(|(a, b)| a.scale == b.scale)?;
    let bits = match (&a.units, &b.units) {
        (Units::I32(a), Units::I32(b)) => pairs(op, a, b),
        _ => pairs(op, &a.words(), &b.words()),
    };
    Some(BooleanArray::new(bits?, NullBuffer::union(left.nulls(), right.nulls())))
}

fn pairs<T: Copy + Ord>(op: CompareOp, left: &[T], right: &[T]) -> Option<BooleanBuffer> {
    Some(match op {
        Eq => pairs_where(left, right, |a, b| a == b),
        Lt => pairs_where(left, right, |a, b| a < b),
        NotEq => !&pairs(Eq, left, right)?,
        GtEq => !&pairs(Lt, left, right)?,
        Gt | LtEq => pairs(op.flipped(), right, left)?,
        Distinct | NotDistinct => return None,
    })
}
