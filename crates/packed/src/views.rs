//! Strings and bytes as views into shared buffers, and a growing list of them that copies no text.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, GenericByteViewArray, StringViewArray,
};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::ByteViewType;
use hashbrown::HashMap;

use crate::simd::prefetch;
use crate::{Footprint, bits_where, set_rows};

/// The longest value that lies in its view.
const INLINE_BYTES: u32 = 12;

/// An offset in a view has 32 bits.
const MAX_COPIED: usize = 1 << 30;

/// How many values ahead their text is asked for, since it may lie anywhere.
const LOOKAHEAD: usize = 16;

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

    #[inline(always)]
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

    /// Visits each row whose value is not inline.
    #[inline(always)]
    pub fn for_each_long(&self, mut visit: impl FnMut(usize, &[u8])) {
        if self.array.data_buffers().is_empty() {
            return;
        }
        let rows = set_rows(&bits_where(self.views(), |view| !Self::is_inline(view)));
        let text = |row: u32| long_text(self.views()[row as usize], self.array.data_buffers());
        for (at, row) in rows.iter().enumerate() {
            rows.get(at + LOOKAHEAD).inspect(|later| prefetch(text(**later)));
            visit(*row as usize, text(*row));
        }
    }
}

#[inline(always)]
fn long_text(view: u128, buffers: &[Buffer]) -> &[u8] {
    &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..][..view as u32 as usize]
}

/// The rows of all, with each buffer once. Arrow lists a buffer again for every array that shares
/// it, and that multiplies from one join to the next.
#[allow(unsafe_code, reason = "checking the views would read all of their text")]
pub(crate) fn join_views<T: ByteViewType>(
    arrays: &[ArrayRef],
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let mut views = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
    let (mut buffers, mut numbers) = (Vec::new(), HashMap::new());
    let mut renumberings: HashMap<_, Vec<u32>> = HashMap::new();
    for array in arrays.iter().map(|array| array.as_byte_view::<T>()) {
        let own = array.data_buffers();
        if own.is_empty() {
            views.extend_from_slice(array.views());
            continue;
        }
        let number = |buffer: &Buffer| {
            *numbers.entry((buffer.as_ptr(), buffer.len())).or_insert_with(|| {
                buffers.push(buffer.clone());
                buffers.len() as u32 - 1
            })
        };
        let new = renumberings
            .entry(own.as_ptr_range())
            .or_insert_with(|| own.iter().map(number).collect());
        views.extend(array.views().iter().map(|view| {
            let old = (view >> 64) as u32;
            let change = (old ^ new[(old as usize).min(new.len() - 1)])
                * u32::from(!Views::is_inline(*view));
            view ^ u128::from(change) << 64
        }));
    }
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == views.len()));
    // SAFETY: each view came from a valid array of this type, and points to the same bytes here.
    Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(views.into(), buffers, nulls) })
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
        let known = self.buffers.len();
        if is_copied {
            let mut text = Vec::new();
            for (view, row) in added.iter_mut().zip(rows).filter(|(it, _)| !Views::is_inline(**it))
            {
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
            for view in added {
                *view += u128::from(self.last_buffers as u64 * u64::from(!Views::is_inline(*view)))
                    << 64;
            }
        }
        self.buffers[known..].iter().for_each(|buffer| self.footprint.add_buffer(buffer));
    }

    /// Calls `differs` with each row of `other` whose value is not at the place that it is paired with.
    #[inline(always)]
    pub fn check(
        &self,
        other: &Views,
        pairs: impl Iterator<Item = (usize, usize)>,
        mut differs: impl FnMut(usize),
    ) {
        let (ours, theirs) = (&self.views[..], &other.views()[..]);
        if self.buffers.is_empty() {
            return pairs
                .filter(|(row, at)| ours[*at] != theirs[*row])
                .for_each(|(row, _)| differs(row));
        }
        let (mut long, mut count) =
            (vec![(0, 0); pairs.size_hint().1.unwrap_or(theirs.len()) + 1], 0);
        for (row, at) in pairs {
            // The low half has the length and the first bytes.
            let (difference, is_inline) = (ours[at] ^ theirs[row], Views::is_inline(ours[at]));
            if (difference as u64 != 0) | (is_inline & (difference != 0)) {
                differs(row);
                continue;
            }
            long[count] = (row as u32, at as u32);
            count += usize::from(!is_inline);
        }
        let texts = |(row, at): (u32, u32)| {
            (
                long_text(ours[at as usize], &self.buffers),
                long_text(theirs[row as usize], other.array.data_buffers()),
            )
        };
        // A row that has just been added shares its text, which then need not be read.
        let mut unshared = 0;
        for at in 0..count {
            let (ours, theirs) = texts(long[at]);
            long[unshared] = long[at];
            unshared += usize::from(ours.as_ptr() != theirs.as_ptr());
        }
        let long = &long[..unshared];
        for (at, pair) in long.iter().enumerate() {
            if let Some((ours, theirs)) = long.get(at + LOOKAHEAD).copied().map(texts) {
                prefetch(ours);
                prefetch(theirs);
            }
            let (ours, theirs) = texts(*pair);
            if ours != theirs {
                differs(pair.0 as usize);
            }
        }
    }

    pub fn reserve(&mut self, more: usize) {
        self.views.reserve(more);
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
