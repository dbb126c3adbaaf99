//! A key as unsigned words, which compare as its values do.
//!
//! The word at depth 0 sets NULLs apart. A number has one more word, and text one for each 7 bytes.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::Decimal128Type;
use arrow::row::{RowConverter, SortField};
use collet_packed::{Coded, Numbers, Units, Views, unpack, with_units};
use collet_types::{Error, Result};

use crate::Key;
use crate::sorter::Sorter;

const TEXT_BYTES: usize = 7;
const SIGN: u64 = 1 << 63;

pub(crate) struct Words {
    values: Values,
    nulls: Option<NullBuffer>,
    options: SortOptions,
}

enum Values {
    Numbers(Units),
    Wide(ScalarBuffer<i128>),
    /// Text, bytes, or Arrow's row format.
    Text(Views),
}

impl Words {
    pub(crate) fn new((column, options): &Key) -> Result<Self> {
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        let mut options = *options;
        let is_small = |coded: &Coded| {
            2 * coded.values.len() <= column.len() && !coded.values.data_type().is_nested()
        };
        let values = if let Some(numbers) = Numbers::of(column) {
            Values::Numbers(numbers.units)
        } else if let Some(flags) = column.as_boolean_opt() {
            Values::Numbers(Units::I8(flags.values().iter().map(i8::from).collect()))
        } else if let Some(decimals) = column.as_primitive_opt::<Decimal128Type>() {
            let narrow = decimals.values().iter().map(|units| i64::try_from(*units).ok());
            match narrow.collect::<Option<Vec<_>>>() {
                Some(narrow) => Values::Numbers(Units::I64(narrow.into())),
                None => Values::Wide(decimals.values().clone()),
            }
        } else if let Some(coded) = Coded::of(column).filter(is_small) {
            let ranks = ranks(&coded.values)?;
            let rank = |code: &u32| ranks.get(*code as usize).copied().unwrap_or_default();
            Values::Numbers(Units::I32(coded.rows().values().iter().map(rank).collect()))
        } else {
            let column = unpack(column)?;
            Values::Text(match Views::of(&column) {
                Some(views) => views,
                None => {
                    let encoded = encoded(column, options)?;
                    options.descending = false;
                    encoded
                }
            })
        };
        Ok(Self { values, nulls, options })
    }

    pub(crate) fn first_depth(&self) -> usize {
        usize::from(self.nulls.is_none())
    }

    /// Whether the row has a word beyond this depth.
    #[inline]
    pub(crate) fn goes_on(&self, row: u32, depth: usize) -> bool {
        match &self.values {
            _ if depth == 0 => self.nulls.as_ref().is_none_or(|it| it.is_valid(row as usize)),
            Values::Numbers(_) => false,
            Values::Wide(_) => depth == 1,
            Values::Text(views) => views.bytes(row as usize).len() > TEXT_BYTES * depth,
        }
    }

    /// Appends the word of each row, all of which have one at this depth.
    #[inline]
    pub(crate) fn read(&self, rows: impl Iterator<Item = usize>, depth: usize, to: &mut Vec<u64>) {
        fn signed(number: impl Into<i64>) -> u64 {
            number.into() as u64 ^ SIGN
        }
        let flip = u64::from(self.options.descending).wrapping_neg();
        match (&self.values, &self.nulls, depth) {
            (_, Some(nulls), 0) => to
                .extend(rows.map(|row| u64::from(nulls.is_valid(row) == self.options.nulls_first))),
            (Values::Numbers(units), ..) => {
                with_units!(units, values => to.extend(rows.map(|row| signed(values[row]) ^ flip)))
            }
            (Values::Wide(values), _, 1) => {
                to.extend(rows.map(|row| signed((values[row] >> 64) as i64) ^ flip))
            }
            (Values::Wide(values), ..) => to.extend(rows.map(|row| values[row] as u64 ^ flip)),
            (Values::Text(views), ..) => {
                let skipped = TEXT_BYTES * (depth - 1);
                to.extend(rows.map(|row| text_word(&views.bytes(row)[skipped..]) ^ flip))
            }
        }
    }

    /// One word for each row, which never falls as the rows go on in order.
    pub(crate) fn rough(&self, rows: usize) -> Vec<u64> {
        let mut words = Vec::with_capacity(rows);
        self.read(0..rows, 1, &mut words);
        if let Some(nulls) = &self.nulls {
            let null = if self.options.nulls_first { 0 } else { u64::MAX };
            (!nulls.inner()).set_indices().for_each(|row| words[row] = null);
        }
        words
    }
}

/// The first bytes, and then how many there are, up to one more than it holds.
#[inline(always)]
fn text_word(text: &[u8]) -> u64 {
    match text.first_chunk() {
        Some(first) => u64::from_be_bytes(*first) & !0xff | 8,
        None => {
            let bytes = text.iter().zip(0..).map(|(byte, at)| u64::from(*byte) << (56 - 8 * at));
            bytes.fold(text.len() as u64, |word, byte| word | byte)
        }
    }
}

/// For each value, how many distinct ones are less.
fn ranks(values: &ArrayRef) -> Result<Vec<i32>> {
    let (keys, count) = ([(values.clone(), SortOptions::default())], values.len());
    let mut sorter = Sorter::new(&keys, (0..count as u32).collect(), count);
    sorter.sort(0..count, count)?;
    let (mut ranks, mut rank) = (vec![0; count], -1);
    for (row, is_tied) in sorter.rows.iter().zip(&sorter.is_tied) {
        rank += i32::from(!is_tied);
        ranks[*row as usize] = rank;
    }
    Ok(ranks)
}

fn encoded(column: ArrayRef, options: SortOptions) -> Result<Views> {
    let field = SortField::new_with_options(column.data_type().clone(), options);
    let rows = RowConverter::new(vec![field])?.convert_columns(&[column])?.try_into_binary()?;
    Views::of(&BinaryViewArray::from(&rows)).ok_or_else(|| Error::internal("rows are not views"))
}
