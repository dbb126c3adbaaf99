//! The sessions that are open, and the memory that their readers share.

use std::sync::Arc;
use std::time::Duration;

use collet_types::{Error, Reason, Result, Timestamp};
use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uuid::Uuid;

use super::Session;
use crate::Principal;
use crate::warehouse::Shared;

pub(super) const LIFETIME: Duration = Duration::from_secs(6 * 60 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);
const MAX_SESSIONS: usize = 10_000;

/// Least recently used first, each with its size.
type OpenSessions = LinkedHashMap<String, (Arc<Session>, usize)>;

pub(crate) struct ReadSessions {
    /// With the sum of their sizes.
    open: Mutex<(OpenSessions, usize)>,
    /// For the sessions' plans, and again for the blocks that are being sent.
    budget: usize,
    kibibytes: Arc<Semaphore>,
}

impl Shared {
    pub(crate) fn expire_read_sessions(self: &Arc<Self>) {
        let shared = self.clone();
        self.spawner.detach(self.tasks.track_future(async move {
            shared.closing.run_until_cancelled(shared.read_sessions.forget_expired()).await;
        }));
    }
}

impl ReadSessions {
    pub fn new(budget: usize) -> Self {
        Self { open: Mutex::default(), budget, kibibytes: Semaphore::new(budget >> 10).into() }
    }

    /// Returns the session's id. Those longest unused make room for it.
    pub(super) fn insert(&self, session: Session, bytes: usize) -> String {
        let id = Uuid::new_v4().simple().to_string();
        let (open, total) = &mut *self.open.lock();
        *total += bytes;
        while (*total > self.budget || open.len() >= MAX_SESSIONS)
            && let Some((_, (_, freed))) = open.pop_front()
        {
            *total -= freed;
        }
        open.insert(id.clone(), (Arc::new(session), bytes));
        id
    }

    pub(super) fn get(&self, principal: &Principal, id: &str) -> Result<Arc<Session>> {
        let session = self.open.lock().0.to_back(id).map(|(session, _)| session.clone());
        let Some(session) = session.filter(|session| session.expires > Timestamp::now()) else {
            return Err(Error::not_found(format!(
                "Not found: Read session {id}. It has expired, or the server has restarted."
            )));
        };
        if session.owner != *principal {
            let message = format!("Access Denied: Read session {id} belongs to another user.");
            return Err(Error::new(Reason::AccessDenied, message));
        }
        Ok(session)
    }

    /// Waits until a block of this size may be held.
    pub(super) async fn room_for(&self, bytes: u64) -> Result<OwnedSemaphorePermit> {
        self.kibibytes.clone().acquire_many_owned(self.share(bytes)).await.map_err(Error::internal)
    }

    pub(super) fn spare_room_for(&self, bytes: u64) -> Option<OwnedSemaphorePermit> {
        self.kibibytes.clone().try_acquire_many_owned(self.share(bytes)).ok()
    }

    fn share(&self, bytes: u64) -> u32 {
        (bytes.min(self.budget as u64) >> 10) as u32
    }

    /// Never ends.
    async fn forget_expired(&self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let (now, (open, total)) = (Timestamp::now(), &mut *self.open.lock());
            open.retain(|_, (session, _)| session.expires > now);
            *total = open.values().map(|(_, bytes)| bytes).sum();
        }
    }
}
