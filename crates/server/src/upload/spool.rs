//! The temporary file that holds an upload.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use collet_types::{Error, Result};
use futures::{Stream, StreamExt};
use tempfile::{NamedTempFile, TempPath};
use tokio::fs::OpenOptions;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::bad_request;

/// How long a request may send nothing. Until it ends, its upload cannot be resumed.
const MAX_SILENCE: Duration = Duration::from_secs(120);
const BUFFER_BYTES: usize = 1 << 20;

/// Holds no open file, and is removed when dropped.
pub struct Spool {
    path: TempPath,
    /// How many bytes are known to be good. The file may have more, from a request that failed.
    length: u64,
}

impl Spool {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = NamedTempFile::with_prefix_in("upload-", folder).map_err(cannot_store)?;
        Ok(Self { path: file.into_temp_path(), length: 0 })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn into_path(self) -> TempPath {
        self.path
    }

    /// Replaces all from `offset` on. A body that fails, or is not `promised` bytes, adds nothing.
    pub async fn write<E: Display>(
        &mut self,
        offset: u64,
        promised: Option<u64>,
        body: impl Stream<Item = Result<Bytes, E>>,
    ) -> Result<()> {
        if offset > self.length {
            let length = self.length;
            return Err(bad_request(format!(
                "The chunk starts at byte {offset}, but only {length} bytes have been uploaded."
            )));
        }
        self.length = offset;
        let file = OpenOptions::new().append(true).open(&self.path).await.map_err(cannot_store)?;
        file.set_len(offset).await.map_err(cannot_store)?;
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, file);
        let received = receive(body, &mut file).await;
        file.flush().await.map_err(cannot_store)?;
        match (received?, promised) {
            (received, Some(promised)) if received != promised => Err(bad_request(format!(
                "The chunk has {received} bytes, but its Content-Range says {promised}."
            ))),
            (received, _) => {
                self.length += received;
                Ok(())
            }
        }
    }
}

async fn receive<E: Display>(
    body: impl Stream<Item = Result<Bytes, E>>,
    file: &mut BufWriter<tokio::fs::File>,
) -> Result<u64> {
    let (mut body, mut received) = (pin!(body), 0);
    loop {
        let next = tokio::time::timeout(MAX_SILENCE, body.next()).await.map_err(cut_off)?;
        let Some(bytes) = next.transpose().map_err(cut_off)? else { return Ok(received) };
        file.write_all(&bytes).await.map_err(cannot_store)?;
        received += bytes.len() as u64;
    }
}

pub fn cut_off(why: impl Display) -> Error {
    bad_request(format!("The upload is cut off or malformed: {why}"))
}

fn cannot_store(error: io::Error) -> Error {
    Error::resources_exceeded(format!("Cannot store the upload: {error}"))
}
