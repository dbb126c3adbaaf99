//! Shares the threads among queries, so that heavy ones do not hold up light ones.
//!
//! A task works for a turn, and then waits in a [`Queue`] apart from the runtime's own. That one is
//! left with only what is new, which so starts within a turn however many queries are running.

mod queue;

use std::any::Any;
use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::ready;
use std::time::{Duration, Instant};

use datafusion_common_runtime::{JoinSetTracer, set_join_set_tracer};
use datafusion_execution::memory_pool::MemoryPool;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, poll_fn};
use parking_lot::Mutex;

use self::queue::{QueryId, Queue};

/// How long a task works before others get its thread.
const TURN: Duration = Duration::from_millis(1);

/// Memory is tight once queries hold one part in this many of it.
const TIGHT_SHARE: usize = 4;

thread_local! {
    static TURN_START: Cell<Instant> = Cell::new(Instant::now());
}

tokio::task_local! {
    static ACCOUNT: Arc<Account>;
}

/// Ends the task's turn if its time is up.
pub(crate) async fn take_turns() {
    if TURN_START.get().elapsed() >= TURN {
        TURN_START.set(Instant::now());
        tokio::task::yield_now().await;
    }
}

/// `work` as a task of the query that the caller works for.
pub(crate) fn for_same_query<F: Future>(work: F) -> impl Future<Output = F::Output> {
    match ACCOUNT.try_with(Arc::clone) {
        Ok(account) => account.run(work).left_future(),
        Err(_) => work.right_future(),
    }
}

pub(crate) struct Turns {
    state: Mutex<State>,
    threads: usize,
    memory: Arc<dyn MemoryPool>,
    tight_bytes: usize,
}

#[derive(Default)]
struct State {
    queue: Queue<oneshot::Sender<()>>,
    /// How many tasks are handing out turns: one for each thread, while any task waits.
    dealers: usize,
}

/// One query's place among the others.
struct Account {
    turns: Arc<Turns>,
    query: QueryId,
}

impl Turns {
    pub(crate) fn new(threads: usize, memory: Arc<dyn MemoryPool>, limit: usize) -> Arc<Self> {
        // It fails only if another engine of this process has set the same one.
        _ = set_join_set_tracer(&DataFusionTasks);
        let tight_bytes = limit / TIGHT_SHARE;
        Arc::new(Self { state: Mutex::default(), threads, memory, tight_bytes })
    }

    /// Makes a new query the one that `start` works for.
    pub(crate) fn for_new_query<T>(self: &Arc<Self>, start: impl FnOnce() -> T) -> T {
        let query = self.state.lock().queue.enter();
        ACCOUNT.sync_scope(Arc::new(Account { query, turns: self.clone() }), start)
    }

    /// The task that it wakes runs next on its thread, and it runs again once that has no other.
    async fn deal(self: Arc<Self>) {
        loop {
            tokio::task::yield_now().await;
            let is_tight = self.memory.reserved() > self.tight_bytes;
            let mut state = self.state.lock();
            let Some(turn) = state.queue.pop(is_tight) else {
                state.dealers -= 1;
                return;
            };
            drop(state);
            _ = turn.send(());
        }
    }
}

impl Account {
    /// Runs `work` in turns. It must be all of a task.
    async fn run<F: Future>(self: Arc<Self>, work: F) -> F::Output {
        let (mut work, mut used) = (pin!(work), Duration::ZERO);
        let mut next_turn: Option<oneshot::Receiver<()>> = None;
        poll_fn(|task| {
            if let Some(turn) = &mut next_turn {
                _ = ready!(turn.poll_unpin(task));
                next_turn = None;
            }
            let start = Instant::now();
            TURN_START.set(start - used);
            let polled = ACCOUNT.sync_scope(self.clone(), || work.as_mut().poll(task));
            used += start.elapsed();
            if polled.is_ready() {
                self.turns.state.lock().queue.charge(self.query, used);
            } else if used >= TURN {
                next_turn = self.end_turn(std::mem::take(&mut used));
                if next_turn.take_if(|turn| turn.poll_unpin(task).is_ready()).is_some() {
                    task.waker().wake_by_ref();
                }
            }
            polled
        })
        .await
    }

    /// `None` if there is no other query to wait for.
    fn end_turn(&self, used: Duration) -> Option<oneshot::Receiver<()>> {
        let mut state = self.turns.state.lock();
        state.queue.charge(self.query, used);
        if state.queue.queries() == 1 {
            return None;
        }
        let (sender, receiver) = oneshot::channel();
        state.queue.push(self.query, sender);
        let needs_dealer = state.dealers < self.turns.threads;
        state.dealers += usize::from(needs_dealer);
        drop(state);
        if needs_dealer {
            tokio::spawn(self.turns.clone().deal());
        }
        Some(receiver)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.turns.state.lock().queue.leave(self.query);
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
