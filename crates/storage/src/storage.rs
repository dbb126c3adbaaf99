//! A catalog and its segments, opened together, and the upkeep that follows each commit.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use collet_catalog::{Catalog, Transaction};
use collet_types::Result;
use tokio::sync::Mutex;

use crate::compaction::compact;
use crate::files::Files;
use crate::folder::Folder;
use crate::{SegmentStore, blocking};

const COLLECTION_INTERVAL: Duration = Duration::from_secs(10);

pub struct Storage {
    catalog: Arc<Catalog>,
    segments: Arc<SegmentStore>,
    /// Held while compacting, since two compactions of a table would only race.
    compacting: Mutex<()>,
    /// Last, so that the lock outlasts the catalog.
    folder: Option<Folder>,
}

impl Storage {
    /// Opens or creates a data folder, and locks it against other processes.
    pub fn open(path: &Path, cache_bytes: usize) -> Result<Arc<Self>> {
        let (folder, catalog, files) = Folder::open(path)?;
        Ok(Self::new(catalog, SegmentStore::new(files, cache_bytes), Some(folder)))
    }

    pub fn in_memory(cache_bytes: usize) -> Result<Arc<Self>> {
        Ok(Self::new(
            Catalog::in_memory()?,
            SegmentStore::new(Files::in_memory(), cache_bytes),
            None,
        ))
    }

    fn new(catalog: Arc<Catalog>, segments: SegmentStore, folder: Option<Folder>) -> Arc<Self> {
        Arc::new(Self { catalog, segments: Arc::new(segments), compacting: Mutex::new(()), folder })
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn segments(&self) -> &Arc<SegmentStore> {
        &self.segments
    }

    /// For uploads and spills: a folder that is emptied at each start, or without a data folder
    /// the system's temporary one.
    pub fn scratch_dir(&self) -> PathBuf {
        self.folder.as_ref().map_or_else(std::env::temp_dir, Folder::scratch)
    }

    pub fn begin(&self) -> Transaction {
        self.catalog.begin()
    }

    /// Commits, and then compacts and collects what the changes call for. Once this has been
    /// polled, dropping it does not stop the commit.
    pub async fn commit(&self, transaction: Transaction) -> Result<()> {
        if transaction.is_read_only() {
            return Ok(());
        }
        let tables = transaction.changed_tables();
        blocking(move || transaction.commit()).await?;
        if let Ok(_compacting) = self.compacting.try_lock() {
            for name in &tables {
                if let Err(error) = compact(&self.segments, self.begin(), name).await {
                    tracing::warn!("A compaction of {name} was discarded: {error}");
                }
            }
        }
        self.collect_or_warn().await;
        Ok(())
    }

    /// Deletes the files that no table, snapshot or writer holds.
    pub async fn collect(&self) -> Result<()> {
        let (catalog, store) = (self.catalog.clone(), self.segments.clone());
        let garbage = blocking(move || {
            store.files.suspect(catalog.purge()?);
            let mut garbage = HashSet::new();
            for id in store.files.take_suspects() {
                if !catalog.has_file(id)? {
                    garbage.insert(id);
                }
            }
            Ok(garbage)
        });
        let garbage = garbage.await?;
        if !garbage.is_empty() {
            self.segments.evict(&garbage);
        }
        for id in garbage {
            self.segments.files.delete(id).await?;
        }
        Ok(())
    }

    /// A task to spawn, which collects what failed writes and finished readers leave between
    /// commits. It ends once the storage is dropped.
    pub fn collect_periodically(self: &Arc<Self>) -> impl Future<Output = ()> + Send + use<> {
        let storage = Arc::downgrade(self);
        async move {
            loop {
                tokio::time::sleep(COLLECTION_INTERVAL).await;
                let Some(storage) = storage.upgrade() else { return };
                if let Err(error) = storage.drop_expired_tables().await {
                    tracing::warn!("Expired tables could not be dropped: {error}");
                }
                storage.collect_or_warn().await;
            }
        }
    }

    async fn drop_expired_tables(&self) -> Result<()> {
        let mut transaction = self.begin();
        transaction.drop_expired_tables()?;
        self.commit(transaction).await
    }

    async fn collect_or_warn(&self) {
        if let Err(error) = self.collect().await {
            tracing::warn!("Unused files will stay until the next start: {error}");
        }
    }
}
