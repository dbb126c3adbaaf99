//! Collects a row function's results into an Arrow array.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanBuilder, GenericByteViewBuilder, NullBufferBuilder};
use arrow::buffer::{Buffer, OffsetBuffer};
use collet_types::{
    BigNumeric, Date, DateTime, Interval, Native, Numeric, Raw, Time, Timestamp, Type, Value,
    list_array, values_to_array,
};

use crate::{Call, Text};

/// Arrow keeps a string of up to this many bytes inside its view.
const INLINE_BYTES: usize = 12;

/// An array under construction.
pub trait Builder {
    fn new(call: &Call<'_>, ty: &Type) -> Self;
    fn push_null(&mut self);
    /// Roughly how much memory the values so far take.
    fn bytes(&self) -> usize;
    fn finish(self) -> ArrayRef;
}

/// A type that a row function may return.
pub trait Ret {
    type Builder: Builder;

    fn push_to(self, out: &mut Self::Builder);
}

impl<R: Ret> Ret for Option<R> {
    type Builder = R::Builder;

    #[inline]
    fn push_to(self, out: &mut R::Builder) {
        match self {
            Some(value) => value.push_to(out),
            None => out.push_null(),
        }
    }
}

impl Builder for BooleanBuilder {
    fn new(call: &Call<'_>, _: &Type) -> Self {
        BooleanBuilder::with_capacity(call.rows)
    }

    fn push_null(&mut self) {
        self.append_null();
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.values_slice().len()
    }

    fn finish(mut self) -> ArrayRef {
        Arc::new(BooleanBuilder::finish(&mut self))
    }
}

impl Ret for bool {
    type Builder = BooleanBuilder;

    #[inline]
    fn push_to(self, out: &mut BooleanBuilder) {
        out.append_value(self);
    }
}

/// A type of fixed width.
pub trait Slot: Default {
    type Stored;

    fn store(self) -> Self::Stored;
    fn finish(builder: SlotBuilder<Self>) -> ArrayRef;
}

pub struct SlotBuilder<S: Slot> {
    slots: Vec<S::Stored>,
    nulls: NullBufferBuilder,
}

impl<S: Slot> Builder for SlotBuilder<S> {
    fn new(call: &Call<'_>, _: &Type) -> Self {
        Self { slots: Vec::with_capacity(call.rows), nulls: NullBufferBuilder::new(call.rows) }
    }

    fn push_null(&mut self) {
        self.slots.push(S::default().store());
        self.nulls.append_null();
    }

    #[inline]
    fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    fn finish(self) -> ArrayRef {
        S::finish(self)
    }
}

macro_rules! slots {
    ($stored:ty, $store:expr, $($rust:ty),*) => {$(
        impl Slot for $rust {
            type Stored = $stored;

            #[inline]
            fn store(self) -> Self::Stored {
                $store(self)
            }

            fn finish(mut builder: SlotBuilder<Self>) -> ArrayRef {
                Self::array(builder.slots, builder.nulls.finish())
            }
        }

        impl Ret for $rust {
            type Builder = SlotBuilder<Self>;

            #[inline(always)]
            fn push_to(self, out: &mut Self::Builder) {
                out.slots.push(self.store());
                out.nulls.append_non_null();
            }
        }
    )*};
}

slots!(Raw<Self>, Self::to_raw, i64, f64, Numeric, BigNumeric, Date, Time, DateTime, Timestamp);
slots!(Self, std::convert::identity, Interval);

/// Builds STRING or BYTES, sharing the buffers of the call's first argument where it can.
pub struct TextBuilder<T: Text + ?Sized> {
    views: GenericByteViewBuilder<T::Arrow>,
    /// The argument's buffers by address, each with its number in `views` once it is shared.
    sources: Vec<(Buffer, Option<u32>)>,
    bytes: usize,
}

impl<T: Text + ?Sized> TextBuilder<T> {
    #[inline]
    fn copy(&mut self, text: &T) {
        self.bytes += size_of::<u128>() + text.raw().len();
        self.views.append_value(text);
    }

    /// Appends a view of `bytes`, if they lie in one of the sources.
    fn share(&mut self, bytes: &[u8]) -> Option<()> {
        let start = bytes.as_ptr();
        let after = self.sources.partition_point(|(buffer, _)| buffer.as_ptr() <= start);
        let (buffer, block) = self.sources.get_mut(after.checked_sub(1)?)?;
        let offset = start.addr() - buffer.as_ptr().addr();
        if offset + bytes.len() > buffer.len() {
            return None;
        }
        let block = *block.get_or_insert_with(|| self.views.append_block(buffer.clone()));
        self.bytes += size_of::<u128>();
        self.views.try_append_view(block, offset as u32, bytes.len() as u32).ok()
    }
}

impl<T: Text + ?Sized> Builder for TextBuilder<T> {
    fn new(call: &Call<'_>, _: &Type) -> Self {
        let first = call.args.first().and_then(|arg| arg.array().as_byte_view_opt::<T::Arrow>());
        let buffers = first.iter().flat_map(|array| array.data_buffers().iter());
        let mut sources: Vec<_> = buffers.map(|buffer| (buffer.clone(), None)).collect();
        sources.sort_unstable_by_key(|(buffer, _)| buffer.as_ptr());
        Self { views: GenericByteViewBuilder::with_capacity(call.rows), sources, bytes: 0 }
    }

    fn push_null(&mut self) {
        self.views.append_null();
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn finish(mut self) -> ArrayRef {
        Arc::new(self.views.finish())
    }
}

impl<T: Text + ?Sized> Ret for &T {
    type Builder = TextBuilder<T>;

    #[inline]
    fn push_to(self, out: &mut TextBuilder<T>) {
        if self.raw().len() <= INLINE_BYTES || out.share(self.raw()).is_none() {
            out.copy(self);
        }
    }
}

impl Ret for Cow<'_, str> {
    type Builder = TextBuilder<str>;

    #[inline]
    fn push_to(self, out: &mut Self::Builder) {
        (*self).push_to(out);
    }
}

/// The buffer that a row function may write its result to.
pub trait Writer: Default {
    type Builder: Builder;

    fn reset(&mut self) -> &mut Self;
    /// `written` is the function's result: `()`, or an `Option<()>` that is `None` for NULL.
    fn push_written(&self, written: impl Into<Option<()>>, out: &mut Self::Builder);
}

macro_rules! owned_text {
    ($owned:ty, $text:ty) => {
        impl Ret for $owned {
            type Builder = TextBuilder<$text>;

            fn push_to(self, out: &mut Self::Builder) {
                out.copy(&self);
            }
        }

        impl Writer for $owned {
            type Builder = TextBuilder<$text>;

            #[inline]
            fn reset(&mut self) -> &mut Self {
                self.clear();
                self
            }

            #[inline]
            fn push_written(&self, written: impl Into<Option<()>>, out: &mut TextBuilder<$text>) {
                match written.into() {
                    Some(()) => out.copy(self),
                    None => out.push_null(),
                }
            }
        }
    };
}

owned_text!(String, str);
owned_text!(Vec<u8>, [u8]);

pub struct ListBuilder<B> {
    lengths: Vec<usize>,
    elements: B,
    nulls: NullBufferBuilder,
    count: usize,
}

impl<B: Builder> Builder for ListBuilder<B> {
    fn new(call: &Call<'_>, ty: &Type) -> Self {
        Self {
            lengths: Vec::with_capacity(call.rows),
            elements: B::new(call, ty.element().unwrap_or(ty)),
            nulls: NullBufferBuilder::new(call.rows),
            count: 0,
        }
    }

    fn push_null(&mut self) {
        self.lengths.push(0);
        self.nulls.append_null();
    }

    /// At least a byte for each element, so that the limit on bytes keeps offsets in 32 bits.
    fn bytes(&self) -> usize {
        self.elements.bytes().max(self.count)
    }

    fn finish(mut self) -> ArrayRef {
        let offsets = OffsetBuffer::from_lengths(self.lengths);
        list_array(offsets, self.elements.finish(), self.nulls.finish())
    }
}

impl<R: Ret> Ret for Vec<R> {
    type Builder = ListBuilder<R::Builder>;

    fn push_to(self, out: &mut Self::Builder) {
        out.count += self.len();
        out.lengths.push(self.len());
        out.nulls.append_non_null();
        for element in self {
            element.push_to(&mut out.elements);
        }
    }
}

pub struct ValueBuilder {
    values: Vec<Value>,
    ty: Type,
    count: usize,
}

impl Builder for ValueBuilder {
    fn new(call: &Call<'_>, ty: &Type) -> Self {
        Self { values: Vec::with_capacity(call.rows), ty: ty.clone(), count: 0 }
    }

    fn push_null(&mut self) {
        Value::Null.push_to(self);
    }

    fn bytes(&self) -> usize {
        self.count * size_of::<Value>()
    }

    fn finish(self) -> ArrayRef {
        values_to_array(&self.values, &self.ty)
    }
}

impl Ret for Value {
    type Builder = ValueBuilder;

    fn push_to(self, out: &mut ValueBuilder) {
        out.count += 1 + self.children().len();
        out.values.push(self);
    }
}
