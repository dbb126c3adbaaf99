//! The threads that wait for disks and networks.
//!
//! They are apart from the callers', so that a reader may block on any thread, and a busy query
//! cannot make a request time out.

use std::sync::LazyLock;

use collet_types::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().thread_name("collet-files").enable_all().build();
    runtime.expect("threads can be started")
});

/// Starts the task at once, and stops it if its outcome is no longer wanted.
pub fn on_network<T: Send + 'static>(
    task: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> + Send + 'static {
    let task = AbortOnDropHandle::new(RUNTIME.spawn(task));
    async { task.await.map_err(Error::internal)? }
}

pub async fn on_disk<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    RUNTIME.spawn_blocking(call).await.map_err(Error::internal)?
}
