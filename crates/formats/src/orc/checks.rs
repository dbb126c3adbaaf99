//! Refuses what would make the decoder overflow its stack or allocate without bound.

use bytes::Bytes;
use collet_types::{Error, Result};
use orc_prost::Message;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::{CompressionKind, Footer, PostScript, Type, column_encoding};
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::reader::{ChunkReader, metadata};
use orc_rust::schema::DataType;
use orc_rust::stripe::Stripe;

use super::{damaged, lengths, read_all};
use crate::Input;

const MAX_DEPTH: usize = 100;
const MAX_CHUNK_BYTES: u64 = 8 << 20;
const MAX_STRIPE_ELEMENTS: u64 = 1 << 28;

pub fn read_metadata(input: &Input) -> Result<FileMetadata> {
    let before = |end: u64, length: u64| {
        let start = end.checked_sub(length).ok_or_else(|| damaged("it has no footer"))?;
        input.get_bytes(start, length).map_err(damaged)
    };
    let length = u64::from(before(input.size, 1)?[0]);
    let postscript = PostScript::decode(before(input.size - 1, length)?).map_err(damaged)?;
    if postscript.magic() != "ORC" || postscript.compression_block_size() > MAX_CHUNK_BYTES {
        return Err(damaged("it does not end as an ORC file does"));
    }
    let footer = before(input.size - 1 - length, postscript.footer_length())?;
    let footer = read_all(Decompressor::new(footer, compression(&postscript)?, Vec::new()))?;
    let types = Footer::decode(&footer[..]).map_err(damaged)?.types;
    // Each type is the child of one before it.
    let mut depths = vec![0; types.len()];
    for (parent, ty) in types.iter().enumerate() {
        for child in ty.subtypes.iter().map(|&child| child as usize) {
            if child <= parent || depths.get(child) != Some(&0) || depths[parent] == MAX_DEPTH {
                return Err(damaged(format!(
                    "its types are no tree of at most {MAX_DEPTH} levels"
                )));
            }
            depths[child] = depths[parent] + 1;
        }
    }
    metadata::read_metadata(&mut input.clone()).map_err(damaged)
}

/// The library makes a `Compression` only from a file, so it is given an empty one.
fn compression(postscript: &PostScript) -> Result<Option<Compression>> {
    if postscript.compression() == CompressionKind::None {
        return Ok(None);
    }
    let root = Type { kind: Some(orc_rust::proto::r#type::Kind::Struct.into()), ..Type::default() };
    let footer = Footer { types: vec![root], ..Footer::default() }.encode_to_vec();
    let uncompressed_chunk = [&[(footer.len() << 1 | 1) as u8, 0, 0], &footer[..]].concat();
    let postscript = PostScript {
        footer_length: Some(uncompressed_chunk.len() as u64),
        metadata_length: Some(0),
        ..postscript.clone()
    }
    .encode_to_vec();
    let file = [&uncompressed_chunk[..], &postscript, &[postscript.len() as u8]].concat();
    Ok(metadata::read_metadata(&mut Bytes::from(file)).map_err(damaged)?.compression())
}

/// Roughly the bytes that the stripe's strings and arrays decode to.
pub fn decoded_size(stripe: &Stripe) -> Result<u64> {
    let mut size = 0_u64;
    let mut columns = stripe.columns().to_vec();
    while let Some(column) = columns.pop() {
        let is_old = matches!(
            column.encoding().kind(),
            column_encoding::Kind::Direct | column_encoding::Kind::Dictionary
        );
        let stream = read_all(stripe.stream_map().get(&column, StreamKind::Length))?;
        let (count, sum) = lengths::count_and_sum(&stream, is_old)
            .ok_or_else(|| damaged("its lengths cannot be decoded"))?;
        if matches!(
            column.data_type(),
            DataType::Timestamp { .. } | DataType::TimestampWithLocalTimezone { .. }
        ) {
            // Arrow writes negative nanoseconds, which the library takes for huge positive ones.
            let nanos = read_all(stripe.stream_map().get(&column, StreamKind::Secondary))?;
            if lengths::count_and_sum(&nanos, is_old).is_none_or(|(_, sum)| sum >> 63 == 1) {
                return Err(Error::not_implemented(format!(
                    "ORC timestamps with a negative fraction of a second, as Arrow writes them before 1970 (column {})",
                    column.name()
                )));
            }
        }
        let is_array = matches!(column.data_type(), DataType::List { .. } | DataType::Map { .. });
        if is_array && sum > MAX_STRIPE_ELEMENTS {
            return Err(damaged(format!(
                "a stripe has over {MAX_STRIPE_ELEMENTS} elements in a column"
            )));
        }
        if column.dictionary_size() as u64 > count {
            return Err(damaged("a dictionary lacks entries"));
        }
        size = size.saturating_add(if is_array { sum * 8 } else { sum });
        columns.extend(column.children());
    }
    Ok(size)
}
