//! SQL's comparison operators over arrays.
//!
//! Arrow's kernels serve wherever its order is SQL's. It orders floats totally, so that NaN equals
//! itself and the zeros differ; those, and nested types, are compared here.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::cmp;
use arrow::compute::{SortOptions, and_kleene, not};

use crate::{CompareOp, Error, Native, Result, StructField, Type, key_type, to_key};

/// The longest text that a view holds inline.
const INLINE_BYTES: u32 = 12;

/// One side of a comparison. A constant has one row, which stands for all.
struct Operand {
    array: ArrayRef,
    is_constant: bool,
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_constant)
    }
}

impl Operand {
    fn with(&self, array: ArrayRef) -> Operand {
        Operand { array, is_constant: self.is_constant }
    }

    fn key(&self, ty: &Type) -> Result<Operand> {
        Ok(self.with(to_key(ty, &self.array)?))
    }

    fn nulls(&self, rows: usize) -> Option<NullBuffer> {
        if self.is_constant {
            self.array.is_null(0).then(|| NullBuffer::new_null(rows))
        } else {
            self.array.nulls().cloned()
        }
    }
}

/// Compares two operands of type `ty`. Two constants give one row.
pub fn compare(
    op: CompareOp,
    ty: &Type,
    left: &dyn Datum,
    right: &dyn Datum,
) -> Result<BooleanArray> {
    let [left, right] = [left.get(), right.get()]
        .map(|(array, is_constant)| Operand { array: array.slice(0, array.len()), is_constant });
    match (left.is_constant, right.is_constant) {
        (true, false) => compare_operands(op.flipped(), ty, &right, &left),
        (false, false) if left.array.len() != right.array.len() => {
            Err(Error::internal("compared columns differ in length"))
        }
        _ => compare_operands(op, ty, &left, &right),
    }
}

/// `left` is constant only if `right` is too.
fn compare_operands(
    op: CompareOp,
    ty: &Type,
    left: &Operand,
    right: &Operand,
) -> Result<BooleanArray> {
    use CompareOp::{Distinct, Eq, NotDistinct, NotEq};
    let rows = left.array.len();
    let nulls = || NullBuffer::union(left.array.nulls(), right.nulls(rows).as_ref());
    Ok(match (ty, op) {
        (Type::Array(_) | Type::Struct(_), Distinct | NotDistinct) => {
            let (left_key, right_key) = (left.key(ty)?.array, right.key(ty)?.array);
            let order = make_comparator(&left_key, &right_key, SortOptions::default())?;
            let step = usize::from(!right.is_constant);
            BooleanBuffer::collect_bool(rows, |row| op.holds(order(row, row * step))).into()
        }
        (Type::Struct(fields), Eq | NotEq) => {
            let (values, unknown) = fields_equal(fields, left, right)?.into_parts();
            let equal =
                BooleanArray::new(values, NullBuffer::union(unknown.as_ref(), nulls().as_ref()));
            if op == Eq { equal } else { not(&equal)? }
        }
        (Type::Array(_) | Type::Struct(_), _) => {
            return Err(Error::internal(format!("{} on {ty}", op.symbol())));
        }
        (Type::Float64, _) if !matches!(op, Distinct | NotDistinct) => {
            BooleanArray::new(compare_floats(op, left, right), nulls())
        }
        _ if key_type(ty).is_some() => compare_plain(op, &left.key(ty)?, &right.key(ty)?)?,
        (Type::String(_), Eq | NotEq) if is_inline_constant(right) => {
            let [left, right] = [left, right].map(|side| side.array.as_string_view().views());
            let equal = pack(left, &right[..1], |a, b| a == b);
            BooleanArray::new(if op == Eq { equal } else { !&equal }, nulls())
        }
        _ => compare_plain(op, left, right)?,
    })
}

/// An inline view is padded with zeros, so two are equal exactly when their texts are.
fn is_inline_constant(operand: &Operand) -> bool {
    operand.is_constant && operand.array.as_string_view().views()[0] as u32 <= INLINE_BYTES
}

fn fields_equal(fields: &[StructField], left: &Operand, right: &Operand) -> Result<BooleanArray> {
    let mut equal = BooleanArray::from(BooleanBuffer::new_set(left.array.len()));
    for (index, field) in fields.iter().enumerate() {
        let [left, right] =
            [left, right].map(|side| side.with(side.array.as_struct().column(index).clone()));
        equal = and_kleene(&equal, &compare_operands(CompareOp::Eq, &field.ty, &left, &right)?)?;
    }
    Ok(equal)
}

fn compare_floats(op: CompareOp, left: &Operand, right: &Operand) -> BooleanBuffer {
    let (left, right) = (f64::slots(&left.array), f64::slots(&right.array));
    match op {
        CompareOp::Lt => pack(left, right, |a, b| a < b),
        CompareOp::LtEq => pack(left, right, |a, b| a <= b),
        CompareOp::Gt => pack(left, right, |a, b| a > b),
        CompareOp::GtEq => pack(left, right, |a, b| a >= b),
        CompareOp::NotEq => pack(left, right, |a, b| a != b),
        _ => pack(left, right, |a, b| a == b),
    }
}

/// Tests each pair, a word of bits at a time. A single value on the right pairs with every row.
fn pack<T: Copy>(left: &[T], right: &[T], test: impl Fn(T, T) -> bool) -> BooleanBuffer {
    fn word(bits: impl Iterator<Item = bool>) -> u64 {
        bits.enumerate().fold(0, |word, (at, bit)| word | u64::from(bit) << at).to_le()
    }
    let words: Vec<u64> = match *right {
        [constant] => left.chunks(64).map(|a| word(a.iter().map(|&a| test(a, constant)))).collect(),
        _ => {
            let chunks = left.chunks(64).zip(right.chunks(64));
            chunks.map(|(a, b)| word(a.iter().zip(b).map(|(&a, &b)| test(a, b)))).collect()
        }
    };
    BooleanBuffer::new(words.into(), 0, left.len())
}

fn compare_plain(op: CompareOp, left: &Operand, right: &Operand) -> Result<BooleanArray> {
    let kernel = match op {
        CompareOp::Eq => cmp::eq,
        CompareOp::NotEq => cmp::neq,
        CompareOp::Lt => cmp::lt,
        CompareOp::LtEq => cmp::lt_eq,
        CompareOp::Gt => cmp::gt,
        CompareOp::GtEq => cmp::gt_eq,
        CompareOp::Distinct => cmp::distinct,
        CompareOp::NotDistinct => cmp::not_distinct,
    };
    Ok(kernel(left, right)?)
}
