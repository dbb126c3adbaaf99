//! Ctrl-C and SIGTERM.

use std::io;

use collet_warehouse::Warehouse;

/// What shells report for a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// Lets running jobs remove their unfinished files before a signal ends the process.
pub fn close_at_signal(warehouse: Warehouse) -> io::Result<()> {
    let signal = stop_signal()?;
    tokio::spawn(async move {
        signal.await;
        _ = warehouse.close().await;
        std::process::exit(INTERRUPTED);
    });
    Ok(())
}

/// Signals are caught from this call on, not only once the future is awaited.
#[cfg(unix)]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
