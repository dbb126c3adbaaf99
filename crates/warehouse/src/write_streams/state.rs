//! What the catalog keeps of a write stream: one note, rewritten in the commit of each change.

use collet_catalog::{Note, Table, Transaction};
use collet_types::{Error, MICROS_PER_DAY, Result, TableName, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use super::errors::{StreamFault, StreamResult};
use crate::runtime::blocking;
use crate::warehouse::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StreamKind {
    /// Rows show when they are acknowledged.
    Committed,
    /// Rows show when the stream is committed.
    Pending,
    /// Rows show when they are flushed.
    Buffered,
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub id: String,
    table_id: i64,
    pub kind: StreamKind,
    pub created: Timestamp,
    pub committed: Option<Timestamp>,
    /// How many rows have been acknowledged, which is the next offset.
    pub row_count: u64,
    /// How many of the held rows have gone to the table.
    pub released: u64,
    pub is_finalized: bool,
}

fn topic(id: &str) -> String {
    format!("write-streams/{id}")
}

impl State {
    pub fn new(table: &Table, kind: StreamKind) -> Self {
        let created = Timestamp::now();
        Self {
            id: uuid::Uuid::new_v4().simple().to_string(),
            table_id: table.id,
            kind,
            created,
            committed: (kind == StreamKind::Committed).then_some(created),
            row_count: 0,
            released: 0,
            is_finalized: false,
        }
    }

    /// Whoever reads a state to change it holds this until the change is committed. A stream queues
    /// as tables do, under a name that no table can have.
    pub async fn turn(shared: &Shared, id: &str) -> OwnedMutexGuard<()> {
        let name = TableName { project: String::new(), dataset: String::new(), table: topic(id) };
        shared.changes.wait(&name).await
    }

    pub async fn load(shared: &Shared, table: &Table, id: &str) -> StreamResult<Self> {
        let (catalog, topic) = (shared.storage.catalog().clone(), topic(id));
        let note = blocking(move || catalog.notes(&topic)).await?.pop();
        let state = note.map(|note| serde_json::from_slice::<Self>(&note.body)).transpose();
        state.map_err(Error::internal)?.filter(|state| state.table_id == table.id).ok_or_else(|| {
            StreamFault::StreamNotFound.because(format!(
                "Stream {id} of table {} is not found. It may have expired, or the table been replaced",
                table.name
            ))
        })
    }

    pub fn topic(&self) -> String {
        topic(&self.id)
    }

    /// Starts the stream's time to live anew.
    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        let days = if self.kind == StreamKind::Buffered { 7 } else { 3 };
        let expires_ms = (transaction.now().0 + days * MICROS_PER_DAY) / 1000;
        let body = serde_json::to_vec(self).map_err(Error::internal)?;
        transaction.put_note(Note { topic: self.topic(), position: 0, expires_ms, body });
        Ok(())
    }

    /// Clients read the two numbers out of the message.
    pub fn check_append(&self, offset: Option<i64>) -> StreamResult<()> {
        if self.is_finalized {
            let message = format!("Stream has been finalized and cannot be appended: {}", self.id);
            return Err(StreamFault::Finalized.because(message));
        }
        let expected = self.row_count as i64;
        let (fault, place, received) = match offset.unwrap_or(expected) {
            received if received == expected => return Ok(()),
            ..0 => return Err(Error::invalid("An offset cannot be negative").into()),
            received if received < expected => (StreamFault::OffsetExists, "within", received),
            received => (StreamFault::OffsetOutOfRange, "beyond", received),
        };
        Err(fault.because(format!(
            "The offset is {place} stream, expected offset {expected}, received {received}"
        )))
    }
}
