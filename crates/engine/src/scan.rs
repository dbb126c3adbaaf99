//! Reads a table block by block, with its filter.
//!
//! A block is skipped if its ranges rule it out. Otherwise the columns that conditions name are
//! read and tested first, and the others are fetched only for the rows that pass.

mod bounds;
mod fetch;
mod prune;
mod rows;
mod top;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use collet_eval::{Filter, Frame, Selection};
use collet_plan::{Column, ColumnSet, Expr, Plan, Scan, ScanSource};
use collet_storage::{Block, SegmentStore, TableSnapshot};
use collet_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};

pub(crate) use self::fetch::PLACE;
use self::fetch::{place_column, with_places};
use self::prune::BlockPruner;
use self::rows::BlockRows;
use self::top::TopTest;
use crate::key_filter::{KeyFilterSlot, PassRate};
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{Operator, Run, batch_of, coalesce, datums, operator, schema_of};
use crate::pace::take_turns;
use crate::{BatchStream, Meter, StoredTable};

/// A second core pays for its task at about this many rows.
pub(crate) const PARALLEL_ROWS: u64 = 32_768;

/// The scan of a stored table that is worth several cores, if `plan` is one, filtered or not.
pub(crate) fn large_scan(plan: &Plan) -> Option<&Scan> {
    let source = if let Plan::Filter { input, .. } = plan { input } else { plan };
    let Plan::Scan(scan) = source else { return None };
    let is_stored = (&*scan.table as &dyn Any).is::<StoredTable>();
    (is_stored && scan.table.row_count() >= 2 * PARALLEL_ROWS).then_some(scan)
}

impl Lowering {
    pub(crate) fn scan(
        &self,
        scan: &Scan,
        conditions: &[Expr],
        demand: &Demand,
    ) -> Result<Relation> {
        if let Some(table) = (&*scan.table as &dyn Any).downcast_ref() {
            return self.file_scan(table, scan, conditions, demand);
        }
        let (scan, columns) = self.table_scan(scan, conditions, demand)?;
        let partitions = (scan.table.row_count() / PARALLEL_ROWS) as usize;
        let partitions = partitions.min(scan.table.blocks().len()).clamp(1, self.threads);
        Ok(Relation { exec: operator(scan, Vec::new(), schema_of(&columns), partitions), columns })
    }

    fn table_scan(
        &self,
        scan: &Scan,
        conditions: &[Expr],
        demand: &Demand,
    ) -> Result<(TableScan, Vec<Column>)> {
        let table = (&*scan.table as &dyn Any).downcast_ref::<StoredTable>();
        let table = table
            .ok_or_else(|| Error::internal("a scan of a table that is not stored"))?
            .snapshot()
            .clone();
        let pick = |ids: &ColumnSet| -> (Vec<Column>, Vec<ScanSource>) {
            scan.columns.iter().filter(|(column, _)| ids.contains(&column.id)).cloned().unzip()
        };
        let (mut columns, outputs) = pick(&demand.columns);
        let gives_places = demand.columns.contains(&PLACE);
        columns.extend(gives_places.then(place_column));
        let top = TopTest::new(scan, &table, self)?;
        let keys = demand.key_filters.iter().map(|(id, _)| *id);
        let keys = keys.chain(top.iter().map(|top| top.column.id));
        let (tested_columns, tested) = pick(&Demand::of(keys.collect()).with(conditions).columns);
        let key_test = |(id, slot): &(_, KeyFilterSlot)| {
            let position = tested_columns.iter().position(|column| column.id == *id)?;
            Some(KeyTest { position, slot: slot.clone(), rate: PassRate::default() })
        };
        let mut costly = self.compiler(&tested_columns).filter(conditions)?;
        let scan = TableScan {
            pruner: BlockPruner::new(scan, conditions, self),
            top: top.and_then(|top| {
                Some((tested_columns.iter().position(|column| column.id == top.column.id)?, top))
            }),
            cheap: costly.take_cheap_prefix(),
            key_tests: demand.key_filters.iter().filter_map(key_test).collect(),
            costly,
            table,
            store: self.store.clone(),
            meter: self.meter.closed(),
            tested,
            outputs,
            gives_places,
            next_block: AtomicUsize::new(0),
        };
        Ok((scan, columns))
    }
}

/// Holds all that it needs, and never asks the catalog.
struct TableScan {
    table: TableSnapshot,
    store: Arc<SegmentStore>,
    meter: Meter,
    pruner: BlockPruner,
    /// The columns that `top`, `cheap`, `key_tests` and `costly` see, in that order of use.
    tested: Vec<ScanSource>,
    /// With its position among the tested columns.
    top: Option<(usize, TopTest)>,
    cheap: Filter,
    key_tests: Vec<KeyTest>,
    costly: Filter,
    outputs: Vec<ScanSource>,
    /// Whether a last column holds each row's [`PLACE`].
    gives_places: bool,
    /// Partitions take blocks as they become free, which evens out their work.
    next_block: AtomicUsize,
}

struct KeyTest {
    /// Among the tested columns.
    position: usize,
    slot: KeyFilterSlot,
    rate: PassRate,
}

impl TableScan {
    /// The next block that has rows to give.
    async fn next_rows(&self, schema: &SchemaRef) -> Result<Option<BlockRows>> {
        while let Some((position, block)) = self.take_block()? {
            take_turns().await;
            if self.can_skip(block) {
                continue;
            }
            self.meter.count_read(block.live_count());
            let rows = block.row_count();
            let tested = self.read(block, &self.tested, &[]).await?;
            let selection = self.select(&tested, rows, self.store.live_rows(block).await?)?;
            if selection.count() > 0 {
                let columns = self.read(block, &self.outputs, &tested).await?;
                if self.gives_places {
                    let placed = with_places(&columns, position, &selection.to_rows())?;
                    let all = Selection::All(placed.num_rows());
                    return Ok(Some(BlockRows::new(placed, all, schema)));
                }
                return Ok(Some(BlockRows::new(
                    batch_of(schema, columns, rows)?,
                    selection,
                    schema,
                )));
            }
        }
        Ok(None)
    }

    fn take_block(&self) -> Result<Option<(usize, &Block)>> {
        let turn = self.next_block.fetch_add(1, Ordering::Relaxed);
        let position = self.top.as_ref().map_or(Ok(Some(turn)), |(_, top)| top.block(turn))?;
        Ok(position.and_then(|at| Some((at, self.table.blocks().get(at)?))))
    }

    fn can_skip(&self, block: &Block) -> bool {
        let has_no_key = |test: &KeyTest| match (test.slot.get(), &self.tested[test.position]) {
            (Some(filter), ScanSource::Field(path)) => {
                filter.excludes(self.table.block_range(block, path).as_ref())
            }
            _ => false,
        };
        self.pruner.rules_out(&self.table, block) || self.key_tests.iter().any(has_no_key)
    }

    /// `tested` holds the tested columns, if they were read already.
    async fn read(
        &self,
        block: &Block,
        sources: &[ScanSource],
        tested: &[ArrayRef],
    ) -> Result<Vec<ArrayRef>> {
        let known = |source: &ScanSource| {
            self.tested
                .iter()
                .zip(tested)
                .find(|(known, _)| *known == source)
                .map(|(_, column)| column)
        };
        let mut paths: Vec<&[usize]> = Vec::new();
        for source in sources {
            if let (ScanSource::Field(path), None) = (source, known(source)) {
                paths.push(path);
            }
        }
        let mut fields = if paths.is_empty() {
            Vec::new()
        } else {
            self.store.read_packed(&self.table, block, &paths).await?
        }
        .into_iter();
        let mut columns = Vec::with_capacity(sources.len());
        for source in sources {
            columns.push(match (known(source), source) {
                (Some(column), _) => column.clone(),
                (None, ScanSource::Elements { path, fields }) => {
                    self.store.read_elements(&self.table, block, path, fields).await?
                }
                (None, ScanSource::RowId) => self.store.row_ids(&self.table, block).await?,
                (None, ScanSource::PartitionTime) => block.partition_times(),
                (None, ScanSource::Field(_)) => {
                    fields.next().ok_or_else(|| Error::internal("a column was not read"))?
                }
            });
        }
        Ok(columns)
    }

    fn select(
        &self,
        tested: &[ArrayRef],
        rows: usize,
        mut live: Option<BooleanBuffer>,
    ) -> Result<Selection> {
        if let Some((position, top)) = &self.top
            && let Some(admitted) = top.admits(&tested[*position])?
        {
            live = Some(live.map(|live| &live & &admitted).unwrap_or(admitted));
        }
        let columns = datums(tested);
        let frame = Frame::new(&columns, rows);
        let mut selection =
            self.cheap.narrow(&frame, live.map_or(Selection::All(rows), Selection::Mask))?;
        let mut tests: Vec<_> = self
            .key_tests
            .iter()
            .filter(|test| !test.rate.is_useless())
            .map(|test| (test.rate.rate(), test))
            .collect();
        tests.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, test) in tests {
            if let Some(filter) = test.slot.get() {
                let before = selection.count();
                selection = filter.narrow(&tested[test.position], &selection)?;
                test.rate.record(before, selection.count());
            }
        }
        self.costly.narrow_in_parts(&columns, rows, selection)
    }
}

impl Operator for TableScan {
    fn name(&self) -> &'static str {
        "Scan"
    }

    fn run(self: Arc<Self>, run: Run) -> BatchStream {
        // Rows that wait for a fuller batch cannot tighten a threshold.
        let is_prompt = self.top.is_some();
        let blocks = stream::try_unfold((self, run.schema.clone()), |(scan, schema)| async move {
            Ok::<_, Error>(
                scan.next_rows(&schema).await?.map(|rows| (stream::iter(rows), (scan, schema))),
            )
        });
        let batches = blocks.try_flatten().boxed();
        if is_prompt { batches } else { coalesce(batches, run.schema) }
    }
}
