//! Avro files, read by runs of blocks, and Avro as BigQuery writes it.
//!
//! The coding is our own because arrow-avro has neither BIGNUMERIC's 77 digits nor recursive types.

mod column;
mod container;
mod cursor;
mod defaults;
mod encoder;
mod mapping;
mod schema;
mod written_schema;

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::RecordBatch;
use collet_types::{Error, Result, TableSchema};

use self::column::{Record, Step};
pub use self::container::{AvroCodec, AvroFile};
use self::container::{Blocks, Header};
use self::cursor::Cursor;
pub use self::encoder::AvroEncoder;
use self::mapping::Mapping;
use self::schema::{Schema, Shape};
pub use self::written_schema::AvroStyle;
use crate::columnar::{BATCH_BYTES, batch_rows};
use crate::{AvroOptions, BatchConverter, Detected, Input, Part, Selection, Source, data_error};

/// The schema of the file that stands for several, against which Avro resolves the others.
#[derive(Clone, Debug)]
pub struct AvroReaderSchema(Arc<Schema>);

impl AvroReaderSchema {
    pub fn of(file: &Input) -> Result<Self> {
        Ok(Self(Schema::parse(&Header::read(file)?.schema)?.into()))
    }
}

pub fn detect(source: &Source, options: &AvroOptions) -> Result<Detected> {
    let schema = Schema::parse(&Header::read(&source.input)?.schema)?;
    let (fields, _) = Mapping::new(&schema, options).root(&[], None)?;
    Ok(Detected { schema: TableSchema::new(fields), notes: Vec::new() })
}

pub fn scan(
    source: &Source,
    options: &AvroOptions,
    table: &TableSchema,
    selection: &Selection,
    threads: usize,
) -> Result<Vec<Box<dyn Part>>> {
    let header = Header::read(&source.input)?;
    let schema = Arc::new(Schema::parse(&header.schema)?);
    let reader = source.options.avro_reader_schema.as_ref().map(|reader| &reader.0);
    let part = |blocks| -> Result<Box<dyn Part>> {
        let mut mapping = Mapping::new(&schema, options);
        let (_, mut record) = mapping.root(&table.fields, reader)?;
        let columns = record.finish("")?.0.into();
        let (places, converter) =
            BatchConverter::select(&columns, table, selection, &source.options)?;
        Ok(Box::new(Rows {
            blocks,
            schema: schema.clone(),
            record: narrow(record, &places, &schema),
            converter,
            // Even a NULL takes a slot in every column.
            batch_rows: batch_rows((8 * mapping.types_seen + mapping.default_bytes) as u64),
            block: Block::default(),
        }))
    };
    header.runs(&source.input, threads)?.into_iter().map(part).collect()
}

/// Makes the root record pass over all its columns but those at `places`.
fn narrow(mut root: Record, places: &[usize], schema: &Schema) -> Record {
    if let Shape::Record(members) = &schema.types[schema.root].shape {
        for (step, member) in root.steps.iter_mut().zip(members) {
            if let Step::Read(place) = *step {
                *step = places.binary_search(&place).map_or(Step::Skip(member.ty), Step::Read);
            }
        }
    }
    root.defaults.retain_mut(|default| {
        places.binary_search(&default.place).map(|place| default.place = place).is_ok()
    });
    let columns = root.columns.into_iter().enumerate();
    let kept = columns.filter(|(place, _)| places.binary_search(place).is_ok());
    Record { columns: kept.map(|(_, column)| column).collect(), ..root }
}

struct Rows {
    blocks: Blocks,
    schema: Arc<Schema>,
    record: Record,
    converter: BatchConverter,
    batch_rows: usize,
    block: Block,
}

/// What is left of a block.
#[derive(Default)]
struct Block {
    rows: u64,
    bytes: bytes::Bytes,
    allowance: u64,
}

impl Part for Rows {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut rows, mut size) = (0, 0);
        while rows < self.batch_rows && size < BATCH_BYTES as usize {
            let block = &mut self.block;
            if block.rows == 0 {
                if !block.bytes.is_empty() {
                    return Err(damaged("a block holds more than the rows that it counts"));
                }
                let Some((rows, bytes)) = self.blocks.next_block()? else { break };
                let allowance = 32 * bytes.len() as u64 + (1 << 20);
                *block = Block { rows, bytes: bytes.into(), allowance };
                continue;
            }
            let mut cursor = Cursor { rest: &block.bytes, allowance: block.allowance };
            let enough = block.bytes.len().saturating_sub(BATCH_BYTES as usize);
            while block.rows > 0 && rows < self.batch_rows && cursor.rest.len() >= enough {
                let read =
                    cursor.spend(1).and_then(|()| self.record.read(&mut cursor, &self.schema));
                read.map_err(damaged)?;
                block.rows -= 1;
                rows += 1;
            }
            let used = block.bytes.len() - cursor.rest.len();
            block.allowance = cursor.allowance;
            block.bytes = block.bytes.slice(used..);
            size += used;
        }
        if rows == 0 {
            return Ok(None);
        }
        self.converter.convert_columns(&self.record.finish("")?.1, rows).map(Some)
    }
}

fn damaged(why: impl Display) -> Error {
    data_error(format!("The file is not valid Avro; it may be cut off or damaged: {why}"))
}
