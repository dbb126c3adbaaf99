//! The aggregation operator.
//!
//! One partition is grouped in one table, which keeps groups and their rows in order. Several are
//! each collected by a task of their own, and merged by whichever partition of the output is free.
//!
//! A DISTINCT call groups by the keys and its argument first. Those pairs then feed the call, so a
//! few groups with many values divide among cores and spill as well as many groups do.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use collet_packed::{Subset, true_rows};
use collet_types::{Error, Result};
use datafusion_execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::collector::{Collected, Collector};
use super::groups::{Content, Recipe};
use crate::BatchStream;
use crate::dealt::Dealt;
use crate::operator::{Exec, Operator, Run, any_batch, batch_of, open_packed, partition_count};
use crate::pace::take_turns;
use crate::tasks::{Once, in_parallel};

pub(super) struct DistinctCall {
    /// Among the calls.
    pub number: usize,
    /// Positions of the keys and the argument, which `pairs` groups by.
    pub columns: Vec<usize>,
    pub filter: Option<usize>,
    pub pairs: Arc<Recipe>,
}

pub(super) struct Aggregation {
    steps: Arc<Steps>,
    /// The position of each output column among the keys and calls.
    results: Vec<usize>,
    collected: Once<Arc<Collected>>,
}

struct Steps {
    recipe: Arc<Recipe>,
    distinct: Vec<DistinctCall>,
    threads: usize,
}

impl Aggregation {
    pub(super) fn new(
        recipe: Arc<Recipe>,
        distinct: Vec<DistinctCall>,
        results: Vec<usize>,
        threads: usize,
    ) -> Self {
        Self {
            steps: Arc::new(Steps { recipe, distinct, threads }),
            results,
            collected: Once::default(),
        }
    }
}

impl Operator for Aggregation {
    fn name(&self) -> &'static str {
        "Aggregate"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        let batches = async move {
            let collect = self.steps.clone().collect(run.inputs[0].clone(), run.task.clone());
            let groups = self.collected.get(collect).await?.read(run.task);
            Ok::<_, Error>(groups.map(move |groups| {
                let (columns, rows) = groups?;
                batch_of(
                    &run.schema,
                    self.results.iter().map(|at| columns[*at].clone()).collect(),
                    rows,
                )
            }))
        };
        stream::once(batches).try_flatten().boxed()
    }
}

impl Steps {
    async fn collect(
        self: Arc<Self>,
        input: Exec,
        task: Arc<TaskContext>,
    ) -> Result<Arc<Collected>> {
        if partition_count(&input) == 1 {
            let mut all = Collector::new(&self.recipe, true, &task)?;
            let mut batches = open_packed(&input, 0, &task);
            while let Some(batch) = batches.try_next().await? {
                all.add(batch)?;
            }
            return Collected::of_one(all);
        }
        let meter = &self.recipe.scratch.meter;
        let parts = (0..partition_count(&input)).map(|part| {
            meter.timed(
                part,
                self.clone().collect_part(open_packed(&input, part, &task), task.clone()),
            )
        });
        let (mut groups, mut pairs) =
            (Vec::new(), Vec::from_iter(self.distinct.iter().map(|_| Vec::new())));
        for (own_groups, own_pairs) in in_parallel(parts.collect::<Vec<_>>()).await? {
            groups.push(own_groups);
            pairs.iter_mut().zip(own_pairs).for_each(|(all, own)| all.push(own));
        }
        if !pairs.is_empty() {
            let calls = self.distinct.iter().zip(pairs);
            let pairs: Vec<_> = calls
                .map(|(call, dealt)| (call.number, Collected::of_dealt(&call.pairs, dealt)))
                .collect();
            let feeds = (0..self.threads)
                .map(|part| meter.timed(part, self.clone().feed(pairs.clone(), task.clone())));
            groups.extend(in_parallel(feeds.collect::<Vec<_>>()).await?);
        }
        Ok(Collected::of_dealt(&self.recipe, groups))
    }

    /// The groups, and the pairs of each DISTINCT call.
    async fn collect_part(
        self: Arc<Self>,
        mut batches: BatchStream,
        task: Arc<TaskContext>,
    ) -> Result<(Dealt<Content>, Vec<Dealt<Content>>)> {
        let mut groups = Collector::new(&self.recipe, false, &task)?;
        let mut pairs = Vec::new();
        for call in &self.distinct {
            pairs.push(Collector::new(&call.pairs, false, &task)?);
        }
        while let Some(batch) = batches.try_next().await? {
            for (call, pairs) in self.distinct.iter().zip(&mut pairs) {
                pairs.add(call.rows_of(&batch)?)?;
            }
            groups.add(batch)?;
        }
        Ok((
            groups.into_dealt()?,
            pairs.into_iter().map(Collector::into_dealt).collect::<Result<_>>()?,
        ))
    }

    async fn feed(
        self: Arc<Self>,
        calls: Vec<(usize, Arc<Collected>)>,
        task: Arc<TaskContext>,
    ) -> Result<Dealt<Content>> {
        let mut groups = Collector::new(&self.recipe, false, &task)?;
        for (call, pairs) in calls {
            let mut pairs = pairs.read(task.clone());
            while let Some((pairs, rows)) = pairs.try_next().await? {
                groups.feed(call, &pairs, rows)?;
                take_turns().await;
            }
        }
        groups.into_dealt()
    }
}

impl DistinctCall {
    /// The keys and the argument, for the rows that pass the call's filter.
    fn rows_of(&self, input: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.columns.iter().map(|position| input.column(*position));
        let Some(filter) = self.filter.map(|position| input.column(position).as_boolean()) else {
            return any_batch(columns.cloned().collect(), input.num_rows());
        };
        let kept = Subset::new(true_rows(filter));
        any_batch(
            columns.map(|column| kept.apply(column)).collect::<Result<_>>()?,
            filter.true_count(),
        )
    }
}
