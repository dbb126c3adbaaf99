//! The memory of DataFusion's sort, which is refused only where the sort can answer by spilling.
//!
//! That is as it takes a new batch. A refusal while it sorts or merges would fail the query for
//! others' sake, and those steps are bounded by what it holds and by the merge's fan-in.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use datafusion_common::Result;
use datafusion_execution::memory_pool::{MemoryPool, MemoryReservation};
use futures::StreamExt;

use crate::BatchStream;
use crate::operator::{Operator, Run};

thread_local! {
    /// The sort asks for a batch's memory in the poll that gave it the batch.
    static HAS_NEW_BATCH: Cell<bool> = const { Cell::new(false) };
}

/// The sort's input.
pub(super) struct Announce;

impl Operator for Announce {
    fn name(&self) -> &'static str {
        "Announce"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        run.input().inspect(|batch| HAS_NEW_BATCH.set(batch.is_ok())).boxed()
    }

    fn pauses(&self) -> bool {
        false
    }
}

#[derive(Debug)]
pub(super) struct SortMemory(pub Arc<dyn MemoryPool>);

impl fmt::Display for SortMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl MemoryPool for SortMemory {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.0.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if reservation.consumer().can_spill() && HAS_NEW_BATCH.take() && reservation.size() > 0 {
            return self.0.try_grow(reservation, additional);
        }
        self.0.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }
}
