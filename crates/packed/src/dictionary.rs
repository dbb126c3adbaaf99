//! Columns that are codes into a list of values.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DictionaryArray, UInt32Array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowDictionaryKeyType, DataType, UInt8Type, UInt16Type, UInt32Type};
use collet_types::Result;

use crate::numbers::map;
use crate::pick::take_nulls;
use crate::{bits_where, copy};

/// A dictionary, taken apart.
#[derive(Clone)]
pub struct Coded {
    /// UInt8, UInt16 or UInt32.
    pub codes: ArrayRef,
    pub values: ArrayRef,
}

/// Evaluates `$body` with `$typed` as the codes' own kind of array.
macro_rules! with_codes {
    ($codes:expr, $typed:ident => $body:expr) => {
        match $codes.data_type() {
            DataType::UInt8 => with_codes!(@as UInt8Type, $codes, $typed, $body),
            DataType::UInt16 => with_codes!(@as UInt16Type, $codes, $typed, $body),
            _ => with_codes!(@as UInt32Type, $codes, $typed, $body),
        }
    };
    (@as $arrow:ty, $codes:expr, $typed:ident, $body:expr) => {{
        let $typed = $codes.as_primitive::<$arrow>();
        $body
    }};
}

/// The rows of `values`, which may be a dictionary too, at `codes`. Values of a fixed width are
/// copied, since a code would be no smaller or quicker.
pub fn dictionary(codes: ArrayRef, values: &ArrayRef) -> Result<ArrayRef> {
    let coded = Coded { codes, values: values.clone() };
    let ty = values.data_type();
    if let Some(inner) = Coded::of(values) {
        return Ok(Coded { codes: copy(&inner.codes, &coded.rows())?, ..inner }.into_array());
    }
    if let Some(flags) = values.as_boolean_opt().filter(|flags| !flags.is_empty()) {
        let unknown = flags.nulls().map(|nulls| NullBuffer::new(coded.spread(nulls.inner())));
        let nulls = NullBuffer::union(unknown.as_ref(), coded.codes.nulls());
        return Ok(Arc::new(BooleanArray::new(coded.spread(flags.values()), nulls)));
    }
    if values.is_empty()
        || !(ty.is_nested() || matches!(ty, DataType::Utf8View | DataType::BinaryView))
    {
        return copy(values, &coded.rows());
    }
    if values.null_count() == 0 {
        return Ok(coded.into_array());
    }
    let rows = coded.rows();
    let codes = Arc::new(UInt32Array::new(rows.values().clone(), take_nulls(values, &rows)));
    Ok(Coded { codes, ..coded }.into_array())
}

impl Coded {
    pub fn of(array: &dyn Array) -> Option<Self> {
        let parts = array.as_any_dictionary_opt()?;
        Some(Self { codes: parts.keys().slice(0, array.len()), values: parts.values().clone() })
    }

    /// For codes that are NULL wherever their value is.
    #[allow(unsafe_code, reason = "Arrow's own check of the codes is far slower")]
    pub(crate) fn into_array(self) -> ArrayRef {
        fn build<K: ArrowDictionaryKeyType<Native: Ord>>(
            codes: &arrow::array::PrimitiveArray<K>,
            values: ArrayRef,
        ) -> ArrayRef {
            use arrow::datatypes::ArrowNativeType;
            let slots = &codes.values()[..];
            let most = crate::vectorized(
                #[inline(always)]
                || {
                    let mut most = K::Native::default();
                    for code in slots {
                        most = most.max(*code);
                    }
                    most
                },
            );
            if most.as_usize() >= values.len() {
                // Perhaps only under a NULL.
                return Arc::new(DictionaryArray::new(codes.clone(), values));
            }
            // SAFETY: every code names a value.
            Arc::new(unsafe { DictionaryArray::new_unchecked(codes.clone(), values) })
        }
        with_codes!(self.codes, codes => build(codes, self.values))
    }

    /// The codes in 32 bits.
    pub fn rows(&self) -> UInt32Array {
        fn widen<T: Copy + Into<u32>>(codes: &[T]) -> Vec<u32> {
            map(codes, Into::into)
        }
        if let Some(rows) = self.codes.as_primitive_opt() {
            return rows.clone();
        }
        let rows = with_codes!(self.codes, codes => widen(codes.values()));
        UInt32Array::new(rows.into(), self.codes.nulls().cloned())
    }

    /// For each row, the bit of its value.
    fn spread(&self, bits: &BooleanBuffer) -> BooleanBuffer {
        fn spread<T: Copy + Into<u32>>(codes: &[T], bits: &BooleanBuffer) -> BooleanBuffer {
            match bits.count_set_bits() {
                0 => BooleanBuffer::new_unset(codes.len()),
                set if 2 * set > bits.len() => !&spread(codes, &!bits),
                _ if bits.len() <= 32 => {
                    let word = bits.bit_chunks().remainder_bits() as u32;
                    bits_where(codes, move |code| word.wrapping_shr(code.into()) & 1 == 1)
                }
                1 => {
                    let only = bits.set_indices_u32().next().unwrap_or_default();
                    bits_where(codes, move |code| code.into() == only)
                }
                _ => {
                    let flags: Vec<bool> = bits.iter().collect();
                    let (flags, last) = (&flags[..], flags.len() - 1);
                    bits_where(codes, move |code| flags[last.min(code.into() as usize)])
                }
            }
        }
        with_codes!(self.codes, codes => spread(codes.values(), bits))
    }

    /// The same rows over only the values that they use, in order of first use. NULL is a value
    /// here, and no code is NULL.
    pub fn used(&self) -> Result<Coded> {
        if self.values.is_empty() {
            let codes = Arc::new(UInt32Array::from_value(0, self.codes.len()));
            return Ok(Coded { codes, values: new_null_array(self.values.data_type(), 1) });
        }
        let (mut codes, null) = (self.rows().values().to_vec(), self.values.len() as u32);
        if let Some(nulls) = self.codes.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| codes[row] = null);
        }
        let (mut numbers, mut used) = (vec![u32::MAX; null as usize + 1], vec![0; codes.len() + 1]);
        let mut count = 0;
        for code in &mut codes {
            let number = &mut numbers[*code as usize];
            used[count as usize] = *code;
            *number = count.min(*number);
            *code = *number;
            count += u32::from(*number == count);
        }
        used.truncate(count as usize);
        let nulls = self.codes.nulls().map(|_| bits_where(&used, |code| code != null).into());
        let values = copy(&self.values, &UInt32Array::new(used.into(), nulls))?;
        Ok(Coded { codes: Arc::new(UInt32Array::from(codes)), values })
    }
}
