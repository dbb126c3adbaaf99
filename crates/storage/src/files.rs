//! Segment files in the object store: durable writes, checked reads, and which may be garbage.
//!
//! A file becomes a suspect when its lease ends or the catalog purges it. A suspect is deleted if
//! it has no lease and the catalog does not name it.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use collet_catalog::{Extent, SegmentId};
use collet_types::{Error, Result};
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use twox_hash::XxHash3_64;

use crate::blocking;
use crate::folder::sync;

const EXTENSION: &str = ".parquet";

pub(crate) struct Files {
    store: Arc<dyn ObjectStore>,
    /// Where a local store keeps the files.
    folder: Option<PathBuf>,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    leased: HashSet<SegmentId>,
    suspects: HashSet<SegmentId>,
}

/// Spares a file that this process wrote, for as long as its segment is in memory.
pub(crate) struct Lease {
    id: SegmentId,
    ledger: Arc<Mutex<Ledger>>,
}

impl Files {
    pub(crate) fn in_memory() -> Self {
        Self { store: Arc::new(InMemory::new()), folder: None, ledger: Arc::default() }
    }

    pub(crate) fn in_folder(folder: PathBuf) -> Result<Self> {
        let store = LocalFileSystem::new_with_prefix(&folder)
            .map_err(|error| Error::invalid(format!("Cannot use {}: {error}", folder.display())))?;
        Ok(Self { store: Arc::new(store), folder: Some(folder), ledger: Arc::default() })
    }

    pub(crate) async fn put(&self, id: SegmentId, bytes: Bytes) -> Result<Lease> {
        self.ledger.lock().leased.insert(id);
        let lease = Lease { id, ledger: self.ledger.clone() };
        let written = self.store.put(&location(id), bytes.into()).await;
        written.map_err(|error| self.failure("write", id, error))?;
        // The local store renames a finished file into place, but syncs nothing.
        if let Some(folder) = self.folder.clone() {
            blocking(move || sync(&folder.join(file_name(id)))).await?;
        }
        Ok(lease)
    }

    /// Makes the names of the files that have been put durable too.
    pub(crate) async fn sync_folder(&self) -> Result<()> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        blocking(move || sync(&folder)).await
    }

    /// The bytes from the start of the first extent to the end of the last.
    pub(crate) async fn get(&self, id: SegmentId, extents: &[Extent]) -> Result<Bytes> {
        let (start, end) = (extents[0].start, extents[extents.len() - 1].end);
        let bytes = self.store.get_range(&location(id), start..end).await;
        let bytes = bytes.map_err(|error| match error {
            object_store::Error::NotFound { .. } => self.failure("read", id, "it is missing"),
            error => self.failure("read", id, error),
        })?;
        let is_intact = |extent: &Extent| {
            let part = bytes.get((extent.start - start) as usize..(extent.end - start) as usize);
            part.is_some_and(|part| XxHash3_64::oneshot(part) == extent.checksum)
        };
        if !extents.iter().all(is_intact) {
            return Err(self.failure("read", id, "it is damaged, and fails its checksum"));
        }
        Ok(bytes)
    }

    pub(crate) async fn delete(&self, id: SegmentId) -> Result<()> {
        match self.store.delete(&location(id)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failure("delete", id, error)),
        }
    }

    pub(crate) fn suspect(&self, ids: impl IntoIterator<Item = SegmentId>) {
        self.ledger.lock().suspects.extend(ids);
    }

    /// The suspects with no lease. The others return when their leases end.
    pub(crate) fn take_suspects(&self) -> Vec<SegmentId> {
        let Ledger { leased, suspects } = &mut *self.ledger.lock();
        suspects.drain().filter(|id| !leased.contains(id)).collect()
    }

    fn failure(&self, action: &str, id: SegmentId, cause: impl Display) -> Error {
        let path = self.folder.clone().unwrap_or_default().join(file_name(id));
        Error::invalid(format!("Cannot {action} the segment file {}: {cause}", path.display()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut ledger = self.ledger.lock();
        ledger.leased.remove(&self.id);
        ledger.suspects.insert(self.id);
    }
}

fn file_name(id: SegmentId) -> String {
    format!("{id}{EXTENSION}")
}

/// The segment that a file is named for, and whether it has the `#1` of an unfinished write.
pub(crate) fn parse_file_name(name: &str) -> Option<(SegmentId, bool)> {
    let (id, rest) = name.split_once(EXTENSION)?;
    let is_partial = rest.starts_with('#');
    Some((SegmentId::parse(id)?, is_partial)).filter(|_| is_partial || rest.is_empty())
}

fn location(id: SegmentId) -> Path {
    file_name(id).into()
}
