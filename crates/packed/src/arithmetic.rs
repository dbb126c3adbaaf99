//! Sums, differences and products of INT64 and NUMERIC in 64 bits, where the sizes of a batch's
//! values prove them exact. Any other batch is declined, so nothing here rounds or fails.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Datum, Decimal64Array, Int64Array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use collet_types::Numeric;

use crate::numbers::constant_units;
use crate::{Numbers, vectorized};

/// Two values of this many bits can be added.
const SAFE_BITS: u32 = 61;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
}

struct Operand {
    /// One for a constant.
    words: ScalarBuffer<i64>,
    scale: Option<u32>,
    nulls: Option<NullBuffer>,
}

impl Operand {
    fn of(datum: &dyn Datum) -> Option<Self> {
        let (array, is_constant) = datum.get();
        if !(is_constant && matches!(array.data_type(), DataType::Decimal128(..))) {
            let numbers = Numbers::of(array).filter(|_| !is_constant || array.is_valid(0))?;
            let nulls = array.nulls().filter(|_| !is_constant).cloned();
            return Some(Self { words: numbers.words(), scale: numbers.scale, nulls });
        }
        let (mut units, mut scale) = (constant_units(&array.slice(0, 1))?, Numeric::SCALE);
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        Some(Self { words: vec![units.try_into().ok()?].into(), scale: Some(scale), nulls: None })
    }
}

impl Arithmetic {
    /// For operands of one type, of which at least one is a column.
    pub fn apply(self, left: &dyn Datum, right: &dyn Datum) -> Option<ArrayRef> {
        let (left, right) = (Operand::of(left)?, Operand::of(right)?);
        let (left_scale, right_scale) = (left.scale.unwrap_or(0), right.scale.unwrap_or(0));
        let (words, scale, needed_bits) = if self == Self::Multiply {
            let (words, [a, b]) = combine(&left.words, &right.words, i64::wrapping_mul);
            (words, left_scale + right_scale, a + b)
        } else {
            let scale = left_scale.max(right_scale);
            let [j, k] = [left_scale, right_scale].map(|own| 10i64.pow(scale - own));
            let signed = if self == Self::Add { k } else { -k };
            let add = move |a: i64, b: i64| a.wrapping_mul(j).wrapping_add(b.wrapping_mul(signed));
            let (words, [a, b]) = combine(&left.words, &right.words, add);
            (words, scale, (a + bits(j - 1)).max(b + bits(k - 1)))
        };
        let nulls = NullBuffer::union(left.nulls.as_ref(), right.nulls.as_ref());
        (needed_bits <= SAFE_BITS && scale <= Numeric::SCALE).then(|| match left.scale {
            Some(_) => decimals(words.into(), scale, nulls),
            None => Arc::new(Int64Array::new(words.into(), nulls)),
        })
    }
}

/// An INT64 column as NUMERIC.
pub fn as_numeric(integers: &ArrayRef) -> Option<ArrayRef> {
    Some(decimals(Numbers::of(integers)?.words(), 0, integers.nulls().cloned()))
}

pub(crate) fn decimals(
    words: ScalarBuffer<i64>,
    scale: u32,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(Decimal64Array::new(words, nulls).with_data_type(DataType::Decimal64(18, scale as i8)))
}

/// The results, and for each side a power of two that none of its values exceeds in size.
#[inline(always)]
fn combine(left: &[i64], right: &[i64], op: impl Fn(i64, i64) -> i64) -> (Vec<i64>, [u32; 2]) {
    let mut results = vec![0; if left.len() == 1 { right.len() } else { left.len() }];
    let slots = &mut results[..];
    let sizes = vectorized(
        #[inline(always)]
        move || {
            let (mut left_size, mut right_size) = (0, 0);
            macro_rules! each {
                ($pairs:expr) => {
                    for (result, (a, b)) in slots.iter_mut().zip($pairs) {
                        *result = op(a, b);
                        left_size |= a ^ (a >> 63);
                        right_size |= b ^ (b >> 63);
                    }
                };
            }
            match (left, right) {
                (&[a], _) => each!(right.iter().map(|b| (a, *b))),
                (_, &[b]) => each!(left.iter().map(|a| (*a, b))),
                _ => each!(left.iter().zip(right).map(|(a, b)| (*a, *b))),
            }
            [left_size, right_size]
        },
    );
    (results, sizes.map(bits))
}

fn bits(size: i64) -> u32 {
    i64::BITS - size.leading_zeros()
}
