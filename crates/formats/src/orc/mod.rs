//! ORC files, read by runs of stripes.

mod checks;
mod fractions;
mod integers;
mod shape;

use std::fmt::Display;
use std::io::{self, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use collet_types::{Error, Result, TableSchema};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::{ColumnEncoding, column_encoding};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::RootDataType;
use orc_rust::stripe::Stripe;

use self::fractions::Respelled;
use crate::columnar::{CountedBatches, batch_rows, guarded, runs, total_rows};
use crate::convert::table_fields;
use crate::{
    BatchConverter, Detected, Input, InputReader, OrcOptions, Part, Selection, Source, data_error,
};

pub fn detect(source: &Source, options: &OrcOptions) -> Result<Detected> {
    let (_, columns) = open(&source.input)?;
    let fields = table_fields(columns.fields(), &options.decimal_targets)?;
    Ok(Detected { schema: TableSchema::new(fields), notes: Vec::new() })
}

pub fn scan(
    source: &Source,
    table: &TableSchema,
    selection: &Selection,
    threads: usize,
) -> Result<Vec<Box<dyn Part>>> {
    let (metadata, columns) = open(&source.input)?;
    let (places, converter) =
        BatchConverter::select(columns.fields(), table, selection, &source.options)?;
    let root = metadata.root_data_type();
    let ids = places.iter().map(|&place| root.children()[place].data_type().column_index());
    let root = root.project(&ProjectionMask::roots(root, ids));
    let stripes: Vec<usize> = (0..metadata.stripe_metadatas().len()).collect();
    let rows = |stripe: usize| metadata.stripe_metadatas()[stripe].number_of_rows();
    if total_rows(&stripes, rows) != metadata.number_of_rows() {
        return Err(damaged("its stripes and its footer count different rows"));
    }
    let part = |run: &[usize]| -> Box<dyn Part> {
        let (input, metadata, root) = (source.input.clone(), metadata.clone(), root.clone());
        let batches = Vec::from(run).into_iter().flat_map(move |stripe| {
            let batches = read_stripe(&input, &metadata, &root, stripe);
            batches.unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
        });
        let missing = total_rows(run, rows).into();
        Box::new(CountedBatches {
            batches,
            converter: converter.clone(),
            missing,
            damaged: |why| damaged(why),
        })
    };
    Ok(runs(&stripes, metadata.number_of_rows(), threads).map(part).collect())
}

/// With the columns as BigQuery sees them.
fn open(input: &Input) -> Result<(Arc<FileMetadata>, SchemaRef)> {
    guarded(
        |why| damaged(why),
        || {
            let metadata = checks::read_metadata(input)?;
            let root = metadata.root_data_type();
            let empty = shape::reshape(root, &RecordBatch::new_empty(decoded_schema(root)))?;
            Ok((Arc::new(metadata), empty.schema()))
        },
    )
}

fn decoded_schema(root: &RootDataType) -> SchemaRef {
    Arc::new(Schema::new(shape::decoded_fields(root.children())))
}

fn read_stripe(
    input: &Input,
    metadata: &FileMetadata,
    root: &RootDataType,
    index: usize,
) -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> {
    let info = &metadata.stripe_metadatas()[index];
    let mut stripe = Stripe::new(&mut input.clone(), metadata, root, info).map_err(damaged)?;
    if let Some(mut respelled) = Respelled::of(input, metadata, info, &stripe)? {
        stripe = Stripe::new(&mut respelled, metadata, root, info).map_err(damaged)?;
    }
    let size = checks::decoded_size(&stripe)?;
    let batch_rows = batch_rows(size / info.number_of_rows().max(1));
    let batches =
        NaiveStripeDecoder::new(stripe, decoded_schema(root), batch_rows).map_err(damaged)?;
    let root = root.clone();
    Ok(Box::new(batches.map(move |batch| shape::reshape(&root, &batch.map_err(damaged)?))))
}

impl ChunkReader for Input {
    type T = InputReader;

    fn len(&self) -> u64 {
        self.size
    }

    fn get_read(&self, offset: u64) -> io::Result<InputReader> {
        Ok(self.reader(offset))
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        parquet::file::reader::ChunkReader::get_bytes(self, offset, length as usize)
            .map_err(io::Error::other)
    }
}

fn is_version_1(encoding: &ColumnEncoding) -> bool {
    matches!(encoding.kind(), column_encoding::Kind::Direct | column_encoding::Kind::Dictionary)
}

/// How a compressed file holds bytes as they are.
fn uncompressed_chunk(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() << 1 | 1).to_le_bytes()[..3], bytes].concat()
}

fn read_all(mut stream: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.by_ref().take(1 << 30).read_to_end(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

fn damaged(why: impl Display) -> Error {
    data_error(format!("The file is not valid ORC; it may be cut off or damaged: {why}"))
}
