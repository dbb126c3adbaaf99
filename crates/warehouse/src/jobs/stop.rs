//! How work learns that its job must stop, where dropping it would lose something.

use collet_types::{Error, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Shared by a job and its children.
#[derive(Default)]
pub(crate) struct Stop {
    state: Mutex<State>,
    requested: CancellationToken,
}

#[derive(Default)]
struct State {
    is_heeded: bool,
    reason: Option<Error>,
}

impl Stop {
    /// From now on the work is not dropped, and must end by itself when it is asked to.
    pub fn heed(&self) -> Result<()> {
        self.state.lock().is_heeded = true;
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        self.state.lock().reason.clone().map_or(Ok(()), Err)
    }

    pub async fn reason(&self) -> Error {
        self.requested.cancelled().await;
        self.check().err().unwrap_or_else(|| Error::internal("a job was stopped for no reason"))
    }

    /// Whether the work will end by itself.
    pub(super) fn request(&self, reason: Error) -> bool {
        let mut state = self.state.lock();
        state.reason = Some(reason);
        self.requested.cancel();
        state.is_heeded
    }
}
