//! The bytes that a query processes, as BigQuery counts them: the logical size of each column that
//! it reads, once, whatever its filters and limits.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use collet_engine::StoredTable;
use collet_plan::{Plan, ScanSource};
use collet_storage::TableSnapshot;
use collet_types::{Error, Reason, Result, TableName};

const MEBIBYTE: u64 = 1 << 20;
const MIN_BILLED_PER_TABLE: u64 = 10 * MEBIBYTE;

pub(super) struct Cost {
    pub processed: u64,
    pub billed: u64,
}

type Reads<'a> = BTreeMap<&'a TableName, (&'a TableSnapshot, BTreeSet<Vec<usize>>)>;

/// `plan` is ready to run, so none of its subqueries reads a table.
pub(super) fn of(plan: &Plan) -> Cost {
    let mut reads = Reads::new();
    collect(plan, &mut reads);
    let mut processed = 0;
    for (snapshot, paths) in reads.values() {
        let is_inside_another =
            |path: &[usize]| (1..path.len()).any(|end| paths.contains(&path[..end]));
        let outermost = paths.iter().filter(|path| !is_inside_another(path));
        processed += outermost.map(|path| snapshot.logical_bytes(path)).sum::<u64>();
    }
    let minimum = if processed > 0 { MIN_BILLED_PER_TABLE * reads.len() as u64 } else { 0 };
    Cost { processed, billed: processed.next_multiple_of(MEBIBYTE).max(minimum) }
}

fn collect<'a>(plan: &'a Plan, reads: &mut Reads<'a>) {
    if let Plan::Scan(scan) = plan
        && let Some(table) = (&*scan.table as &dyn Any).downcast_ref::<StoredTable>()
    {
        let (_, paths) =
            reads.entry(scan.table.name()).or_insert((table.snapshot(), BTreeSet::new()));
        for (_, source) in &scan.columns {
            match source {
                ScanSource::Field(path) => _ = paths.insert(path.clone()),
                ScanSource::Elements { path, fields } => {
                    paths.extend(fields.iter().map(|field| [&path[..], field].concat()));
                }
                ScanSource::RowId | ScanSource::PartitionTime => {}
            }
        }
    }
    plan.inputs().into_iter().for_each(|input| collect(input, reads));
}

impl Cost {
    pub fn check(&self, limit: Option<u64>) -> Result<()> {
        let Some(limit) = limit.filter(|limit| self.billed > *limit) else { return Ok(()) };
        let message = format!(
            "Query exceeded limit for bytes billed: {limit}. {} or higher required.",
            self.billed
        );
        Err(Error::new(Reason::BytesBilledLimitExceeded, message))
    }
}
