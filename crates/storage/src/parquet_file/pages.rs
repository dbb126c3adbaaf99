//! Splits a column chunk into its levels, and pages that hold only values.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use collet_packed::bits_where;
use collet_types::{Error, Result};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::{malformed, runs};

pub(super) struct Levels {
    pub count: usize,
    /// Empty outside any list if nothing is NULL.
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
        let part = Arc::new(FilePart { start: chunk.byte_range().0, bytes });
        let mut levels = Levels { count: 0, definitions: Vec::new(), repetitions: Vec::new() };
        let mut pages = VecDeque::new();
        for page in SerializedPageReader::new(part, chunk, count, None).map_err(Error::internal)? {
            let mut page = page.map_err(Error::internal)?;
            if let Page::DataPage { buf, num_values, .. } = &mut page {
                *num_values = levels.take(chunk, buf, *num_values as usize)? as u32;
            }
            if page.num_values() > 0 {
                pages.push_back(page);
            }
        }
        if levels.count != count {
            return Err(malformed());
        }
        let column = ColumnDescriptor::new(column.self_type_ptr(), 0, 0, column.path().clone());
        Ok((Self { column: Arc::new(column), pages }, levels))
    }

    /// The dictionary's values as a plain page, and the pages of its codes. Any that remain were
    /// written after it was given up.
    pub(super) fn take_dictionary(&mut self) -> Option<(Page, Vec<Page>)> {
        let listed = self.pages.pop_front_if(|page| page.is_dictionary_page())?;
        let listed = Page::DataPage {
            buf: listed.buffer().clone(),
            num_values: listed.num_values(),
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let coded = self.pages.partition_point(|page| page.encoding() == Encoding::RLE_DICTIONARY);
        Some((listed, self.pages.drain(..coded).collect()))
    }
}

/// What the codes in `pages` mean, with room for so many values.
pub(super) fn read_codes<T: Copy + Default>(
    pages: &[Page],
    room: usize,
    meaning: impl Fn(usize) -> T + Copy,
) -> Result<Vec<T>> {
    let mut values = Vec::with_capacity(room + runs::GROUP);
    for page in pages {
        let (width, bytes) = page.buffer().split_first().ok_or_else(malformed)?;
        runs::append(bytes, usize::from(*width), page.num_values() as usize, meaning, &mut values)?;
    }
    Ok(values)
}

impl Levels {
    /// Takes `count` of each from the start of a page, and says how many of them are values.
    fn take(&mut self, of: &ColumnChunkMetaData, page: &mut Bytes, count: usize) -> Result<usize> {
        let (column, start) = (of.column_descr(), self.count);
        let (defined, depth) = (column.max_def_level() as u16, column.max_rep_level() as u16);
        let width = |most: u16| (u16::BITS - most.leading_zeros()) as usize;
        let append = |bytes: Bytes, most: u16, levels: &mut Vec<u16>| {
            levels.reserve_exact(
                (of.num_values() as usize + runs::GROUP).saturating_sub(levels.len()),
            );
            levels.resize(start, most);
            runs::append(&bytes, width(most), count, |level| level as u16, levels)
        };
        self.count += count;
        if depth > 0 {
            append(take_section(page)?, depth, &mut self.repetitions)?;
        }
        let definitions = take_section(page)?;
        if depth == 0
            && self.definitions.is_empty()
            && runs::repeat(&definitions, width(defined), count, defined.into())
        {
            return Ok(count);
        }
        append(definitions, defined, &mut self.definitions)?;
        Ok(bits_where(&self.definitions[start..], |level| level == defined).count_set_bits())
    }
}

fn take_section(page: &mut Bytes) -> Result<Bytes> {
    let length = page.try_get_u32_le().map_err(Error::internal)? as usize;
    (length <= page.len()).then(|| page.split_to(length)).ok_or_else(malformed)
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
