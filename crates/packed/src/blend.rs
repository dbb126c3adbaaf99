//! Chooses between two columns row by row, without a branch.

use arrow::array::{ArrayRef, Datum};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::ArrowNativeType;

use crate::slots::{primitive, with_width};
use crate::vectorized;

/// `chosen` where the bit is set, and `other` elsewhere. `None` unless both are numbers of one type.
pub fn blend(mask: &BooleanBuffer, chosen: &dyn Datum, other: &dyn Datum) -> Option<ArrayRef> {
    let (ty, rows) = (chosen.get().0.data_type(), mask.len());
    let width = ty.primitive_width().filter(|_| other.get().0.data_type() == ty)?;
    let valid = |side: &dyn Datum| match side.get() {
        (array, _) if array.null_count() == 0 => BooleanBuffer::new_set(rows),
        (array, false) => {
            array.nulls().map_or_else(|| BooleanBuffer::new_set(rows), |it| it.inner().clone())
        }
        (_, true) => BooleanBuffer::new_unset(rows),
    };
    let nulls = NullBuffer::new(&(mask & &valid(chosen)) | &(&!mask & &valid(other)));
    let [a, b] = [chosen, other].map(|side| side.get().0.to_data());
    let slots =
        with_width!(width, T => slots::<T>(mask, &a.buffer(0)[..a.len()], &b.buffer(0)[..b.len()]));
    primitive(ty, slots, Some(nulls).filter(|nulls| nulls.null_count() > 0))
}

/// A side with one value has it for every row.
fn slots<T: ArrowNativeType>(mask: &BooleanBuffer, chosen: &[T], other: &[T]) -> Buffer {
    let mut results = if let [only] = other { vec![*only; mask.len()] } else { other.to_vec() };
    let (constant, slots) = ([chosen.first().copied().unwrap_or_default(); 64], &mut results[..]);
    vectorized(
        #[inline(always)]
        move || {
            for (part, (slots, word)) in
                slots.chunks_mut(64).zip(mask.bit_chunks().iter_padded()).enumerate()
            {
                let values = if chosen.len() == 1 { &constant[..] } else { &chosen[64 * part..] };
                for (at, (slot, value)) in slots.iter_mut().zip(values).enumerate() {
                    *slot = std::hint::select_unpredictable(word >> at & 1 == 1, *value, *slot);
                }
            }
        },
    );
    Buffer::from_vec(results)
}
