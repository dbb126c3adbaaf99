//! The bytes of a file, wherever it is kept.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use collet_types::{Error, Result};
use parquet::file::reader::{ChunkReader, Length};

/// Its calls block, and may come from several threads at once.
pub trait ReadAt: Send + Sync {
    /// As [`Read::read`], from `offset` on.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Input {
    /// A path or a URI, for messages.
    pub name: Arc<str>,
    pub size: u64,
    pub bytes: Arc<dyn ReadAt>,
}

/// Has a position of its own.
pub struct InputReader {
    bytes: Arc<dyn ReadAt>,
    offset: u64,
}

impl Input {
    /// Fails for what is no regular file, which could not be read twice.
    pub fn file(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let cannot_open =
            |why: &dyn fmt::Display| Error::invalid(format!("Cannot open {name}: {why}"));
        let metadata = path.metadata().map_err(|error| cannot_open(&error))?;
        if !metadata.is_file() {
            return Err(cannot_open(&"it is not a regular file"));
        }
        let file = File::open(path).map_err(|error| cannot_open(&error))?;
        Ok(Self { name: name.into(), size: metadata.len(), bytes: Arc::new(Mutex::new(file)) })
    }

    pub fn reader(&self, offset: u64) -> InputReader {
        InputReader { bytes: self.bytes.clone(), offset }
    }
}

impl ReadAt for Mutex<File> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        file.read(buffer)
    }
}

impl Read for InputReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read_at(self.offset, buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Input {
    type T = BufReader<InputReader>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(self.reader(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        // A damaged file may state any length.
        if start.saturating_add(length as u64) > self.size {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        self.reader(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} bytes)", self.name, self.size)
    }
}
