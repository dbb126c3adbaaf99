//! The state of an aggregate that builds or merges sketches, which users also hold as BYTES.

use std::slice::Iter;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray};
use collet_types::{Result, ValueError, ValueResult};

use crate::record::{Record, read_bytes, write_bytes};

pub trait Mergeable: Clone + 'static {
    /// Never empty.
    fn encode(&self) -> Vec<u8>;

    /// `None` if the bytes are no sketch.
    fn decode(bytes: &[u8]) -> Option<Self>;

    /// Whether the sketches are of one type.
    fn absorb(&mut self, later: &Self) -> bool;
}

#[derive(Clone, Default)]
pub enum Sketched<S> {
    #[default]
    Empty,
    Sketch(S),
    /// It met a bad input, such as bytes that are no sketch, or sketches of different types.
    Invalid,
}

pub fn incompatible(function: &str) -> ValueError {
    ValueError::new(format!("Invalid or incompatible sketch in {function}"))
}

impl<S: Mergeable> Sketched<S> {
    pub fn decode(bytes: &[u8]) -> Self {
        S::decode(bytes).map_or(Self::Invalid, Self::Sketch)
    }

    pub fn sketch(&self, function: &str) -> ValueResult<Option<&S>> {
        match self {
            Self::Empty => Ok(None),
            Self::Sketch(sketch) => Ok(Some(sketch)),
            Self::Invalid => Err(incompatible(function)),
        }
    }

    pub fn merge(&mut self, later: &Self) {
        let is_valid = match (&mut *self, later) {
            (_, Self::Empty) => true,
            (Self::Empty, _) => return self.clone_from(later),
            (Self::Sketch(sketch), Self::Sketch(later)) => sketch.absorb(later),
            _ => false,
        };
        if !is_valid {
            *self = Self::Invalid;
        }
    }

    /// The result of a function that gives sketches.
    pub fn encode_all(states: &[Self], function: &str) -> Result<ArrayRef> {
        let encoded = states.iter().map(|state| Ok(state.sketch(function)?.map(S::encode)));
        Ok(Arc::new(encoded.collect::<ValueResult<BinaryViewArray>>()?))
    }
}

impl<S: Mergeable> Record for Sketched<S> {
    fn write<'a>(states: impl Iterator<Item = &'a Self>, columns: &mut Vec<ArrayRef>) {
        let encode = |state: &Self| match state {
            Self::Empty => None,
            Self::Sketch(sketch) => Some(sketch.encode()),
            Self::Invalid => Some(Vec::new()),
        };
        write_bytes(states.map(encode), columns);
    }

    fn read(columns: &mut Iter<'_, ArrayRef>) -> Vec<Self> {
        read_bytes(columns).map(|bytes| bytes.map_or(Self::Empty, Self::decode)).collect()
    }
}
