//! Shares the threads among queries, so that heavy ones do not hold up light ones.
//!
//! Once a query has run for a few milliseconds, its tasks work in turns, and need a seat for each.
//! Light and heavy queries each have a seat for every core, and the runtime has a thread for every
//! seat. So a heavy task that overruns its turn delays light ones no more than another process would.

mod queue;

use std::any::Any;
use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::ready;
use std::time::{Duration, Instant};

use datafusion_common_runtime::{JoinSetTracer, set_join_set_tracer};
use datafusion_execution::memory_pool::MemoryPool;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, poll_fn};
use parking_lot::Mutex;
use tokio::task::yield_now;

use self::queue::{QueryId, Queue, level_of};

/// How many threads the runtime that runs queries needs.
pub const THREADS_PER_CORE: usize = 2;

/// How long a task works before others get its seat.
const TURN: Duration = Duration::from_millis(1);

/// The first level of heavy queries, which have used 64 ms.
const HEAVY_LEVEL: u32 = 3;

/// Memory is tight once queries hold one part in this many of it.
const TIGHT_SHARE: usize = 4;

thread_local! {
    static TURN_START: Cell<Instant> = Cell::new(Instant::now());
    /// Of the task that is being polled.
    static SEAT: Cell<Option<Seat>> = const { Cell::new(None) };
}

tokio::task_local! {
    static ACCOUNT: Arc<Account>;
}

/// Ends the task's turn if its time is up.
pub(crate) async fn take_turns() {
    if TURN_START.get().elapsed() >= TURN {
        TURN_START.set(Instant::now());
        yield_now().await;
    }
}

/// For work that cannot end its turn, and goes on outside the runtime.
pub(crate) fn leave_seat() {
    drop(SEAT.take());
}

/// `work` as a task of the query that the caller works for.
pub(crate) fn for_same_query<F: Future>(work: F) -> impl Future<Output = F::Output> {
    match ACCOUNT.try_with(Arc::clone) {
        Ok(account) => account.run(work).left_future(),
        Err(_) => work.right_future(),
    }
}

pub(crate) struct Turns {
    light: Arc<Lane>,
    heavy: Arc<Lane>,
    next_query: AtomicU64,
}

struct Lane {
    queue: Mutex<Queue<oneshot::Sender<Seat>>>,
    memory: Arc<dyn MemoryPool>,
    tight_bytes: usize,
}

/// Goes to the next task when it is dropped.
struct Seat(Arc<Lane>);

/// What one query has used.
struct Account {
    turns: Arc<Turns>,
    query: QueryId,
    nanoseconds: AtomicU64,
}

impl Turns {
    pub(crate) fn new(cores: usize, memory: Arc<dyn MemoryPool>, limit: usize) -> Arc<Self> {
        // It fails only if another engine of this process has set the same one.
        _ = set_join_set_tracer(&DataFusionTasks);
        let [light, heavy] = [usize::MAX, limit / TIGHT_SHARE].map(|tight_bytes| {
            let queue = Mutex::new(Queue::new(cores));
            Arc::new(Lane { queue, memory: memory.clone(), tight_bytes })
        });
        Arc::new(Self { light, heavy, next_query: AtomicU64::new(0) })
    }

    /// Makes a new query the one that `start` works for.
    pub(crate) fn for_new_query<T>(self: &Arc<Self>, start: impl FnOnce() -> T) -> T {
        let (turns, query) = (self.clone(), self.next_query.fetch_add(1, Relaxed));
        ACCOUNT.sync_scope(Arc::new(Account { turns, query, nanoseconds: 0.into() }), start)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let lane = &self.0;
        let next = lane.queue.lock().pass_on(|| lane.memory.reserved() > lane.tight_bytes);
        // If that task has been stopped, its seat is dropped in turn.
        _ = next.map(|next| next.send(Seat(lane.clone())));
    }
}

impl Account {
    /// Runs `work` in turns. It must be all of a task.
    async fn run<F: Future>(self: Arc<Self>, work: F) -> F::Output {
        let (mut work, mut asked) = (pin!(work), None);
        poll_fn(|task| {
            asked = asked.take().or_else(|| self.ask_for_seat());
            if let Some(seat) = &mut asked {
                SEAT.set(ready!(seat.poll_unpin(task)).ok());
                asked = None;
            }
            // Also after a panic.
            let _leaving = LeaveSeat;
            let start = Instant::now();
            TURN_START.set(start);
            let polled = ACCOUNT.sync_scope(self.clone(), || work.as_mut().poll(task));
            let used = start.elapsed();
            self.nanoseconds.fetch_add(used.as_nanos() as u64, Relaxed);
            if polled.is_pending() && used >= TURN {
                // It competes for the seat that it leaves, and so must be polled again.
                asked = self.ask_for_seat();
                _ = pin!(yield_now()).poll(task);
            }
            polled
        })
        .await
    }

    /// `None` while the query needs none.
    fn ask_for_seat(&self) -> Option<oneshot::Receiver<Seat>> {
        let level = level_of(Duration::from_nanos(self.nanoseconds.load(Relaxed)));
        let lane = match level {
            0 => return None,
            HEAVY_LEVEL.. => &self.turns.heavy,
            _ => &self.turns.light,
        };
        let (sender, receiver) = oneshot::channel();
        let seated = lane.queue.lock().ask(self.query, level, sender);
        _ = seated.map(|sender| sender.send(Seat(lane.clone())));
        Some(receiver)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        for lane in [&self.turns.light, &self.turns.heavy] {
            lane.queue.lock().forget(self.query);
        }
    }
}

struct LeaveSeat;

impl Drop for LeaveSeat {
    fn drop(&mut self) {
        leave_seat();
    }
}

/// Sees every task that DataFusion's operators spawn.
struct DataFusionTasks;

type Outcome = Box<dyn Any + Send>;

impl JoinSetTracer for DataFusionTasks {
    fn trace_future(&self, work: BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome> {
        for_same_query(work).boxed()
    }

    fn trace_block(
        &self,
        work: Box<dyn FnOnce() -> Outcome + Send>,
    ) -> Box<dyn FnOnce() -> Outcome + Send> {
        work
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::mpsc;

    use super::*;
    use crate::memory::QueryMemory;

    /// A task of a query that is already heavy.
    fn heavy<F: Future>(turns: &Arc<Turns>, work: F) -> impl Future<Output = F::Output> + use<F> {
        turns.for_new_query(move || {
            ACCOUNT.with(|account| account.nanoseconds.store(1_000_000_000, Relaxed));
            for_same_query(work)
        })
    }

    fn of_one_core() -> Arc<Turns> {
        Turns::new(1, Arc::new(QueryMemory::new(1 << 20)), 1 << 20)
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn a_light_query_ends_while_heavy_ones_overrun_their_turns() {
        let (turns, started) = (of_one_core(), Arc::new(AtomicUsize::new(0)));
        let (mut releases, mut stuck) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            let ((release, released), started) = (mpsc::channel::<()>(), started.clone());
            releases.push(release);
            stuck.push(tokio::spawn(heavy(&turns, async move {
                started.fetch_add(1, Relaxed);
                _ = released.recv();
            })));
        }
        let light = async {
            for _ in 0..6 {
                std::thread::sleep(TURN);
                take_turns().await;
            }
        };
        tokio::spawn(turns.for_new_query(|| for_same_query(light))).await.unwrap();
        assert!(started.load(Relaxed) <= 1);
        drop(releases);
        futures::future::try_join_all(stuck).await.unwrap();
        assert_eq!(started.load(Relaxed), 3);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn tasks_that_are_stopped_or_panic_give_their_seats_back() {
        let turns = of_one_core();
        let endless = async || loop {
            take_turns().await;
        };
        let stopped = [(); 4].map(|()| tokio::spawn(heavy(&turns, endless())));
        let failing = tokio::spawn(heavy(&turns, async { panic!("on purpose") }));
        assert!(failing.await.is_err_and(|error| error.is_panic()));
        for task in stopped {
            task.abort();
            assert!(task.await.is_err_and(|error| error.is_cancelled()));
        }
        assert_eq!(tokio::spawn(heavy(&turns, async { 7 })).await.unwrap(), 7);
    }
}
