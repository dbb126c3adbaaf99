//! Which shards, partitions and blocks each scan of a query needs, by BigQuery's rules.

mod files;
mod stretches;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use collet_definitions::{Partition, Partitioning, TableDefinition, field_position};
use collet_engine::StoredTable;
use collet_functions::Context;
use collet_optimizer::nested_operators;
use collet_plan::{Column, Expr, Plan, Scan, ScanSource, Table};
use collet_storage::{Block, TableSnapshot};
use collet_types::{
    Date, DateTime, Error, MICROS_PER_DAY, Result, TableName, Timestamp, Type, Value,
};

pub(super) use self::files::ExternalScan;
use self::stretches::{Stretches, Verdicts};
use crate::wildcard::Wildcard;

/// Each level takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    None,
    /// It has a matching row only if a time zone's clocks were put back across its edge.
    Read,
    /// Its partition is needed, but the block's own ranges rule it out.
    Estimated,
    Billed,
}

/// What one scan needs.
pub(super) struct Read {
    pub table: Arc<dyn Table>,
    pub paths: Vec<Vec<usize>>,
    /// The table, or those of its shards that pass, by their position.
    pub parts: BTreeMap<usize, Part>,
    /// Whether a filter on a clustering column may spare blocks.
    pub is_cluster_filtered: bool,
    /// Whether it asks for the ids of rows, as a statement that changes them does.
    pub is_target: bool,
    /// Whether its filter passes every row of the partitions that it needs.
    pub takes_whole_partitions: bool,
}

pub(super) struct Part {
    pub rows: TableSnapshot,
    /// For each block.
    pub needs: Vec<Need>,
}

fn downcast<T: Any>(table: &Arc<dyn Table>) -> Option<&T> {
    (&**table as &dyn Any).downcast_ref()
}

fn definition(table: &Arc<dyn Table>) -> Option<&Arc<TableDefinition>> {
    let stored = downcast::<StoredTable>(table).map(|stored| stored.snapshot().definition());
    stored.or_else(|| downcast::<Wildcard>(table).map(|wildcard| &wildcard.definition))
}

/// The same for all mentions of one version of a table.
pub(super) fn identity(table: &Arc<dyn Table>) -> usize {
    Arc::as_ptr(table).addr()
}

/// Whether filters can change what `plan` is billed for.
pub(super) fn applies_to(plan: &mut Plan) -> bool {
    let mut applies = false;
    nested_operators(plan, &mut |operator| {
        if let Plan::Scan(Scan { table, .. }) = operator {
            applies |= downcast::<Wildcard>(table).is_some()
                || definition(table).map(|definition| &definition.properties).is_some_and(
                    |layout| layout.partitioning.is_some() || !layout.clustering.is_empty(),
                );
        }
    });
    applies
}

/// `plan` has its filters at its scans, and none of its subqueries reads a table.
pub(super) fn reads(plan: &Plan, context: &Arc<Context>) -> Result<Vec<Read>> {
    let (mut found, mut pending) = (Vec::new(), vec![plan]);
    while let Some(plan) = pending.pop() {
        match filtered_scan(plan) {
            Some((scan, conditions)) => found.extend(Pruner { scan, conditions, context }.read()?),
            None => pending.extend(plan.inputs()),
        }
    }
    Ok(found)
}

fn filtered_scan(plan: &Plan) -> Option<(&Scan, &[Expr])> {
    match plan {
        Plan::Scan(scan) => Some((scan, &[])),
        Plan::Filter { input, conditions } => match &**input {
            Plan::Scan(scan) => Some((scan, conditions)),
            _ => None,
        },
        _ => None,
    }
}

/// Leaves each table of `plan` only the shards and partitions that any of `reads` needs.
pub(super) fn narrow(plan: &mut Plan, reads: &[Read]) {
    let mut needed = HashMap::<usize, BTreeMap<usize, BTreeSet<Partition>>>::new();
    for read in reads {
        let parts = needed.entry(identity(&read.table)).or_default();
        for (position, Part { rows, needs }) in &read.parts {
            let blocks = rows.blocks().iter().zip(needs).filter(|(_, need)| **need > Need::None);
            parts.entry(*position).or_default().extend(blocks.map(|(block, _)| block.partition()));
        }
    }
    let mut narrowed = HashMap::<usize, Arc<dyn Table>>::new();
    for Read { table, .. } in reads {
        let parts = &needed[&identity(table)];
        narrowed.entry(identity(table)).or_insert_with(|| {
            if let Some(wildcard) = downcast::<Wildcard>(table) {
                return Arc::new(wildcard.only(parts));
            }
            downcast::<StoredTable>(table).map_or(table.clone(), |stored| {
                let is_needed = |block: &Block| parts[&0].contains(&block.partition());
                Arc::new(StoredTable::new(stored.snapshot().with_blocks(is_needed)))
            })
        });
    }
    nested_operators(plan, &mut |operator| {
        if let Plan::Scan(scan) = operator
            && let Some(table) = narrowed.get(&identity(&scan.table))
        {
            scan.table = table.clone();
        }
    });
}

/// Replaces each scan of a wildcard table with scans of its shards.
pub(super) fn expand_wildcards(plan: &mut Plan) {
    let expanded = filtered_scan(plan).and_then(|(scan, conditions)| {
        Some(downcast::<Wildcard>(&scan.table)?.expand(&scan.columns, conditions))
    });
    match expanded {
        Some(expanded) => *plan = expanded,
        None => plan.inputs_mut().into_iter().for_each(expand_wildcards),
    }
}

struct Pruner<'a> {
    scan: &'a Scan,
    conditions: &'a [Expr],
    context: &'a Arc<Context>,
}

impl Pruner<'_> {
    fn read(&self) -> Result<Option<Read>> {
        let table = self.scan.table.clone();
        let Some(definition) = definition(&table) else { return Ok(None) };
        let paths = self.paths(definition.schema.fields.len());
        let snapshots = match downcast::<Wildcard>(&table) {
            Some(wildcard) => {
                wildcard.check_types(&paths)?;
                self.shards(wildcard)
            }
            None => Vec::from_iter(
                downcast::<StoredTable>(&table).map(|stored| (0, stored.snapshot().clone())),
            ),
        };
        let part =
            |rows: TableSnapshot| Part { needs: vec![Need::Billed; rows.blocks().len()], rows };
        let mut parts: BTreeMap<_, _> =
            snapshots.into_iter().map(|(position, rows)| (position, part(rows))).collect();
        if let Some(partitioning) = &definition.properties.partitioning
            && !self.prune_partitions(partitioning, &mut parts)
        {
            let is_required =
                |rows: &&TableSnapshot| rows.definition().properties.require_partition_filter;
            if let Some(rows) = parts.values().map(|part| &part.rows).find(is_required) {
                let pseudo_columns = "_PARTITION_LOAD_TIME', '_PARTITIONDATE', '_PARTITIONTIME";
                let columns = partitioning.column().unwrap_or(pseudo_columns);
                return Err(missing_filter(rows.name(), columns));
            }
        }
        let mut is_cluster_filtered = false;
        for name in &definition.properties.clustering {
            if let Some(position) = field_position(&definition.schema.fields, name) {
                is_cluster_filtered |= self.prune_blocks(position, &mut parts);
            }
        }
        let is_target = self.column(&ScanSource::RowId).is_some();
        let takes_whole_partitions = is_target && self.takes_whole_partitions(definition, &parts);
        Ok(Some(Read {
            table,
            paths,
            parts,
            is_cluster_filtered,
            is_target,
            takes_whole_partitions,
        }))
    }

    fn takes_whole_partitions(&self, of: &TableDefinition, parts: &BTreeMap<usize, Part>) -> bool {
        let Some(by) = of.properties.partitioning.as_ref().filter(|_| !self.conditions.is_empty())
        else {
            return self.conditions.is_empty();
        };
        let blocks = parts.values().flat_map(|part| part.rows.blocks().iter().zip(&part.needs));
        let taken = blocks.filter(|(_, need)| **need >= Need::Estimated);
        let taken = taken.map(|(block, _)| block.partition()).collect();
        let conditions = &[Expr::and(self.conditions.into()).negated()];
        let spared = Pruner { conditions, ..*self }.partition_needs(by, &taken);
        spared.is_some_and(|spared| spared.values().all(|need| *need < Need::Billed))
    }

    /// Pseudo-columns are free. One that is a field comes after the table's `width` columns.
    fn paths(&self, width: usize) -> Vec<Vec<usize>> {
        let of_column = |(_, source): &(Column, ScanSource)| match source {
            ScanSource::Field(path) => vec![path.clone()],
            ScanSource::Elements { path, fields } => {
                fields.iter().map(|field| [&path[..], field].concat()).collect()
            }
            ScanSource::RowId | ScanSource::PartitionTime => Vec::new(),
        };
        self.scan.columns.iter().flat_map(of_column).filter(|path| path[0] < width).collect()
    }

    fn column(&self, wanted: &ScanSource) -> Option<&Column> {
        self.scan.columns.iter().find(|(_, source)| source == wanted).map(|(column, _)| column)
    }

    fn shards(&self, wildcard: &Wildcard) -> Vec<(usize, TableSnapshot)> {
        let verdicts = self.column(&wildcard.suffix_source()).and_then(|suffix| {
            Stretches::of_values(suffix, wildcard.suffixes(), self.context).judge(self.conditions)
        });
        let passes = |position: &usize| verdicts.as_ref().is_none_or(|all| all[*position]);
        let passing = (0..wildcard.shard_count()).filter(passes);
        passing.map(|position| (position, wildcard.snapshot(position))).collect()
    }

    /// Returns whether some condition is of a kind that prunes.
    fn prune_partitions(&self, by: &Partitioning, parts: &mut BTreeMap<usize, Part>) -> bool {
        let blocks = parts.values().flat_map(|part| part.rows.blocks());
        let partitions: BTreeSet<_> = blocks.map(Block::partition).collect();
        let Some(needs) = self.partition_needs(by, &partitions) else { return false };
        for Part { rows, needs: of_blocks } in parts.values_mut() {
            for (block, need) in rows.blocks().iter().zip(of_blocks) {
                *need = needs.get(&block.partition()).copied().unwrap_or(Need::None);
            }
        }
        true
    }

    fn partition_needs(
        &self,
        by: &Partitioning,
        partitions: &BTreeSet<Partition>,
    ) -> Option<HashMap<Partition, Need>> {
        let passing = |owners: &[Partition], verdicts: Verdicts, need| -> Vec<_> {
            let owners = owners.iter().zip(verdicts).filter(|(_, passes)| *passes);
            owners.map(|(owner, _)| (*owner, need)).collect()
        };
        let Some(position) = by.position(self.scan.table.schema()) else {
            let owners = Vec::from_iter(partitions.iter().copied());
            let time = |partition: &Partition| match partition {
                Partition::From(start) => Value::Timestamp(Timestamp(*start)),
                _ => Value::Null,
            };
            let key = self.column(&ScanSource::PartitionTime)?;
            let times = Stretches::of_values(key, owners.iter().map(time).collect(), self.context);
            let verdicts = times.judge(self.conditions)?;
            return Some(passing(&owners, verdicts, Need::Billed).into_iter().collect());
        };
        let key = self.column(&ScanSource::Field(vec![position]))?;
        let judge = |slack, need| {
            let each = partitions.iter().flat_map(|partition| {
                ends(by, *partition, &key.ty, slack).into_iter().map(|ends| (*partition, ends))
            });
            let (owners, ends): (Vec<_>, _) = each.unzip();
            let stretches = Stretches::between(key, ends, self.context);
            let verdicts = stretches.judge(self.conditions)?;
            Some((passing(&owners, verdicts, need), stretches.met_time_zone.get()))
        };
        let (billed, met_time_zone) = judge(0, Need::Billed)?;
        let is_zoned = met_time_zone && key.ty != Type::Int64;
        let near = if is_zoned { judge(MICROS_PER_DAY, Need::Read)?.0 } else { Vec::new() };
        Some(near.into_iter().chain(billed).collect())
    }

    /// By the clustering column at `position`. Returns whether some condition is of a kind that prunes.
    fn prune_blocks(&self, position: usize, parts: &mut BTreeMap<usize, Part>) -> bool {
        let path = [position];
        let Some(key) = self.column(&ScanSource::Field(path.into())) else { return false };
        let (mut ends, mut measured) = (Vec::new(), Vec::new());
        for Part { rows, needs } in parts.values_mut() {
            for (block, need) in rows.blocks().iter().zip(needs) {
                if let (Need::Billed, Some(range)) = (*need, rows.block_range(block, &path)) {
                    ends.push(range);
                    measured.push((need, rows.block_null_count(block, &path) != Some(0)));
                }
            }
        }
        ends.push((Value::Null, Value::Null));
        let verdicts = Stretches::between(key, ends, self.context).judge(self.conditions);
        let Some(mut verdicts) = verdicts else { return false };
        let null_passes = verdicts.pop() == Some(true);
        for ((need, has_null), passes) in measured.into_iter().zip(verdicts) {
            if !(passes || has_null && null_passes) {
                *need = Need::Estimated;
            }
        }
        true
    }
}

/// The ends of each stretch of `partition`, as values of `ty`, moved apart by `slack`.
fn ends(by: &Partitioning, partition: Partition, ty: &Type, slack: i64) -> Vec<(Value, Value)> {
    if partition == Partition::Null {
        return vec![(Value::Null, Value::Null)];
    }
    let value = |key: i64| {
        let time = key.clamp(Timestamp::MIN.0, Timestamp::MAX.0);
        match ty {
            Type::Date => Value::Date(Date(time.div_euclid(MICROS_PER_DAY) as i32)),
            Type::DateTime => Value::DateTime(DateTime(time)),
            Type::Timestamp => Value::Timestamp(Timestamp(time)),
            _ => Value::Int64(key),
        }
    };
    let stretches = by.stretches(partition).into_iter();
    stretches.map(|(low, high)| (value(low - slack), value(high + slack))).collect()
}

fn missing_filter(table: &TableName, columns: &str) -> Error {
    let TableName { project, dataset, table } = table;
    Error::invalid_query(format!(
        "Cannot query over table '{project}.{dataset}.{table}' without a filter over column(s) \
         '{columns}' that can be used for partition elimination"
    ))
}
