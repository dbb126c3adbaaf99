//! Asks for the text of later rows while the present one is worked on.
//!
//! Behind a filter, values lie too far apart for the processor to guess the next, and the wait for
//! a value's first byte takes as long as most functions do.

use arrow::array::{ByteView, GenericByteViewArray, MAX_INLINE_VIEW_LEN};
use arrow::datatypes::ByteViewType;

const ROWS_AHEAD: usize = 16;

/// The value of `row`, for a loop that goes on to the following rows.
#[inline(always)]
pub fn read_ahead<T: ByteViewType>(texts: &GenericByteViewArray<T>, row: usize) -> &T::Native {
    if let Some(view) = texts.views().get(row + ROWS_AHEAD).map(|view| ByteView::from(*view))
        && view.length > MAX_INLINE_VIEW_LEN
        && let Some(buffer) = texts.data_buffers().get(view.buffer_index as usize)
    {
        let start = buffer.as_ptr().wrapping_add(view.offset as usize);
        prefetch(start);
        prefetch(start.wrapping_add(view.length.min(64) as usize));
    }
    texts.value(row)
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code, reason = "the standard library has no safe prefetch")]
fn prefetch(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it faults on no address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: *const u8) {}
