//! Exact sizes of tables, for code on the query runtime that cannot await them.

use std::pin::pin;

use collet_storage::{Block, TableSnapshot};
use collet_types::Result;
use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use crate::warehouse::Shared;

impl Shared {
    /// As [`collet_storage::SegmentStore::live_bytes`]. Only for the query runtime, whose other
    /// tasks move to another thread if this has to read.
    pub(crate) fn live_bytes(
        &self,
        of: &TableSnapshot,
        blocks: &[Block],
        path: &[usize],
    ) -> Result<u64> {
        let mut bytes = pin!(self.storage.segments().live_bytes(of, blocks, path));
        let at_once = bytes.as_mut().now_or_never();
        at_once.unwrap_or_else(|| block_in_place(|| Handle::current().block_on(bytes)))
    }
}
