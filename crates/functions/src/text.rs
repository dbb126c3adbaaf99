//! What STRING and BYTES have in common, so that a function is written once for both.

use std::ops::Range;

use arrow::datatypes::{BinaryViewType, ByteViewType, StringViewType};
use collet_types::Value;

/// `str`, whose units are characters, or `[u8]`, whose units are bytes.
pub trait Text: AsRef<[u8]> + AsRef<Self> + ToOwned<Owned: Default> + 'static {
    type Arrow: ByteViewType<Native = Self>;
    const IS_STRING: bool;

    fn from_value(value: &Value) -> Option<&Self>;
    /// A range of bytes whose ends are boundaries of units.
    fn slice(&self, range: Range<usize>) -> &Self;
    fn append_to(&self, out: &mut Self::Owned);

    #[inline]
    fn raw(&self) -> &[u8] {
        self.as_ref()
    }
}

impl Text for str {
    type Arrow = StringViewType;
    const IS_STRING: bool = true;

    fn from_value(value: &Value) -> Option<&Self> {
        value.as_str()
    }

    #[inline]
    fn slice(&self, range: Range<usize>) -> &Self {
        &self[range]
    }

    #[inline]
    fn append_to(&self, out: &mut String) {
        out.push_str(self);
    }
}

impl Text for [u8] {
    type Arrow = BinaryViewType;
    const IS_STRING: bool = false;

    fn from_value(value: &Value) -> Option<&Self> {
        value.as_bytes()
    }

    #[inline]
    fn slice(&self, range: Range<usize>) -> &Self {
        &self[range]
    }

    #[inline]
    fn append_to(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}
