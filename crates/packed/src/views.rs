//! Strings and bytes as views into shared buffers, and a growing list of them that copies no text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};

use crate::Footprint;

/// The longest value that lies in its view.
const INLINE_BYTES: u32 = 12;

/// An offset in a view has 32 bits.
const MAX_COPIED: usize = 1 << 30;

pub struct Views {
    array: BinaryViewArray,
    is_text: bool,
}

impl Views {
    pub fn of(array: &dyn Array) -> Option<Self> {
        Some(match array.as_string_view_opt() {
            Some(text) => Self { array: text.clone().to_binary_view(), is_text: true },
            None => Self { array: array.as_binary_view_opt()?.clone(), is_text: false },
        })
    }

    pub fn views(&self) -> &ScalarBuffer<u128> {
        self.array.views()
    }

    /// Whether the view holds its value, padded with zeros.
    #[inline(always)]
    pub fn is_inline(view: u128) -> bool {
        view as u32 <= INLINE_BYTES
    }

    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        self.array.value(row)
    }
}

#[derive(Default)]
pub struct ViewList {
    views: Vec<u128>,
    buffers: Vec<Buffer>,
    /// Where the buffers of the last rows start, which the next rows often share.
    last_buffers: usize,
    has_bytes: bool,
    footprint: Footprint,
}

impl ViewList {
    /// Adds these rows. If they are few of many, their text is copied, so that it alone is kept.
    pub fn extend(&mut self, from: &Views, rows: &[u32]) {
        self.has_bytes |= !from.is_text;
        let (start, views) = (self.views.len(), &from.views()[..]);
        self.views.extend(rows.iter().map(|row| views[*row as usize]));
        let added = &mut self.views[start..];
        if added.iter().all(|view| Views::is_inline(*view)) {
            return;
        }
        let (theirs, ours) = (from.array.data_buffers(), &self.buffers[self.last_buffers..]);
        let is_known =
            theirs.len() <= ours.len() && theirs.iter().zip(ours).all(|(a, b)| a.ptr_eq(b));
        let text_bytes = || added.iter().map(|view| *view as u32 as usize).sum::<usize>();
        let is_copied = !is_known && rows.len() * 16 < views.len() && text_bytes() <= MAX_COPIED;
        let long = added.iter_mut().zip(rows).filter(|(view, _)| !Views::is_inline(**view));
        let known = self.buffers.len();
        if is_copied {
            let mut text = Vec::new();
            for (view, row) in long {
                *view =
                    u128::from(*view as u64) | (known as u128) << 64 | (text.len() as u128) << 96;
                text.extend_from_slice(from.bytes(*row as usize));
            }
            self.buffers.push(text.into());
        } else {
            if !is_known {
                self.last_buffers = known;
                self.buffers.extend_from_slice(theirs);
            }
            long.for_each(|(view, _)| *view += (self.last_buffers as u128) << 64);
        }
        self.buffers[known..].iter().for_each(|buffer| self.footprint.add_buffer(buffer));
    }

    #[inline(always)]
    pub fn equals(&self, at: usize, other: &Views, row: usize) -> bool {
        let (ours, theirs) = (self.views[at], other.views()[row]);
        if Views::is_inline(ours) {
            return ours == theirs;
        }
        // The length and the first bytes.
        ours as u64 == theirs as u64 && {
            let (buffer, start) =
                (&self.buffers[(ours >> 64) as u32 as usize], (ours >> 96) as usize);
            let (ours, theirs) = (&buffer[start..][..ours as u32 as usize], other.bytes(row));
            std::ptr::eq(ours, theirs) || ours == theirs
        }
    }

    pub fn bytes(&self) -> usize {
        self.views.capacity() * size_of::<u128>() + self.footprint.bytes()
    }

    /// Text if that is wanted, and no row was bytes.
    #[allow(unsafe_code, reason = "checking the views would read all of their text")]
    pub fn finish(self, as_text: bool, nulls: Option<NullBuffer>) -> ArrayRef {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        let (views, buffers) = (self.views.into(), self.buffers);
        // SAFETY: each view came from a valid array, and `extend` pointed it to the same bytes here.
        unsafe {
            match as_text && !self.has_bytes {
                true => Arc::new(StringViewArray::new_unchecked(views, buffers, nulls)),
                false => Arc::new(BinaryViewArray::new_unchecked(views, buffers, nulls)),
            }
        }
    }
}
