//! Collects a row function's results into an Arrow array.

use std::borrow::Cow;
use std::convert::identity;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::ByteViewType;
use collet_types::{
    BigNumeric, Date, DateTime, Interval, Native, NullRows, Numeric, Raw, Time, Timestamp, Type,
    Value, ViewBuilder, list_array, values_to_array,
};

use crate::{Call, Text};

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

    #[inline(always)]
    fn push_to(self, out: &mut R::Builder) {
        match self {
            Some(value) => value.push_to(out),
            None => out.push_null(),
        }
    }
}

/// A type of fixed width.
pub trait Slot: Default {
    type Stored;

    fn store(self) -> Self::Stored;
    fn array(slots: Vec<Self::Stored>, nulls: Option<NullBuffer>) -> ArrayRef;
}

pub struct SlotBuilder<S: Slot> {
    slots: Vec<S::Stored>,
    nulls: NullRows,
}

impl<S: Slot> Builder for SlotBuilder<S> {
    fn new(call: &Call<'_>, _: &Type) -> Self {
        Self { slots: Vec::with_capacity(call.rows), nulls: NullRows::default() }
    }

    #[inline]
    fn push_null(&mut self) {
        self.nulls.add(self.slots.len());
        self.slots.push(S::default().store());
    }

    #[inline]
    fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    fn finish(self) -> ArrayRef {
        let nulls = self.nulls.finish(self.slots.len());
        S::array(self.slots, nulls)
    }
}

macro_rules! slots {
    ($stored:ty, $store:expr, $array:expr, $($rust:ty),*) => {$(
        impl Slot for $rust {
            type Stored = $stored;

            #[inline]
            fn store(self) -> Self::Stored {
                $store(self)
            }

            fn array(slots: Vec<Self::Stored>, nulls: Option<NullBuffer>) -> ArrayRef {
                $array(slots, nulls)
            }
        }

        impl Ret for $rust {
            type Builder = SlotBuilder<Self>;

            #[inline(always)]
            fn push_to(self, out: &mut Self::Builder) {
                out.slots.push(self.store());
            }
        }
    )*};
}

slots! {
    Raw<Self>, Self::to_raw, <Self as Native>::array,
    i64, f64, Numeric, BigNumeric, Date, Time, DateTime, Timestamp
}
slots!(Self, identity, Interval::array, Interval);
slots!(Self, identity, boolean_array, bool);

fn boolean_array(slots: Vec<bool>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(slots.len(), |row| slots[row]), nulls))
}

/// Builds STRING or BYTES, sharing the buffers of the call's first argument where it can.
pub type TextBuilder<T> = ViewBuilder<<T as Text>::Arrow>;

impl<T: ByteViewType> Builder for ViewBuilder<T> {
    fn new(call: &Call<'_>, _: &Type) -> Self {
        let first = call.args.first().and_then(|arg| arg.array().as_byte_view_opt::<T>());
        Self::sharing(call.rows, first.map_or(&[], |array| array.data_buffers()))
    }

    #[inline]
    fn push_null(&mut self) {
        ViewBuilder::push_null(self);
    }

    #[inline]
    fn bytes(&self) -> usize {
        ViewBuilder::bytes(self)
    }

    fn finish(self) -> ArrayRef {
        Arc::new(ViewBuilder::finish(self))
    }
}

impl<T: Text + ?Sized> Ret for &T {
    type Builder = TextBuilder<T>;

    #[inline(always)]
    fn push_to(self, out: &mut TextBuilder<T>) {
        out.share(self);
    }
}

impl Ret for Cow<'_, str> {
    type Builder = TextBuilder<str>;

    #[inline(always)]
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
    nulls: NullRows,
    count: usize,
}

impl<B: Builder> Builder for ListBuilder<B> {
    fn new(call: &Call<'_>, ty: &Type) -> Self {
        Self {
            lengths: Vec::with_capacity(call.rows),
            elements: B::new(call, ty.element().unwrap_or(ty)),
            nulls: NullRows::default(),
            count: 0,
        }
    }

    fn push_null(&mut self) {
        self.nulls.add(self.lengths.len());
        self.lengths.push(0);
    }

    /// At least a byte for each element, so that the limit on bytes keeps offsets in 32 bits.
    fn bytes(&self) -> usize {
        self.elements.bytes().max(self.count)
    }

    fn finish(self) -> ArrayRef {
        let nulls = self.nulls.finish(self.lengths.len());
        list_array(OffsetBuffer::from_lengths(self.lengths), self.elements.finish(), nulls)
    }
}

/// An ARRAY whose elements go straight into the result.
pub struct Elements<I>(pub I);

impl<I: Iterator<Item: Ret>> Ret for Elements<I> {
    type Builder = ListBuilder<<I::Item as Ret>::Builder>;

    #[inline]
    fn push_to(self, out: &mut Self::Builder) {
        let mut length = 0;
        for element in self.0 {
            element.push_to(&mut out.elements);
            length += 1;
        }
        out.count += length;
        out.lengths.push(length);
    }
}

impl<R: Ret> Ret for Vec<R> {
    type Builder = ListBuilder<R::Builder>;

    fn push_to(self, out: &mut Self::Builder) {
        Elements(self.into_iter()).push_to(out);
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
