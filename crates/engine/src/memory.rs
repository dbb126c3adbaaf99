//! The memory that running queries share.
//!
//! Operators that can spill get only part of it, since merging what they spilled takes memory too,
//! and that cannot be spilled.

use std::fmt;
use std::sync::Arc;

use datafusion_common::{DataFusionError, Result};
use datafusion_execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;

/// An operator that holds less than one part in this many is not made to spill for others' sake,
/// until all that can spill hold three quarters together. Then only a trifle is spared.
const LEAST_SHARE: usize = 16;
const TRIFLE_BYTES: usize = 256 << 10;

/// An operator with nothing to spill gets this much for a few batches even when memory is full,
/// until all such together pass the limit by `OVERDRAFT`.
const WORKING_BYTES: usize = 16 << 20;
const OVERDRAFT: usize = 256 << 20;

#[derive(Debug)]
pub(crate) struct QueryMemory {
    limit: usize,
    used: Mutex<Used>,
}

#[derive(Debug, Default)]
struct Used {
    total: usize,
    spillable: usize,
}

/// Counts memory that is used outside the engine, which running queries then do without.
#[derive(Clone)]
pub struct MemoryLender(pub(crate) Arc<dyn MemoryPool>);

/// Given back when it is dropped.
pub struct MemoryLoan {
    _bytes: MemoryReservation,
}

impl MemoryLender {
    /// Never refuses, so the borrower must have a bound of its own.
    pub fn lend(&self, bytes: usize) -> MemoryLoan {
        let reservation = MemoryConsumer::new("loan").register(&self.0);
        reservation.grow(bytes);
        MemoryLoan { _bytes: reservation }
    }

    /// By queries and borrowers together.
    pub fn used_bytes(&self) -> usize {
        self.0.reserved()
    }
}

impl Used {
    fn add(&mut self, reservation: &MemoryReservation, bytes: usize) {
        self.total += bytes;
        self.spillable += if reservation.consumer().can_spill() { bytes } else { 0 };
    }
}

impl QueryMemory {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, used: Mutex::default() }
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.reserved(), self.limit)
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        "queries"
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.used.lock().add(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        let mut used = self.used.lock();
        used.total -= bytes;
        used.spillable -= if reservation.consumer().can_spill() { bytes } else { 0 };
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let mut used = self.used.lock();
        let spared = match used.spillable.saturating_add(additional) {
            wanted if wanted <= self.limit / 2 => usize::MAX,
            wanted if wanted <= self.limit / 4 * 3 => self.limit / LEAST_SHARE,
            _ => TRIFLE_BYTES,
        };
        let should_spill = reservation.consumer().can_spill() && reservation.size() > spared;
        let has_rows_to_spill = reservation.consumer().can_spill() && reservation.size() > 0;
        let is_working_memory =
            !has_rows_to_spill && reservation.size() + additional <= WORKING_BYTES;
        let ceiling = self.limit.saturating_add(if is_working_memory { OVERDRAFT } else { 0 });
        if should_spill || used.total.saturating_add(additional) > ceiling {
            let name = reservation.consumer().name();
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{name} needs {additional} more bytes"
            )));
        }
        used.add(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.used.lock().total
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_operators_that_can_spill_leave_room_for_one_that_cannot() {
        let pool: Arc<dyn MemoryPool> = Arc::new(QueryMemory::new(1000 << 20));
        let register =
            |can_spill| MemoryConsumer::new("").with_can_spill(can_spill).register(&pool);
        let spillers: Vec<_> = (0..40).map(|_| register(true)).collect();
        for spiller in spillers.iter().cycle().take(2000) {
            _ = spiller.try_grow(1 << 20);
        }
        assert_eq!(pool.reserved(), 750 << 20);
        register(false).try_grow(250 << 20).unwrap();
        register(true).try_grow(1 << 20).unwrap();
    }
}
