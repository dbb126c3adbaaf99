//! The queue of statements that update or delete rows of one table.
//!
//! Each takes its snapshot when its turn comes and keeps the turn until it has committed, so none
//! conflicts with another. Stopping a job drops its place in the queue.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use collet_types::TableName;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::jobs::Run;
use crate::warehouse::Shared;

/// A table has a queue only while some statement is in it.
#[derive(Default)]
pub(crate) struct ChangeQueues(parking_lot::Mutex<HashMap<TableName, Weak<Mutex<()>>>>);

impl ChangeQueues {
    /// Turns come in the order in which they were asked for. `table` is spelt as in the catalog.
    pub async fn wait(&self, table: &TableName) -> OwnedMutexGuard<()> {
        self.queue(table).lock_owned().await
    }

    fn queue(&self, table: &TableName) -> Arc<Mutex<()>> {
        let mut queues = self.0.lock();
        queues.get(table).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(table.clone(), Arc::downgrade(&queue));
            queue
        })
    }
}

impl Run {
    /// Waits until no one else is changing the table's rows, and starts the transaction anew.
    /// A transaction of several statements keeps its snapshot, and conflicts at its commit instead.
    pub async fn take_turn_to_change(&mut self, name: &TableName) {
        if self.job.dry_run || self.in_transaction {
            return;
        }
        let table = self.transaction.find_table(name);
        let name = table.as_ref().map_or(name, |table| &table.name);
        let queue = self.shared.changes.queue(name);
        self.turn = Some(match queue.clone().try_lock_owned() {
            Ok(turn) => turn,
            Err(_) => {
                let _lent = LentSlot::new(&self.shared);
                queue.lock_owned().await
            }
        });
        self.transaction = self.shared.storage.begin();
    }
}

/// Lets one more job run while this one waits, so that a long queue holds up no one else.
struct LentSlot(Arc<Shared>);

impl LentSlot {
    fn new(shared: &Arc<Shared>) -> Self {
        shared.jobs.slots.add_permits(1);
        Self(shared.clone())
    }
}

impl Drop for LentSlot {
    /// The job does not wait for the slot to be free again: those in it may be waiting for the job.
    fn drop(&mut self) {
        let shared = self.0.clone();
        self.0
            .spawner
            .detach(async move { shared.jobs.slots.acquire().await.map(|slot| slot.forget()) });
    }
}
