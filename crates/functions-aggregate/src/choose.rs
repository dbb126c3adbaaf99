//! Aggregates that give one of their group's values, of any type: ANY_VALUE, MIN and MAX.

use std::cmp::Ordering;
use std::ops::Range;
use std::slice;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::{interleave, take};
use collet_functions::aggregate::{
    Accumulator, AggregateBody, Binding, KeyBytes, Modifiers, compact, modified, retained_bytes,
};
use collet_types::{Result, Type, with_native};

use crate::fold::Fold;
use crate::reduce::{Reduce, extreme};
use crate::slide::slide;

/// Values that lost their place are dropped once they outnumber the groups by this many.
const SPARE_VALUES: usize = 1 << 14;

/// A chunk and a row of it.
type Place = (usize, usize);

/// The place of the first chunk's only value, which is NULL.
const NOTHING: Place = (0, 0);

pub fn any_value(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    Ok(Box::new(Chosen::new(&binding.arg_types[0], None)))
}

pub fn min_or_max<const MAX: bool>(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let ty = &binding.arg_types[0];
    let preferred = if MAX { Ordering::Greater } else { Ordering::Less };
    with_native!(ty,
        T => Reduce::<T, _>::extreme(extreme::<MAX, _>).accumulator(),
        _ => Ok(Box::new(Chosen::new(ty, Some(preferred)))),
    )
}

/// `MAX_BY(x, y)` is `ANY_VALUE(x HAVING MAX y)`.
pub fn min_or_max_by<const MAX: bool>(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let key_type = &binding.arg_types[1];
    modified(
        &AggregateBody::new(any_value),
        &Binding { arg_types: &binding.arg_types[..1], constants: &[None], ..*binding },
        &Modifiers { having: Some((key_type.clone(), MAX)), limit: Some(1), ..Default::default() },
    )
}

struct Chosen {
    ty: Type,
    /// How a value must compare with the group's choice to replace it. Without, the first stays.
    preferred: Option<Ordering>,
    chunks: Vec<ArrayRef>,
    places: Vec<Place>,
    /// The key of each group's choice, where values are compared.
    keys: Vec<Vec<u8>>,
    chunk_rows: usize,
    chunk_bytes: usize,
    key_bytes: usize,
}

impl Chosen {
    fn new(ty: &Type, preferred: Option<Ordering>) -> Self {
        Self {
            ty: ty.clone(),
            preferred,
            chunks: vec![new_null_array(&ty.arrow_type(), 1)],
            places: Vec::new(),
            keys: Vec::new(),
            chunk_rows: 0,
            chunk_bytes: 0,
            key_bytes: 0,
        }
    }

    fn grow(&mut self, group_count: usize) {
        self.places.resize(group_count.max(self.places.len()), NOTHING);
        if self.preferred.is_some() {
            self.keys.resize(self.places.len(), Vec::new());
        }
    }

    fn keys_of(&self, values: &ArrayRef) -> Result<Option<(Ordering, KeyBytes)>> {
        let keys = || KeyBytes::new(slice::from_ref(&self.ty), slice::from_ref(values));
        self.preferred.map(|preferred| Ok((preferred, keys()?))).transpose()
    }

    fn push_chunk(&mut self, chunk: ArrayRef) {
        self.chunk_rows += chunk.len();
        self.chunk_bytes += retained_bytes(&chunk);
        self.chunks.push(chunk);
    }

    fn drop_replaced_values(&mut self) -> Result<()> {
        let chosen = compact(&self.finish(0..self.places.len())?)?;
        self.chunks.truncate(1);
        (self.chunk_rows, self.chunk_bytes) = (0, 0);
        self.push_chunk(chosen);
        for (group, place) in self.places.iter_mut().enumerate() {
            *place = if *place == NOTHING { NOTHING } else { (1, group) };
        }
        Ok(())
    }
}

impl Accumulator for Chosen {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.grow(group_count);
        let (values, chunk) = (&args[0], self.chunks.len());
        let (keys, nulls) = (self.keys_of(values)?, values.nulls());
        let mut winners: Vec<u32> = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            let place = &mut self.places[group];
            let may_replace = |(preferred, keys): &(Ordering, KeyBytes)| {
                keys.get(row).cmp(&self.keys[group]) == *preferred
            };
            if nulls.is_some_and(|nulls| nulls.is_null(row))
                || (*place != NOTHING && !keys.as_ref().is_some_and(may_replace))
            {
                continue;
            }
            if let Some((_, keys)) = &keys {
                let key = &mut self.keys[group];
                self.key_bytes -= key.capacity();
                keys.get(row).clone_into(key);
                self.key_bytes += key.capacity();
            }
            if place.0 == chunk {
                winners[place.1] = row as u32;
            } else {
                *place = (chunk, winners.len());
                winners.push(row as u32);
            }
        }
        if !winners.is_empty() {
            self.push_chunk(compact(&take(values, &UInt32Array::from(winners), None)?)?);
        }
        if self.chunk_rows > 2 * self.places.len() + SPARE_VALUES {
            self.drop_replaced_values()?;
        }
        Ok(())
    }

    fn update_frames(&mut self, args: &[ArrayRef], frames: &[Range<usize>]) -> Result<()> {
        let keys = self.keys_of(&args[0])?;
        let add = |choice: &mut Option<usize>, row: usize| {
            let replaces = |chosen| {
                keys.as_ref().is_some_and(|(preferred, keys)| {
                    keys.get(row).cmp(keys.get(chosen)) == *preferred
                })
            };
            if choice.is_none_or(replaces) {
                *choice = Some(row);
            }
        };
        let merge = |choice: &mut Option<usize>, later: &Option<usize>| {
            later.iter().for_each(|&row| add(choice, row));
        };
        let choices = slide(frames, args[0].nulls(), add, merge);
        let rows: UInt32Array = choices.iter().map(|row| row.map(|row| row as u32)).collect();
        let groups: Vec<_> = (0..frames.len()).collect();
        self.update(&[take(&args[0], &rows, None)?], &groups, groups.len())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.update(states, groups, group_count)
    }

    fn state(&mut self, groups: Range<usize>) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(groups)?])
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        self.grow(groups.end);
        let chunks: Vec<&dyn Array> = self.chunks.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&chunks, &self.places[groups])?)
    }

    fn allocated_bytes(&self) -> usize {
        self.places.capacity() * size_of::<Place>()
            + self.keys.capacity() * size_of::<Vec<u8>>()
            + self.chunk_bytes
            + self.key_bytes
    }
}
