//! The allocator, and when it gives freed memory back to the system.
//!
//! A page that was given back must be faulted in and cleared again, which can take longer than the
//! query that needs it. So freed memory is kept while the process is busy and within its limit.

use std::ffi::c_long;
use std::io;
use std::time::{Duration, Instant};

use libmimalloc_sys::{mi_collect, mi_option_set_default, mi_option_t};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY: mi_option_t = 15;
/// How long mimalloc itself keeps what a process that is always busy has freed.
const PURGE_DELAY_MS: c_long = 5 * 60 * 1000;

/// Huge pages round up what each thread holds of each block size, by hundreds of megabytes in all.
#[cfg(target_os = "linux")]
const LEAST_LIMIT_FOR_HUGE_PAGES: usize = 1 << 30;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// More processor time between two checks than timers take.
const BUSY_MS: u64 = 20;
const IDLE_AFTER: Duration = Duration::from_secs(10);

enum Request {
    /// Only before any other thread starts.
    DelayPurges,
    PurgeNow,
    #[cfg(target_os = "linux")]
    AvoidHugePages,
}

#[allow(unsafe_code)]
fn ask(request: Request) {
    // SAFETY: no call takes a pointer or touches memory in use. Setting an option is the only one
    // that must not race with other threads.
    unsafe {
        match request {
            Request::DelayPurges => mi_option_set_default(PURGE_DELAY, PURGE_DELAY_MS),
            Request::PurgeNow => mi_collect(true),
            #[cfg(target_os = "linux")]
            Request::AvoidHugePages => {
                let (yes, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
                libc::prctl(libc::PR_SET_THP_DISABLE, yes, unused, unused, unused);
            }
        }
    }
}

/// Must be called before any thread is started.
pub fn keep_freed_memory() {
    ask(Request::DelayPurges);
}

/// From now on freed memory is given back when the process is idle, or larger than `limit`.
pub fn give_back_beyond(limit: usize) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if limit < LEAST_LIMIT_FOR_HUGE_PAGES {
        ask(Request::AvoidHugePages);
    }
    let watch = move || {
        let (mut system, pid) = (System::new(), Pid::from_u32(std::process::id()));
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
        let mut policy = Policy { limit: limit as u64, cpu_ms: 0, quiet_since: Instant::now() };
        loop {
            std::thread::sleep(CHECK_INTERVAL);
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
            if system.process(pid).is_some_and(|process| {
                policy.is_due(process.memory(), process.accumulated_cpu_time(), Instant::now())
            }) {
                ask(Request::PurgeNow);
            }
        }
    };
    std::thread::Builder::new().name("collet-memory".into()).spawn(watch).map(drop)
}

struct Policy {
    limit: u64,
    cpu_ms: u64,
    /// The last sign of work, or the last purge for the lack of it.
    quiet_since: Instant,
}

impl Policy {
    fn is_due(&mut self, resident: u64, cpu_ms: u64, now: Instant) -> bool {
        let is_busy = cpu_ms >= std::mem::replace(&mut self.cpu_ms, cpu_ms) + BUSY_MS;
        let is_idle = !is_busy && now >= self.quiet_since + IDLE_AFTER;
        if is_busy || is_idle {
            self.quiet_since = now;
        }
        is_idle || resident > self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_given_back_only_when_idle_or_beyond_the_limit() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut policy = Policy { limit: 100, cpu_ms: 0, quiet_since: start };
        assert!(!policy.is_due(100, 500, at(9)));
        assert!(policy.is_due(101, 900, at(12)));
        assert!(!policy.is_due(100, 910, at(21)));
        assert!(policy.is_due(100, 920, at(22)));
        assert!(!policy.is_due(50, 920, at(23)));
    }
}
