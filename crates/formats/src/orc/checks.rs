//! Refuses what would make the decoder overflow its stack or allocate without bound.

use bytes::Bytes;
use collet_types::Result;
use orc_prost::Message;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::{CompressionKind, Footer, PostScript, Type};
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::reader::{ChunkReader, metadata};
use orc_rust::schema::DataType;
use orc_rust::stripe::Stripe;

use super::integers::Coding;
use super::{damaged, is_version_1, read_all, uncompressed_chunk};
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
    let footer = uncompressed_chunk(&footer);
    let postscript = PostScript {
        footer_length: Some(footer.len() as u64),
        metadata_length: Some(0),
        ..postscript.clone()
    }
    .encode_to_vec();
    let file = [&footer[..], &postscript, &[postscript.len() as u8]].concat();
    Ok(metadata::read_metadata(&mut Bytes::from(file)).map_err(damaged)?.compression())
}

/// Roughly the bytes that the stripe's strings and arrays decode to.
pub fn decoded_size(stripe: &Stripe) -> Result<u64> {
    let mut size = 0_u64;
    let mut columns = stripe.columns().to_vec();
    while let Some(column) = columns.pop() {
        let coding = Coding { is_version_1: is_version_1(&column.encoding()), is_signed: false };
        let stream = read_all(stripe.stream_map().get(&column, StreamKind::Length))?;
        let (mut count, mut sum) = (0, 0_u64);
        for run in coding.runs(&stream) {
            for length in run? {
                let length = u32::try_from(length).map_err(|_| damaged("a length is invalid"))?;
                (count, sum) = (count + 1, sum.saturating_add(length.into()));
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
