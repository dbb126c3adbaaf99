//! Gathers the input that a join holds in memory, and makes filters from its keys on the way.

use std::sync::Arc;

use arrow::array::ArrayRef;
use collet_types::Result;
use futures::{StreamExt, TryStreamExt, stream};

use crate::BatchStream;
use crate::key_filter::KeyFilterSlot;
use crate::operator::{Exec, Operator, Run, compacted, gather, operator};

/// `filters` are filled, each from the column at its position, once the input ends.
pub(super) fn held_input(input: Exec, filters: Vec<(usize, KeyFilterSlot)>) -> Exec {
    let schema = input.schema();
    operator(HeldInput { filters }, vec![gather(compacted(input))], schema, 1)
}

struct HeldInput {
    filters: Vec<(usize, KeyFilterSlot)>,
}

impl HeldInput {
    fn publish(&self, keys: &[Vec<ArrayRef>]) -> Result<()> {
        self.filters.iter().zip(keys).try_for_each(|((_, slot), keys)| slot.fill(keys))
    }
}

impl Operator for HeldInput {
    fn name(&self) -> &'static str {
        "HeldInput"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let keys = vec![Vec::new(); self.filters.len()];
        let batches = stream::try_unfold(
            (self, run.input(), keys),
            |(held, mut input, mut keys)| async move {
                let Some(batch) = input.try_next().await? else {
                    return held.publish(&keys).map(|()| None);
                };
                for ((position, _), keys) in held.filters.iter().zip(&mut keys) {
                    keys.push(batch.column(*position).clone());
                }
                Ok(Some((batch, (held, input, keys))))
            },
        );
        batches.boxed()
    }
}
