//! Aggregates whose state is one value of the argument's type: the bitwise and logical ones, and
//! MIN and MAX of fixed-width types.

use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use collet_functions::aggregate::Grouping;
use collet_packed::extremes;
use collet_types::{Native, Raw, Result};

use crate::fold::{Fold, results};
use crate::record::{Record, record};

#[derive(Clone, Copy, Default)]
pub struct Reduced<T> {
    value: T,
    seen: bool,
}

record!(Reduced<T> { value, seen });

impl<T: Copy> Reduced<T> {
    #[inline(always)]
    fn add(&mut self, value: T, combine: impl Fn(T, T) -> T) {
        self.value = select_unpredictable(self.seen, combine(self.value, value), value);
        self.seen = true;
    }

    fn merge(&mut self, later: &Self, combine: impl Fn(T, T) -> T) {
        if later.seen {
            self.add(later.value, combine);
        }
    }

    fn get(&self) -> Option<T> {
        self.seen.then_some(self.value)
    }
}

/// Combines the values of `T` pairwise.
pub struct Reduce<T, C> {
    combine: C,
    /// Whether only the least and the greatest value matter.
    is_extreme: bool,
    input: PhantomData<T>,
}

impl<T: Native, C: Fn(Raw<T>, Raw<T>) -> Raw<T>> Reduce<T, C> {
    pub fn new(combine: C) -> Self {
        Self { combine, is_extreme: false, input: PhantomData }
    }

    pub fn extreme(combine: C) -> Self {
        Self { is_extreme: true, ..Self::new(combine) }
    }
}

impl<T, C> Fold for Reduce<T, C>
where
    T: Native,
    Raw<T>: Record,
    C: Fn(Raw<T>, Raw<T>) -> Raw<T> + Send + Sync + 'static,
{
    type State = Reduced<Raw<T>>;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut Self::State, usize) {
        let values = T::slots(&args[0]);
        |state, row| state.add(values[row], &self.combine)
    }

    fn add_packed(&self, states: &mut [Self::State], args: &[ArrayRef], _: &Grouping<'_>) -> bool {
        let ([state], true, 0) = (states, self.is_extreme, args[0].null_count()) else {
            return false;
        };
        let Some(ends) = extremes(&args[0]) else { return false };
        T::slots(&ends).iter().for_each(|value| state.add(*value, &self.combine));
        true
    }

    fn merge(&self, state: &mut Self::State, later: &Self::State) {
        state.merge(later, &self.combine);
    }

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef> {
        results(states, |state| Ok(state.get().map(T::from_raw)))
    }
}

/// Combines BOOLs pairwise.
pub struct Logical(pub fn(bool, bool) -> bool);

impl Fold for Logical {
    type State = Reduced<bool>;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut Self::State, usize) {
        let values = args[0].as_boolean().values();
        |state, row| state.add(values.value(row), self.0)
    }

    fn merge(&self, state: &mut Self::State, later: &Self::State) {
        state.merge(later, self.0);
    }

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef> {
        Ok(Arc::new(states.iter().map(Reduced::get).collect::<BooleanArray>()))
    }
}

/// The greater or the lesser value, or NaN if either is.
#[inline(always)]
pub fn extreme<const MAX: bool, T: PartialOrd>(best: T, value: T) -> T {
    let is_nan = value.partial_cmp(&value).is_none();
    let better = if MAX { value > best } else { value < best };
    select_unpredictable(better | is_nan, value, best)
}
