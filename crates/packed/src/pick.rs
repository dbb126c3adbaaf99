//! Picks and joins the rows of packed columns. The results are packed too.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullBufferBuilder, UInt32Array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{BinaryViewType, DataType, StringViewType};
use collet_types::{Error, Result, list_array, struct_array};

use crate::simd::compress_bits;
use crate::slots::{Rows, rearrange};
use crate::views::join_views;
use crate::{Coded, bits_where, dictionary, is_packed, set_rows, unpack_all};

/// These rows, where a NULL number gives NULL. Arrays and structs are not copied, only pointed to.
pub fn take(array: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::List(_) | DataType::Struct(_) => dictionary(Arc::new(rows.clone()), array),
        _ => copy(array, rows),
    }
}

/// As [`take`], but it makes no new dictionary.
pub fn copy(array: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    if array.is_empty() {
        return Ok(new_null_array(array.data_type(), rows.len()));
    }
    debug_assert!(rows.iter().flatten().all(|row| (row as usize) < array.len()));
    if let Some(coded) = Coded::of(array) {
        return Ok(Coded { codes: copy(&coded.codes, rows)?, ..coded }.into_array());
    }
    let nulls = take_nulls(array, rows);
    Ok(match array.data_type() {
        DataType::Boolean => {
            Arc::new(BooleanArray::new(take_bits(array.as_boolean().values(), rows), nulls))
        }
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| copy(field, rows));
            struct_array(fields.collect::<Result<_>>()?, nulls, rows.len())
        }
        DataType::List(_) => copy_lists(array, rows, nulls)?,
        _ => match rearrange(array, Rows::At(rows.values()), nulls) {
            Some(picked) => picked,
            None => arrow::compute::take(array, rows, None)?,
        },
    })
}

fn copy_lists(array: &ArrayRef, rows: &UInt32Array, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let lists = array.as_list::<i32>();
    let offsets = lists.value_offsets();
    let span = |(at, row): (usize, &u32)| match nulls.as_ref().is_none_or(|it| it.is_valid(at)) {
        true => (offsets[*row as usize] as u32, lists.value_length(*row as usize) as u32),
        false => (0, 0),
    };
    let spans: Vec<_> = rows.values().iter().enumerate().map(span).collect();
    let lengths = || spans.iter().map(|(_, length)| *length as usize);
    if lengths().sum::<usize>() > i32::MAX as usize {
        return Err(Error::resources_exceeded(
            "Resources exceeded during query execution: the arrays of one batch of rows have too many elements",
        ));
    }
    let elements = copy(lists.values(), &runs::<1>(spans.iter().copied()))?;
    Ok(list_array(OffsetBuffer::from_lengths(lengths()), elements, nulls))
}

/// For each start and length, that many numbers from the start on, `STEP` apart.
#[inline]
pub fn runs<const STEP: u32>(spans: impl Iterator<Item = (u32, u32)> + Clone) -> UInt32Array {
    // Most runs are short, and writing too much saves guessing their lengths.
    const WIDTH: usize = 12;
    let total: usize = spans.clone().map(|(_, length)| length as usize).sum();
    let (mut numbers, mut end) = (vec![0; total + WIDTH], 0);
    let fill = |slots: &mut [u32], start: u32| {
        (0..).zip(slots).for_each(|(at, slot)| *slot = start.wrapping_add(STEP * at));
    };
    for (start, length) in spans {
        fill(&mut numbers[end..end + WIDTH], start);
        if length as usize > WIDTH {
            fill(&mut numbers[end..end + length as usize], start);
        }
        end += length as usize;
    }
    numbers.truncate(total);
    numbers.into()
}

pub(crate) fn take_nulls(array: &dyn Array, rows: &UInt32Array) -> Option<NullBuffer> {
    let own = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let own = own.map(|nulls| NullBuffer::new(take_bits(nulls.inner(), rows)));
    NullBuffer::union(own.as_ref(), rows.nulls()).filter(|nulls| nulls.null_count() > 0)
}

fn take_bits(bits: &BooleanBuffer, rows: &UInt32Array) -> BooleanBuffer {
    let (bytes, offset, last) = (bits.values(), bits.offset(), bits.len() - 1);
    bits_where(rows.values(), move |row| {
        let at = offset + last.min(row as usize);
        bytes[at / 8] >> (at % 8) & 1 == 1
    })
}

/// A bit for each row that is TRUE, and so not NULL.
pub fn true_rows(flags: &BooleanArray) -> BooleanBuffer {
    flags.nulls().map_or_else(|| flags.values().clone(), |nulls| flags.values() & nulls.inner())
}

/// The rows that a mask keeps, for any number of columns.
pub struct Subset {
    mask: BooleanBuffer,
    rows: OnceCell<UInt32Array>,
}

impl Subset {
    pub fn new(mask: BooleanBuffer) -> Self {
        Self { mask, rows: OnceCell::new() }
    }

    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if let Some(coded) = Coded::of(array) {
            return Ok(Coded { codes: self.apply(&coded.codes)?, ..coded }.into_array());
        }
        let rows = || self.rows.get_or_init(|| set_rows(&self.mask).into());
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let nulls = nulls.map(|nulls| NullBuffer::new(compress_bits(nulls.inner(), &self.mask)));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        if let Some(flags) = array.as_boolean_opt() {
            return Ok(Arc::new(BooleanArray::new(
                compress_bits(flags.values(), &self.mask),
                nulls,
            )));
        }
        rearrange(array, Rows::Where(&self.mask), nulls).map_or_else(|| take(array, rows()), Ok)
    }
}

/// The rows of all, of which there is at least one. They stay packed if they are packed alike.
pub fn concat(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let [first, rest @ ..] = arrays else { return Err(Error::internal("nothing to join")) };
    let ty = first.data_type();
    let is_one_type = rest.iter().all(|array| array.data_type() == ty);
    if rest.is_empty() {
        return Ok(first.clone());
    }
    if is_one_type && (ty.is_primitive() || !is_packed(ty)) {
        return join(arrays);
    }
    let coded: Option<Vec<_>> = arrays.iter().map(|array| Coded::of(array)).collect();
    if let Some(coded) = coded.filter(|_| is_one_type)
        && coded.iter().all(|other| Arc::ptr_eq(&other.values, &coded[0].values))
    {
        let codes = join(&coded.iter().map(|part| part.codes.clone()).collect::<Vec<_>>())?;
        return Ok(Coded { codes, values: coded[0].values.clone() }.into_array());
    }
    join(&unpack_all(arrays)?)
}

/// For arrays of one type that is no dictionary.
fn join(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = arrays.iter().map(|array| array.len()).sum();
    let nulls = || {
        let mut all = NullBufferBuilder::new(rows);
        for array in arrays {
            match array.nulls() {
                Some(nulls) => all.append_buffer(nulls),
                None => all.append_n_non_nulls(array.len()),
            }
        }
        all.finish()
    };
    Ok(match arrays[0].data_type() {
        DataType::Utf8View => join_views::<StringViewType>(arrays, nulls()),
        DataType::BinaryView => join_views::<BinaryViewType>(arrays, nulls()),
        DataType::Struct(fields) => {
            let field = |at| {
                join(&Vec::from_iter(arrays.iter().map(|it| it.as_struct().column(at).clone())))
            };
            struct_array((0..fields.len()).map(field).collect::<Result<_>>()?, nulls(), rows)
        }
        _ => arrow::compute::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
    })
}
