//! Tells values apart as GROUP BY does.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use collet_types::{Result, Type, to_key};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// Bytes for each row, which compare as its values do, also with those of other batches.
/// The bytes of a row whose only column is NULL mean nothing.
pub enum KeyBytes {
    Plain(BinaryViewArray),
    Encoded(Rows),
}

impl KeyBytes {
    pub fn new(types: &[Type], columns: &[ArrayRef]) -> Result<Self> {
        let keys = types.iter().zip(columns).map(|(ty, column)| to_key(ty, column));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        Ok(match &keys[..] {
            [key] if key.data_type() == &DataType::Utf8View => {
                KeyBytes::Plain(key.as_string_view().clone().to_binary_view())
            }
            [key] if key.data_type() == &DataType::BinaryView => {
                KeyBytes::Plain(key.as_binary_view().clone())
            }
            _ => {
                let fields = keys.iter().map(|key| SortField::new(key.data_type().clone()));
                KeyBytes::Encoded(RowConverter::new(fields.collect())?.convert_columns(&keys)?)
            }
        })
    }

    pub fn get(&self, row: usize) -> &[u8] {
        match self {
            KeyBytes::Plain(values) => values.value(row),
            KeyBytes::Encoded(rows) => rows.row(row).data(),
        }
    }
}

/// Numbers the distinct values of every group, from 0, in the order that they first appear.
pub struct KeyIndex {
    types: Vec<Type>,
    hasher: RandomState,
    table: HashTable<Slot>,
    /// Value `i` is `bytes[ends[i]..ends[i + 1]]`. An INT64 is held in its slot instead.
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

struct Slot {
    /// An INT64, or the hash of other values.
    word: u64,
    /// Twice the group, and 1 more for NULL.
    tag: u32,
    number: u32,
}

impl KeyIndex {
    pub fn new(types: Vec<Type>) -> Self {
        let hasher = RandomState::default();
        Self { types, hasher, table: HashTable::new(), bytes: Vec::new(), ends: vec![0] }
    }

    /// How many values have a number.
    pub fn count(&self) -> usize {
        self.table.len()
    }

    /// The number of each row's value.
    pub fn number(&mut self, columns: &[ArrayRef], groups: &[usize]) -> Result<Vec<u32>> {
        self.table.reserve(groups.len(), |slot| self.hasher.hash_one((slot.word, slot.tag)));
        let nulls = columns[0].nulls().filter(|_| self.types.len() == 1);
        let is_null = |row| nulls.is_some_and(|nulls| nulls.is_null(row));
        let tags = groups.iter().enumerate().map(|(row, &group)| {
            let null = is_null(row);
            (row, null, 2 * group as u32 + u32::from(null))
        });
        if self.types == [Type::Int64] {
            let values = columns[0].as_primitive::<Int64Type>().values();
            let word = |row: usize, null| if null { 0 } else { values[row] as u64 };
            return Ok(tags
                .map(|(row, null, tag)| self.find(word(row, null), tag, None))
                .collect());
        }
        let keys = KeyBytes::new(&self.types, columns)?;
        let numbers = tags.map(|(row, null, tag)| {
            let key = if null { &[] } else { keys.get(row) };
            self.find(self.hasher.hash_one(key), tag, Some(key))
        });
        Ok(numbers.collect())
    }

    #[inline]
    fn find(&mut self, word: u64, tag: u32, key: Option<&[u8]>) -> u32 {
        let Self { hasher, table, bytes, ends, .. } = self;
        let number = table.len() as u32;
        let stored = |number: u32| &bytes[ends[number as usize]..ends[number as usize + 1]];
        let matches = |slot: &Slot| {
            slot.word == word && slot.tag == tag && key.is_none_or(|key| key == stored(slot.number))
        };
        let rehash = |slot: &Slot| hasher.hash_one((slot.word, slot.tag));
        match table.entry(hasher.hash_one((word, tag)), matches, rehash) {
            Entry::Occupied(found) => found.get().number,
            Entry::Vacant(vacant) => {
                vacant.insert(Slot { word, tag, number });
                if let Some(key) = key {
                    bytes.extend_from_slice(key);
                    ends.push(bytes.len());
                }
                number
            }
        }
    }

    pub fn allocated_bytes(&self) -> usize {
        self.table.allocation_size()
            + self.bytes.capacity()
            + self.ends.capacity() * size_of::<usize>()
    }
}
