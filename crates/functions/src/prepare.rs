//! Arguments that are parsed once and used for many rows: patterns, formats, paths, time zones.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::rc::Rc;

use arrow::array::GenericByteViewArray;
use collet_types::{TimeZone, Value, ValueError, ValueResult};
use hashlink::LruCache;

use crate::arg::downcast;
use crate::{Arg, Call, Text};

/// How many prepared values a thread keeps.
const CACHE_ENTRIES: usize = 128;

/// The parsed form of a STRING or BYTES argument. A row function takes it by reference.
///
/// An error is raised only by a row that reaches the function with that argument.
pub trait Prepare: Sized + 'static {
    /// `str` or `[u8]`.
    type Source: Text + ?Sized;

    fn prepare(source: &Self::Source) -> ValueResult<Self>;
}

impl Prepare for TimeZone {
    type Source = str;

    fn prepare(name: &str) -> ValueResult<Self> {
        TimeZone::parse(name)
    }
}

type Cache = LruCache<(TypeId, Vec<u8>), Rc<dyn Any>>;

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::new(LruCache::new(CACHE_ENTRIES));
}

/// `P::prepare`, through the thread's cache.
pub fn prepared<P: Prepare>(source: &P::Source) -> ValueResult<Rc<P>> {
    let key = (TypeId::of::<P>(), source.raw().to_vec());
    let cached = CACHE.with_borrow_mut(|cache| cache.get(&key).cloned());
    if let Some(value) = cached.and_then(|value| value.downcast().ok()) {
        return Ok(value);
    }
    let value = Rc::new(P::prepare(source)?);
    CACHE.with_borrow_mut(|cache| cache.insert(key, value.clone()));
    Ok(value)
}

pub struct Preparer<'a, P: Prepare> {
    sources: &'a GenericByteViewArray<<P::Source as Text>::Arrow>,
    /// The last row read, whose outcome serves for as long as the source repeats.
    row: usize,
    outcome: ValueResult<Rc<P>>,
}

impl<P: Prepare> Preparer<'_, P> {
    const NO_ROW: usize = usize::MAX;

    #[inline(never)]
    fn move_to(&mut self, row: usize) {
        let source = self.sources.value(row);
        if self.row == Self::NO_ROW || self.sources.value(self.row).raw() != source.raw() {
            self.outcome = prepared(source);
        }
        self.row = row;
    }
}

impl<P: Prepare> Arg for &P {
    const CAN_FAIL: bool = true;
    type State<'a> = Preparer<'a, P>;
    type Item<'r> = &'r P;

    fn open<'a>(call: &Call<'a>, index: usize) -> Option<Preparer<'a, P>> {
        let (row, outcome) = (Preparer::<P>::NO_ROW, Err(ValueError::new("")));
        Some(Preparer { sources: downcast(call, index)?, row, outcome })
    }

    #[inline(always)]
    fn read<'a: 'r, 'r>(state: &'r mut Preparer<'a, P>, row: usize) -> ValueResult<&'r P> {
        if state.row != row {
            state.move_to(row);
        }
        state.outcome.as_deref().map_err(Clone::clone)
    }

    fn can_fail_on(literal: Option<&Value>) -> bool {
        literal.is_none_or(|value| {
            P::Source::from_value(value).is_some_and(|source| prepared::<P>(source).is_err())
        })
    }
}
