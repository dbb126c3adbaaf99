//! Reads a row function's arguments out of Arrow arrays.

use std::ops::Range;

use arrow::array::{
    Array, ArrayAccessor, AsArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, ListArray,
    StringViewArray,
};
use arrow::buffer::NullBuffer;
use collet_types::{
    BigNumeric, Date, DateTime, Error, Interval, Native, Numeric, Raw, Result, Time, Timestamp,
    Type, Value, ValueResult, read_ahead,
};

use crate::Call;

/// A type that a row function may take.
pub trait Arg {
    const RECEIVES_NULL: bool = false;
    const CAN_FAIL: bool = false;
    type State<'a>;
    /// This type, borrowing for one row.
    type Item<'r>;

    /// `None` if the argument is missing or has another encoding.
    fn open<'a>(call: &Call<'a>, index: usize) -> Option<Self::State<'a>>;
    fn read<'a: 'r, 'r>(state: &'r mut Self::State<'a>, row: usize) -> ValueResult<Self::Item<'r>>;

    /// Whether `read` can fail on this literal, or else on some column.
    fn can_fail_on(_literal: Option<&Value>) -> bool {
        false
    }
}

/// One argument of a call, whether column or constant, read row by row.
pub struct Reader<'a, A: Arg> {
    state: A::State<'a>,
    /// Zero for a constant, so that every row reads its one value without a branch.
    row_mask: usize,
}

impl<'a, A: Arg> Reader<'a, A> {
    pub fn new(call: &Call<'a>, index: usize) -> Result<Self> {
        let state = A::open(call, index).ok_or_else(|| wrong_argument(call, index))?;
        let is_constant = call.args.get(index).is_some_and(|arg| arg.is_constant());
        Ok(Self { state, row_mask: if is_constant { 0 } else { usize::MAX } })
    }

    /// Readers of the arguments in `indices`.
    pub fn all(call: &Call<'a>, indices: impl Iterator<Item = usize>) -> Result<Vec<Self>> {
        indices.map(|index| Self::new(call, index)).collect()
    }

    #[inline(always)]
    pub fn get(&mut self, row: usize) -> ValueResult<A::Item<'_>> {
        A::read(&mut self.state, row & self.row_mask)
    }
}

#[cold]
fn wrong_argument(call: &Call<'_>, index: usize) -> Error {
    Error::internal(format!("a kernel cannot read argument {index} of {:?}", call.arg_types))
}

pub(crate) fn downcast<'a, A: Array + 'static>(call: &Call<'a>, index: usize) -> Option<&'a A> {
    call.args.get(index)?.array().as_any().downcast_ref()
}

macro_rules! plain_arg {
    ($rust:ty, $item:ty, $array:ty, $read:expr) => {
        impl Arg for $rust {
            type State<'a> = &'a $array;
            type Item<'r> = $item;

            fn open<'a>(call: &Call<'a>, index: usize) -> Option<&'a $array> {
                downcast(call, index)
            }

            #[inline(always)]
            fn read<'a: 'r, 'r>(array: &'r mut &'a $array, row: usize) -> ValueResult<$item> {
                Ok($read(*array, row))
            }
        }
    };
}

plain_arg!(bool, bool, BooleanArray, BooleanArray::value);
plain_arg!(&str, &'r str, StringViewArray, read_ahead);
plain_arg!(&[u8], &'r [u8], BinaryViewArray, read_ahead);
plain_arg!(Interval, Interval, FixedSizeBinaryArray, interval_at);

#[inline]
fn interval_at(array: &FixedSizeBinaryArray, row: usize) -> Interval {
    Interval::from_bytes(array.value(row))
}

macro_rules! native_args {
    ($($rust:ty),*) => {$(
        impl Arg for $rust {
            type State<'a> = &'a [Raw<Self>];
            type Item<'r> = Self;

            fn open<'a>(call: &Call<'a>, index: usize) -> Option<Self::State<'a>> {
                let array = call.args.get(index)?.array();
                Some(array.as_primitive_opt::<<Self as Native>::Arrow>()?.values())
            }

            #[inline(always)]
            fn read<'a: 'r, 'r>(slots: &'r mut Self::State<'a>, row: usize) -> ValueResult<Self> {
                Ok(Self::from_raw(slots[row]))
            }
        }
    )*};
}

native_args!(i64, f64, Numeric, BigNumeric, Date, Time, DateTime, Timestamp);

impl Arg for Value {
    type State<'a> = (&'a dyn Array, &'a Type);
    type Item<'r> = Value;

    fn open<'a>(call: &Call<'a>, index: usize) -> Option<Self::State<'a>> {
        Some((call.args.get(index)?.array().as_ref(), call.arg_types.get(index)?))
    }

    fn read<'a: 'r, 'r>((array, ty): &'r mut Self::State<'a>, row: usize) -> ValueResult<Value> {
        Ok(Value::from_array(*array, row, ty))
    }
}

impl<A: Arg> Arg for Option<A> {
    const RECEIVES_NULL: bool = true;
    const CAN_FAIL: bool = A::CAN_FAIL;
    type State<'a> = (Option<&'a NullBuffer>, A::State<'a>);
    type Item<'r> = Option<A::Item<'r>>;

    fn open<'a>(call: &Call<'a>, index: usize) -> Option<Self::State<'a>> {
        Some((call.args.get(index)?.array().nulls(), A::open(call, index)?))
    }

    #[inline]
    fn read<'a: 'r, 'r>(state: &'r mut Self::State<'a>, row: usize) -> ValueResult<Self::Item<'r>> {
        match state {
            (Some(nulls), _) if nulls.is_null(row) => Ok(None),
            (_, inner) => A::read(inner, row).map(Some),
        }
    }

    fn can_fail_on(literal: Option<&Value>) -> bool {
        A::can_fail_on(literal)
    }
}

/// An argument that the call may omit, which is not the same as passing NULL.
#[derive(Clone, Copy)]
pub struct Optional<A>(pub Option<A>);

impl<A: Arg> Arg for Optional<A> {
    const RECEIVES_NULL: bool = A::RECEIVES_NULL;
    const CAN_FAIL: bool = A::CAN_FAIL;
    type State<'a> = Option<A::State<'a>>;
    type Item<'r> = Optional<A::Item<'r>>;

    fn open<'a>(call: &Call<'a>, index: usize) -> Option<Self::State<'a>> {
        if index < call.args.len() { A::open(call, index).map(Some) } else { Some(None) }
    }

    #[inline]
    fn read<'a: 'r, 'r>(state: &'r mut Self::State<'a>, row: usize) -> ValueResult<Self::Item<'r>> {
        state.as_mut().map(|inner| A::read(inner, row)).transpose().map(Optional)
    }

    fn can_fail_on(literal: Option<&Value>) -> bool {
        A::can_fail_on(literal)
    }
}

/// Where the elements of an ARRAY of any type lie in the list's child array.
impl Arg for Range<usize> {
    type State<'a> = &'a [i32];
    type Item<'r> = Self;

    fn open<'a>(call: &Call<'a>, index: usize) -> Option<&'a [i32]> {
        downcast(call, index).map(ListArray::value_offsets)
    }

    #[inline]
    fn read<'a: 'r, 'r>(offsets: &'r mut &'a [i32], row: usize) -> ValueResult<Self> {
        Ok(offsets[row] as usize..offsets[row + 1] as usize)
    }
}

/// One ARRAY value, whose elements lie in an Arrow array of type `A`.
pub struct List<'a, A> {
    pub values: &'a A,
    pub range: Range<usize>,
}

impl<'a, A> List<'a, A>
where
    &'a A: ArrayAccessor,
{
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = Option<<&'a A as ArrayAccessor>::Item>> + use<'a, A> {
        let values = self.values;
        self.range.clone().map(move |at| values.is_valid(at).then(|| values.value(at)))
    }
}

impl<A: Array + 'static> Arg for List<'_, A> {
    type State<'a> = (&'a [i32], &'a A);
    type Item<'r> = List<'r, A>;

    fn open<'a>(call: &Call<'a>, index: usize) -> Option<Self::State<'a>> {
        let list = downcast::<ListArray>(call, index)?;
        Some((list.value_offsets(), list.values().as_any().downcast_ref()?))
    }

    #[inline]
    fn read<'a: 'r, 'r>(state: &'r mut Self::State<'a>, row: usize) -> ValueResult<List<'r, A>> {
        Ok(List { values: state.1, range: Range::read(&mut state.0, row)? })
    }
}
