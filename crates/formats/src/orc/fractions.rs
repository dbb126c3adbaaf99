//! Timestamps whose fraction of a second is negative, as Arrow writes those before 1970.
//!
//! The library takes such a fraction for a huge positive one, so it is handed streams that spell
//! the same times without any.

use std::collections::HashMap;
use std::io;

use bytes::Bytes;
use collet_types::Result;
use orc_prost::Message;
use orc_rust::compression::Decompressor;
use orc_rust::proto::StripeFooter;
use orc_rust::proto::stream::Kind;
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::DataType;
use orc_rust::stripe::{Stripe, StripeMetadata};

use super::integers::{Coding, MAX_LITERALS};
use super::{damaged, is_version_1, read_all, uncompressed_chunk};
use crate::{Input, InputReader};

const SECOND: i64 = 1_000_000_000;

/// A file in which some streams, known by their offsets and lengths, are replaced.
pub struct Respelled<'a> {
    input: &'a Input,
    streams: HashMap<(u64, u64), Bytes>,
}

impl<'a> Respelled<'a> {
    /// None if the stripe can be read as it is.
    pub fn of(
        input: &'a Input,
        metadata: &FileMetadata,
        info: &StripeMetadata,
        stripe: &Stripe,
    ) -> Result<Option<Self>> {
        let mut by_column = respelled_streams(stripe, metadata.compression().is_some())?;
        if by_column.is_empty() {
            return Ok(None);
        }
        let footer =
            input.get_bytes(info.footer_offset(), info.footer_length()).map_err(damaged)?;
        let footer = read_all(Decompressor::new(footer, metadata.compression(), Vec::new()))?;
        let (mut streams, mut offset) = (HashMap::new(), info.offset());
        for stream in StripeFooter::decode(&footer[..]).map_err(damaged)?.streams {
            if let Some(bytes) = by_column.remove(&(stream.column(), stream.kind())) {
                streams.insert((offset, stream.length()), bytes);
            }
            offset += stream.length();
        }
        Ok(Some(Self { input, streams }))
    }
}

fn respelled_streams(stripe: &Stripe, is_chunked: bool) -> Result<HashMap<(u32, Kind), Bytes>> {
    let (mut streams, mut columns) = (HashMap::new(), stripe.columns().to_vec());
    while let Some(column) = columns.pop() {
        columns.extend(column.children());
        if !matches!(
            column.data_type(),
            DataType::Timestamp { .. } | DataType::TimestampWithLocalTimezone { .. }
        ) {
            continue;
        }
        let is_version_1 = is_version_1(&column.encoding());
        let coding = |kind| Coding { is_version_1, is_signed: kind == Kind::Data };
        let read = |kind| -> Result<Vec<i64>> {
            let bytes = read_all(stripe.stream_map().get(&column, kind))?;
            Ok(coding(kind).runs(&bytes).collect::<Result<Vec<_>>>()?.concat())
        };
        let fractions = read_all(stripe.stream_map().get(&column, Kind::Secondary))?;
        let mut runs = coding(Kind::Secondary).runs(&fractions);
        if !runs.try_fold(false, |seen, run| run.map(|run| seen || run.iter().any(|&n| n < 0)))? {
            continue;
        }
        let (mut seconds, mut fractions) = (read(Kind::Data)?, read(Kind::Secondary)?);
        for (second, fraction) in seconds.iter_mut().zip(&mut fractions).filter(|it| *it.1 < 0) {
            (*second, *fraction) =
                respell(*second, *fraction).ok_or_else(|| damaged("a timestamp is invalid"))?;
        }
        for (kind, values) in [(Kind::Data, seconds), (Kind::Secondary, fractions)] {
            let runs = values.chunks(MAX_LITERALS).map(|run| coding(kind).literals(run));
            let bytes =
                runs.flat_map(|run| if is_chunked { uncompressed_chunk(&run) } else { run });
            streams.insert((column.column_id(), kind), bytes.collect::<Bytes>());
        }
    }
    Ok(streams)
}

/// The last three bits of a stored fraction stand for its trailing zeros.
fn respell(second: i64, fraction: i64) -> Option<(i64, i64)> {
    let zeros = (fraction & 7) as u32;
    let nanos = (fraction >> 3).checked_mul(if zeros == 0 { 1 } else { 10_i64.pow(zeros + 1) })?;
    // Before 1970, readers take one more second off a time with a millisecond or more of fraction.
    (nanos > -SECOND).then_some((second.checked_sub(1)?, (nanos + 2 * SECOND) << 3))
}

impl ChunkReader for Respelled<'_> {
    type T = InputReader;

    fn len(&self) -> u64 {
        self.input.size
    }

    fn get_read(&self, offset: u64) -> io::Result<InputReader> {
        self.input.get_read(offset)
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        let replaced = self.streams.get(&(offset, length)).cloned();
        replaced.map_or_else(|| self.input.get_bytes(offset, length), Ok)
    }
}
