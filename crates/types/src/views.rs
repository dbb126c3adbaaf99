//! Builds arrays of STRING or BYTES, copying a value only if it must.
//!
//! Arrow's builder calls `memcpy` for the shortest value, and checks the UTF-8 of each one that it
//! shares. Here the type of a value is the proof of that.

use std::marker::PhantomData;

use arrow::array::{ByteView, GenericByteViewArray, MAX_INLINE_VIEW_LEN};
use arrow::buffer::Buffer;
use arrow::datatypes::ByteViewType;

use crate::{NullRows, read_ahead};

const INLINE_BYTES: usize = MAX_INLINE_VIEW_LEN as usize;
const FIRST_BLOCK_BYTES: usize = 4 << 10;
const LARGEST_BLOCK_BYTES: usize = 1 << 20;

/// A buffer that values may be borrowed from.
struct Source {
    buffer: Buffer,
    /// Its place among the blocks, once a view points into it.
    block: Option<u32>,
}

impl Source {
    #[inline]
    fn offset_of(&self, bytes: &[u8]) -> Option<usize> {
        let offset = bytes.as_ptr().addr().checked_sub(self.buffer.as_ptr().addr())?;
        (offset + bytes.len() <= self.buffer.len().min(u32::MAX as usize)).then_some(offset)
    }
}

pub struct ViewBuilder<T: ByteViewType> {
    views: Vec<u128>,
    nulls: NullRows,
    /// The place of `open` holds an empty buffer until it is closed.
    blocks: Vec<Buffer>,
    open: Vec<u8>,
    open_block: u32,
    copied_bytes: usize,
    /// In order of address.
    sources: Vec<Source>,
    last_source: usize,
    /// Applied to whole blocks, which is quicker than to each value.
    recase: Option<fn(&mut [u8])>,
    text: PhantomData<T>,
}

impl<T: ByteViewType> ViewBuilder<T> {
    pub fn new(rows: usize) -> Self {
        Self {
            views: Vec::with_capacity(rows),
            nulls: NullRows::default(),
            blocks: Vec::new(),
            open: Vec::new(),
            open_block: 0,
            copied_bytes: 0,
            sources: Vec::new(),
            last_source: 0,
            recase: None,
            text: PhantomData,
        }
    }

    /// One whose `share` points into `buffers`.
    pub fn sharing(rows: usize, buffers: &[Buffer]) -> Self {
        let source = |buffer: &Buffer| Source { buffer: buffer.clone(), block: None };
        let mut sources: Vec<_> = buffers.iter().map(source).collect();
        sources.sort_unstable_by_key(|source| (source.buffer.as_ptr(), source.buffer.len()));
        Self { sources, ..Self::new(rows) }
    }

    /// One that brings all ASCII letters to one case.
    pub fn in_ascii_case(rows: usize, is_upper: bool) -> Self {
        let recase: fn(&mut [u8]) =
            if is_upper { <[u8]>::make_ascii_uppercase } else { <[u8]>::make_ascii_lowercase };
        Self { recase: Some(recase), ..Self::new(rows) }
    }

    /// The memory of the values so far, without what they share.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of_val(self.views.as_slice()) + self.copied_bytes
    }

    #[inline]
    pub fn push_null(&mut self) {
        self.nulls.add(self.views.len());
        self.views.push(0);
    }

    /// Appends the value of an earlier row, which is not NULL.
    #[inline]
    pub fn repeat(&mut self, row: usize) {
        self.views.push(self.views[row]);
    }

    #[inline(always)]
    pub fn copy(&mut self, value: &T::Native) {
        let bytes: &[u8] = value.as_ref();
        let view = if bytes.len() <= INLINE_BYTES { inline_view(bytes) } else { self.store(bytes) };
        self.views.push(view);
    }

    /// As `copy`, unless the value lies in one of the shared buffers.
    #[inline(always)]
    pub fn share(&mut self, value: &T::Native) {
        let bytes: &[u8] = value.as_ref();
        let view = if bytes.len() <= INLINE_BYTES {
            inline_view(bytes)
        } else if let Some(source @ Source { block: Some(block), .. }) =
            self.sources.get(self.last_source)
            && let Some(offset) = source.offset_of(bytes)
        {
            long_view(bytes, *block, offset)
        } else {
            self.find_source(bytes).unwrap_or_else(|| self.store(bytes))
        };
        self.views.push(view);
    }

    /// Appends the values of some rows as one, of `size` bytes in all.
    #[inline]
    pub fn concatenate<'a>(
        &mut self,
        parts: impl Iterator<Item = (&'a GenericByteViewArray<T>, usize)>,
        size: usize,
    ) {
        if size + INLINE_BYTES > self.open.capacity() - self.open.len() {
            self.open_block_for(size + INLINE_BYTES);
        }
        let offset = self.open.len();
        for (texts, row) in parts {
            let view = texts.views()[row];
            if view as u32 <= MAX_INLINE_VIEW_LEN {
                // A copy of a fixed size is no call.
                let end = self.open.len() + view as u32 as usize;
                self.open.extend_from_slice(&view.to_le_bytes()[4..]);
                self.open.truncate(end);
            } else {
                self.open.extend_from_slice(read_ahead(texts, row).as_ref());
            }
        }
        let bytes = &self.open[offset..];
        assert!(bytes.len() == size, "the parts have another size");
        if size <= INLINE_BYTES {
            self.views.push(inline_view(bytes));
            self.open.truncate(offset);
        } else {
            self.views.push(long_view(bytes, self.open_block, offset));
            self.copied_bytes += size;
        }
    }

    fn find_source(&mut self, bytes: &[u8]) -> Option<u128> {
        let after = self.sources.partition_point(|source| source.buffer.as_ptr() <= bytes.as_ptr());
        let source = &mut self.sources[after.checked_sub(1)?];
        let offset = source.offset_of(bytes)?;
        let block = *source.block.get_or_insert_with(|| {
            self.blocks.push(source.buffer.clone());
            self.blocks.len() as u32 - 1
        });
        self.last_source = after - 1;
        Some(long_view(bytes, block, offset))
    }

    #[inline]
    fn store(&mut self, bytes: &[u8]) -> u128 {
        if bytes.len() > self.open.capacity() - self.open.len() {
            self.open_block_for(bytes.len());
        }
        let offset = self.open.len();
        self.open.extend_from_slice(bytes);
        self.copied_bytes += bytes.len();
        long_view(bytes, self.open_block, offset)
    }

    #[cold]
    fn open_block_for(&mut self, size: usize) {
        assert!(size <= i32::MAX as usize, "a value of {size} bytes has no view");
        self.close_block();
        let usual = self.copied_bytes.clamp(FIRST_BLOCK_BYTES, LARGEST_BLOCK_BYTES);
        self.open = Vec::with_capacity(usual.max(size));
        self.open_block = self.blocks.len() as u32;
        self.blocks.push(Buffer::default());
    }

    fn close_block(&mut self) {
        if !self.open.is_empty() {
            if let Some(recase) = self.recase {
                recase(&mut self.open);
            }
            self.blocks[self.open_block as usize] = std::mem::take(&mut self.open).into();
        }
    }

    #[allow(unsafe_code, reason = "checking the views would read all of their text again")]
    pub fn finish(mut self) -> GenericByteViewArray<T> {
        self.close_block();
        if let Some(recase) = self.recase {
            recase_views(&mut self.views, recase);
        }
        let nulls = self.nulls.finish(self.views.len());
        if cfg!(debug_assertions) {
            return GenericByteViewArray::new(self.views.into(), self.blocks, nulls);
        }
        // SAFETY: each view is empty, or holds or points to whole `T::Native` values, in a
        // block that never changes but for the case of ASCII letters, as the view's prefix does.
        unsafe { GenericByteViewArray::new_unchecked(self.views.into(), self.blocks, nulls) }
    }
}

/// Changes the text that the views themselves hold: a short value, or a long one's prefix.
fn recase_views(views: &mut [u128], recase: fn(&mut [u8])) {
    const CHUNK: usize = 64;
    let mut changed = [[0; 16]; CHUNK];
    for views in views.chunks_mut(CHUNK) {
        changed.iter_mut().zip(&*views).for_each(|(bytes, view)| *bytes = view.to_le_bytes());
        recase(changed.as_flattened_mut());
        for (view, bytes) in views.iter_mut().zip(&changed) {
            let is_inline = *view as u32 <= MAX_INLINE_VIEW_LEN;
            let text = if is_inline { u128::MAX << 32 } else { u128::from(u32::MAX) << 32 };
            *view = *view & !text | u128::from_le_bytes(*bytes) & text;
        }
    }
}

/// Reads the bytes as two words that overlap, which takes no call and few branches.
#[inline(always)]
fn inline_view(bytes: &[u8]) -> u128 {
    let size = bytes.len();
    let (first, rest) = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => {
            let last = u64::from(u32::from_le_bytes(*last));
            let rest = match bytes[4..].first_chunk() {
                Some(second) => u64::from(u32::from_le_bytes(*second)) | last << (8 * (size - 8)),
                None => last >> (8 * (8 - size)),
            };
            (u32::from_le_bytes(*first), rest)
        }
        _ if size == 0 => (0, 0),
        _ => {
            let byte = |at: usize| u32::from(bytes[at]) << (8 * at);
            (byte(0) | byte(size / 2) | byte(size - 1), 0)
        }
    };
    u128::from(rest) << 64 | u128::from(first) << 32 | size as u128
}

#[inline(always)]
fn long_view(bytes: &[u8], buffer_index: u32, offset: usize) -> u128 {
    let prefix = bytes.first_chunk().map_or(0, |prefix| u32::from_le_bytes(*prefix));
    ByteView { length: bytes.len() as u32, prefix, buffer_index, offset: offset as u32 }.into()
}
