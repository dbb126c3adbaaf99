//! Container files: a header, then blocks of rows that each end with the header's marker.

use std::io::{self, BufReader, Read, Write};
use std::ops::Range;

use arrow::array::RecordBatch;
use collet_types::{Error, Result};
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::cursor::{Cursor, put_bytes, put_long};
use super::{AvroEncoder, damaged};
use crate::{Input, InputReader, data_error};

const MAGIC: &[u8; 4] = b"Obj\x01";
const MAX_BLOCK_BYTES: u64 = 256 << 20;
const MAX_HEADER_VALUE_BYTES: u64 = 16 << 20;
const WRITTEN_BLOCK_BYTES: usize = 256 << 10;
const MIN_PART_BYTES: u64 = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;

type Marker = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AvroCodec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

impl AvroCodec {
    fn name(self) -> &'static str {
        match self {
            AvroCodec::Null => "null",
            AvroCodec::Deflate => "deflate",
            AvroCodec::Snappy => "snappy",
            AvroCodec::Zstandard => "zstandard",
        }
    }

    fn named(name: &[u8]) -> Result<Self> {
        let all = [Self::Null, Self::Deflate, Self::Snappy, Self::Zstandard];
        all.into_iter().find(|codec| codec.name().as_bytes() == name).ok_or_else(|| {
            data_error(format!(
                "The Avro codec {:.40} is not supported. Use deflate, snappy or zstandard.",
                String::from_utf8_lossy(name)
            ))
        })
    }

    fn compress(self, rows: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            AvroCodec::Null => Ok(rows.to_vec()),
            AvroCodec::Deflate => {
                let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::new(2));
                encoder.write_all(rows)?;
                encoder.finish()
            }
            AvroCodec::Snappy => {
                let mut block = snap::raw::Encoder::new().compress_vec(rows)?;
                block.extend(checksum(rows));
                Ok(block)
            }
            AvroCodec::Zstandard => zstd::bulk::compress(rows, 1),
        }
    }

    fn decompress(self, block: Vec<u8>) -> Result<Vec<u8>> {
        let inflate = |decoder: &mut dyn Read| {
            let mut rows = Vec::with_capacity(block.len());
            decoder.take(MAX_BLOCK_BYTES + 1).read_to_end(&mut rows).map_err(damaged)?;
            check_size(rows.len() as u64, MAX_BLOCK_BYTES).map(|()| rows)
        };
        match self {
            AvroCodec::Null => Ok(block),
            AvroCodec::Deflate => inflate(&mut DeflateDecoder::new(&block[..])),
            AvroCodec::Zstandard => {
                inflate(&mut zstd::Decoder::with_buffer(&block[..]).map_err(damaged)?)
            }
            AvroCodec::Snappy => {
                let wrong_sum = || damaged("the checksum of a block is wrong");
                let (packed, sum) = block.split_last_chunk().ok_or_else(wrong_sum)?;
                let size = snap::raw::decompress_len(packed).map_err(damaged)?;
                check_size(size as u64, MAX_BLOCK_BYTES)?;
                let rows = snap::raw::Decoder::new().decompress_vec(packed).map_err(damaged)?;
                if checksum(&rows) == *sum { Ok(rows) } else { Err(wrong_sum()) }
            }
        }
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}

fn check_size(size: u64, limit: u64) -> Result<()> {
    if size > limit {
        let limit = limit >> 20;
        return Err(damaged(format!("a block is larger than the limit of {limit} MiB")));
    }
    Ok(())
}

/// A file is its header, followed by any blocks.
#[derive(Clone)]
pub struct AvroFile {
    encoder: AvroEncoder,
    codec: AvroCodec,
    marker: Marker,
}

impl AvroFile {
    pub fn new(encoder: AvroEncoder, codec: AvroCodec) -> Self {
        Self { encoder, codec, marker: rand::random() }
    }

    pub fn header(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        put_long(&mut out, 2);
        for text in ["avro.schema", self.encoder.schema(), "avro.codec", self.codec.name()] {
            put_bytes(&mut out, text.as_bytes());
        }
        put_long(&mut out, 0);
        out.extend(self.marker);
        out
    }

    pub fn blocks(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let writer = self.encoder.bind(batch);
        let (mut out, mut rows, mut first) = (Vec::new(), Vec::new(), 0);
        for row in 0..batch.num_rows() {
            writer.write(row, &mut rows)?;
            if rows.len() >= WRITTEN_BLOCK_BYTES || row + 1 == batch.num_rows() {
                put_long(&mut out, (row + 1 - first) as i64);
                put_bytes(&mut out, &self.codec.compress(&rows).map_err(Error::internal)?);
                out.extend(self.marker);
                rows.clear();
                first = row + 1;
            }
        }
        Ok(out)
    }
}

pub struct Header {
    pub schema: Vec<u8>,
    codec: AvroCodec,
    marker: Marker,
    size: u64,
}

impl Header {
    pub fn read(input: &Input) -> Result<Self> {
        let mut stream = Stream::new(input, 0..input.size);
        if input.size < 4 || stream.exactly(4)? != MAGIC {
            return Err(data_error(
                "The file is not Avro: it does not begin as a container file does. A bare schema \
                 cannot be loaded.",
            ));
        }
        let (mut schema, mut codec) = (None, AvroCodec::Null);
        loop {
            let count = stream.long()?;
            match count {
                0 => break,
                ..0 => _ = stream.long()?,
                _ => {}
            }
            for _ in 0..count.unsigned_abs() {
                let key = stream.bytes(MAX_HEADER_VALUE_BYTES)?;
                let value = stream.bytes(MAX_HEADER_VALUE_BYTES)?;
                match &key[..] {
                    b"avro.schema" => schema = Some(value),
                    b"avro.codec" => codec = AvroCodec::named(&value)?,
                    _ => {}
                }
            }
        }
        let schema = schema.ok_or_else(|| damaged("its header has no schema"))?;
        let marker = stream.marker()?;
        Ok(Self { schema, codec, marker, size: input.size - stream.left })
    }

    /// Cuts the file at markers. Each run must end where the next begins, so no block is missed.
    pub fn runs(&self, input: &Input, threads: usize) -> Result<Vec<Blocks>> {
        let body = input.size - self.size;
        let parts = (threads as u64).min(body / MIN_PART_BYTES).max(1);
        let share = |part: u64| self.size + body / parts * part;
        let mut cuts = vec![self.size];
        for part in 1..parts {
            cuts.extend(self.after_marker(input, share(part)..share(part + 1))?);
        }
        cuts.push(input.size);
        let run = |cuts: &[u64]| Blocks {
            stream: Stream::new(input, cuts[0]..cuts[1]),
            codec: self.codec,
            marker: self.marker,
        };
        Ok(cuts.windows(2).map(run).collect())
    }

    fn after_marker(&self, input: &Input, range: Range<u64>) -> Result<Option<u64>> {
        // Windows overlap, since a marker may lie across two.
        for start in range.clone().step_by(BUFFER_BYTES - size_of::<Marker>()) {
            let length = (range.end - start).min(BUFFER_BYTES as u64);
            let window = Stream::new(input, start..range.end).exactly(length)?;
            if let Some(at) = memchr::memmem::find(&window, &self.marker) {
                return Ok(Some(start + (at + size_of::<Marker>()) as u64));
            }
        }
        Ok(None)
    }
}

pub struct Blocks {
    stream: Stream,
    codec: AvroCodec,
    marker: Marker,
}

impl Blocks {
    /// The number of rows, and their bytes.
    pub fn next_block(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
        if self.stream.left == 0 {
            return Ok(None);
        }
        let rows = self.stream.long()? as u64;
        let block = self.stream.bytes(MAX_BLOCK_BYTES)?;
        if self.stream.marker()? != self.marker {
            return Err(damaged("a block does not end with the file's marker"));
        }
        Ok(Some((rows, self.codec.decompress(block)?)))
    }
}

/// A range of a file, which believes no length that goes beyond it.
struct Stream {
    reader: BufReader<InputReader>,
    left: u64,
}

impl Stream {
    fn new(input: &Input, range: Range<u64>) -> Self {
        let reader = BufReader::with_capacity(BUFFER_BYTES, input.reader(range.start));
        Self { reader, left: range.end - range.start }
    }

    fn check_left(&self, length: u64) -> Result<()> {
        if length > self.left { Err(damaged("it ends within a block")) } else { Ok(()) }
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.check_left(bytes.len() as u64)?;
        self.left -= bytes.len() as u64;
        self.reader.read_exact(bytes).map_err(|why| data_error(format!("Cannot read: {why}")))
    }

    fn exactly(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn marker(&mut self) -> Result<Marker> {
        let mut marker = Marker::default();
        self.fill(&mut marker).map(|()| marker)
    }

    fn long(&mut self) -> Result<i64> {
        let mut bytes = [0; 10];
        for byte in bytes.chunks_mut(1) {
            self.fill(byte)?;
            if byte[0] < 0x80 {
                break;
            }
        }
        Cursor { rest: &bytes, allowance: 0 }.long().map_err(damaged)
    }

    fn bytes(&mut self, limit: u64) -> Result<Vec<u8>> {
        let length = self.long()? as u64;
        self.check_left(length)?;
        check_size(length, limit)?;
        self.exactly(length)
    }
}
