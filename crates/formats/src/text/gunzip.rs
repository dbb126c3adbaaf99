//! Inflates gzip on a thread of its own, since a gzip stream cannot be cut into parts.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};

use flate2::bufread::MultiGzDecoder;

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];
const CHUNK_BYTES: usize = 256 << 10;
/// A batch's worth, so that inflating goes on while one is stored.
const CHUNKS_AHEAD: usize = 8;

pub struct Gunzip {
    /// An empty chunk is the end.
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    ended: bool,
}

impl Gunzip {
    /// The thread ends with the stream, or soon after this is dropped.
    pub fn start(zipped: impl BufRead + Send + 'static) -> io::Result<Self> {
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        std::thread::Builder::new().name("gunzip".into()).spawn(move || {
            let mut stream = MultiGzDecoder::new(zipped);
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                let outcome = stream.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk);
                if !chunk.is_empty() && sender.send(Ok(chunk)).is_err() {
                    return;
                }
                if !matches!(outcome, Ok(1..)) {
                    sender.send(outcome.map(|_| Vec::new())).ok();
                    return;
                }
            }
        })?;
        Ok(Self { chunks, chunk: Cursor::default(), ended: false })
    }
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.chunk.read(buffer)
    }
}

impl BufRead for Gunzip {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if !self.ended && self.chunk.fill_buf()?.is_empty() {
            self.chunk = Cursor::new(self.chunks.recv().map_err(io::Error::other)??);
            self.ended = self.chunk.get_ref().is_empty();
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.chunk.consume(count);
    }
}
