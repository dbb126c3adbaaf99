//! The accumulator of aggregates that keep one small state for each group, such as SUM.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use collet_functions::aggregate::{Accumulator, Grouping};
use collet_packed::{bits_where, set_rows, unpack_all};
use collet_types::{Native, Result, ValueResult};

use crate::record::Record;
use crate::slide::slide;

/// An aggregate that skips every row with a NULL argument.
pub trait Fold: Send + Sync + Sized + 'static {
    /// Its default is the state of no rows.
    type State: Record + Clone + Default + Send + Sync;

    /// Gives what adds a row of `args`, by number, to a state.
    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut Self::State, usize);

    /// Adds rows whose `args` may be packed, or declines them.
    fn add_packed(&self, _: &mut [Self::State], _args: &[ArrayRef], _: &Grouping<'_>) -> bool {
        false
    }

    fn merge(&self, state: &mut Self::State, later: &Self::State);

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef>;

    fn heap_bytes(_: &Self::State) -> usize {
        0
    }

    fn accumulator(self) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Folding { fold: self, states: Vec::new(), heap_bytes: 0 }))
    }
}

/// An array with the result of each state.
pub fn results<S, T: Native>(
    states: &[S],
    result: impl Fn(&S) -> ValueResult<Option<T>>,
) -> Result<ArrayRef> {
    let (mut slots, mut present) =
        (vec![Default::default(); states.len()], vec![false; states.len()]);
    for ((state, slot), is_present) in states.iter().zip(&mut slots).zip(&mut present) {
        let value = result(state)?;
        (*is_present, *slot) = (value.is_some(), value.unwrap_or_default().to_raw());
    }
    let nulls = NullBuffer::new(bits_where(&present, |is_present| is_present));
    Ok(T::array(slots, Some(nulls).filter(|nulls| nulls.null_count() > 0)))
}

struct Folding<F: Fold> {
    fold: F,
    states: Vec<F::State>,
    heap_bytes: usize,
}

impl<F: Fold> Folding<F> {
    fn grow(&mut self, group_count: usize) {
        if self.states.len() < group_count {
            let added = group_count - self.states.len();
            self.heap_bytes += added * F::heap_bytes(&F::State::default());
            self.states.resize_with(group_count, Default::default);
        }
    }
}

pub fn any_nulls(args: &[ArrayRef]) -> Option<NullBuffer> {
    let nulls = args.iter().fold(None, |all, arg| NullBuffer::union(all.as_ref(), arg.nulls()));
    nulls.filter(|nulls| nulls.null_count() > 0)
}

#[inline(always)]
pub fn for_each_valid(rows: usize, nulls: Option<&NullBuffer>, visit: impl FnMut(usize)) {
    match nulls {
        Some(nulls) => set_rows(nulls.inner()).into_iter().map(|row| row as usize).for_each(visit),
        None => (0..rows).for_each(visit),
    }
}

/// Changes a state, and keeps `total` in step with its heap. Free for states that have none.
#[inline(always)]
fn metered<F: Fold>(total: &mut usize, state: &mut F::State, change: impl FnOnce(&mut F::State)) {
    *total -= F::heap_bytes(state);
    change(state);
    *total += F::heap_bytes(state);
}

impl<F: Fold> Accumulator for Folding<F> {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.grow(group_count);
        let (add, nulls) = (self.fold.adder(args), any_nulls(args));
        let (states, heap_bytes) = (self.states.as_mut_slice(), &mut self.heap_bytes);
        if let [only] = states {
            metered::<F>(heap_bytes, only, |only| {
                // A local stays in registers.
                let mut state = std::mem::take(only);
                for_each_valid(groups.len(), nulls.as_ref(), |row| add(&mut state, row));
                *only = state;
            });
        } else {
            for_each_valid(groups.len(), nulls.as_ref(), |row| {
                metered::<F>(heap_bytes, &mut states[groups[row]], |state| add(state, row));
            });
        }
        Ok(())
    }

    fn reserve(&mut self, group_count: usize) {
        self.states.reserve(group_count.saturating_sub(self.states.len()));
    }

    fn update_packed(&mut self, args: &[ArrayRef], rows: &Grouping<'_>) -> Result<()> {
        self.grow(rows.group_count);
        if self.fold.add_packed(&mut self.states, args, rows) {
            return Ok(());
        }
        self.update(&unpack_all(args)?, rows.groups, rows.group_count)
    }

    fn update_frames(&mut self, args: &[ArrayRef], frames: &[Range<usize>]) -> Result<()> {
        let (add, nulls) = (self.fold.adder(args), any_nulls(args));
        let merge = |state: &mut F::State, later: &F::State| self.fold.merge(state, later);
        self.states = slide(frames, nulls.as_ref(), add, merge);
        self.heap_bytes = self.states.iter().map(F::heap_bytes).sum();
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.grow(group_count);
        for (later, &group) in F::State::read(&mut states.iter()).iter().zip(groups) {
            let merge = |state: &mut F::State| self.fold.merge(state, later);
            metered::<F>(&mut self.heap_bytes, &mut self.states[group], merge);
        }
        Ok(())
    }

    fn state(&mut self, groups: Range<usize>) -> Result<Vec<ArrayRef>> {
        self.grow(groups.end);
        let mut columns = Vec::new();
        F::State::write(self.states[groups].iter(), &mut columns);
        Ok(columns)
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        self.grow(groups.end);
        self.fold.finish(&self.states[groups])
    }

    fn allocated_bytes(&self) -> usize {
        self.states.capacity() * size_of::<F::State>() + self.heap_bytes
    }
}
