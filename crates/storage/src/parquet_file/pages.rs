//! Splits a column chunk into its levels, and pages that hold only values.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use collet_packed::bits_where;
use collet_types::{Error, Result};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::{malformed, runs};

pub(super) struct Levels {
    pub definitions: Vec<u16>,
    /// Empty outside any list.
    pub repetitions: Vec<u16>,
}

/// Decompressed, as a required column of the values that are not NULL would have them.
pub(super) struct Pages {
    pub column: ColumnDescPtr,
    pub pages: VecDeque<Page>,
}

impl Pages {
    pub(super) fn read(chunk: &ColumnChunkMetaData, bytes: Bytes) -> Result<(Self, Levels)> {
        let (column, count) = (chunk.column_descr(), chunk.num_values() as usize);
        let (most_defined, most_repeated) = (column.max_def_level(), column.max_rep_level());
        let room = |most| Vec::with_capacity(if most > 0 { count + runs::GROUP } else { 0 });
        let (mut definitions, mut repetitions) = (room(most_defined), room(most_repeated));
        let part = Arc::new(FilePart { start: chunk.byte_range().0, bytes });
        let mut pages = VecDeque::new();
        for page in SerializedPageReader::new(part, chunk, count, None).map_err(Error::internal)? {
            let mut page = page.map_err(Error::internal)?;
            if let Page::DataPage { buf, num_values, .. } = &mut page {
                let (start, count) = (definitions.len(), *num_values as usize);
                take_levels(buf, most_repeated, count, &mut repetitions)?;
                take_levels(buf, most_defined, count, &mut definitions)?;
                let present = bits_where(&definitions[start..], |at| at == most_defined as u16);
                *num_values = present.count_set_bits() as u32;
            }
            if page.is_dictionary_page() || page.num_values() > 0 {
                pages.push_back(page);
            }
        }
        let column = ColumnDescriptor::new(column.self_type_ptr(), 0, 0, column.path().clone());
        Ok((Self { column: Arc::new(column), pages }, Levels { definitions, repetitions }))
    }
}

fn take_levels(page: &mut Bytes, most: i16, count: usize, levels: &mut Vec<u16>) -> Result<()> {
    if most == 0 {
        return Ok(());
    }
    let length = page.try_get_u32_le().map_err(Error::internal)? as usize;
    let width = most.ilog2() as usize + 1;
    runs::append(page.get(..length).ok_or_else(malformed)?, width, count, levels)?;
    page.advance(length);
    Ok(())
}

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pages.pop_front().map(Ok)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        Ok(self.pages.front().map(|page| PageMetadata {
            num_rows: None,
            num_levels: page.is_data_page().then(|| page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}

/// The bytes of a file from `start` on, as far as they were fetched.
struct FilePart {
    start: u64,
    bytes: Bytes,
}

impl Length for FilePart {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for FilePart {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.bytes.get_read(self.offset(start)?)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.bytes.get_bytes(self.offset(start)?, length)
    }
}

impl FilePart {
    fn offset(&self, position: u64) -> ParquetResult<u64> {
        let outside = || ParquetError::General(format!("byte {position} was not fetched"));
        position.checked_sub(self.start).ok_or_else(outside)
    }
}
