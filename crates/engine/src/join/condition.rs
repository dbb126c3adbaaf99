//! A join's conditions, as an expression that DataFusion can call on pairs of rows.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use collet_eval::{Filter, Frame, Supervisor};
use collet_plan::{ColumnSet, Expr};
use collet_types::Result;
use datafusion_common::JoinSide;
use datafusion_expr::ColumnarValue;
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use crate::error::IntoDataFusion;
use crate::lower::{Demand, Lowering, Relation};
use crate::operator::{datums, schema_of};
use crate::pace::Pace;

impl Lowering {
    pub(super) fn join_filter(
        &self,
        conditions: &[Expr],
        build: &Relation,
        probe: &Relation,
    ) -> Result<Option<JoinFilter>> {
        if conditions.is_empty() {
            return Ok(None);
        }
        let named = Demand::of(ColumnSet::new()).with(conditions);
        let (mut columns, mut sources) = (Vec::new(), Vec::new());
        for (input, side) in [(build, JoinSide::Left), (probe, JoinSide::Right)] {
            for column in named.wanted(&input.columns) {
                sources.push(ColumnIndex { index: input.position(column.id)?, side });
                columns.push(column);
            }
        }
        let filter = self.compiler(&columns).filter(conditions)?;
        Ok(Some(JoinFilter::new(
            Arc::new(Conditions { filter, pace: self.pace.clone() }),
            sources,
            schema_of(&columns),
        )))
    }
}

/// Opaque to DataFusion, and equal only to itself.
#[derive(Debug)]
struct Conditions {
    filter: Filter,
    pace: Arc<Pace>,
}

impl PartialEq for Conditions {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Conditions {}

impl Hash for Conditions {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("conditions")
    }
}

impl PhysicalExpr for Conditions {
    fn data_type(&self, _: &Schema) -> datafusion_common::Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> datafusion_common::Result<bool> {
        Ok(false)
    }

    fn evaluate(&self, pairs: &RecordBatch) -> datafusion_common::Result<ColumnarValue> {
        self.pace.report(pairs.num_rows()).theirs()?;
        let selection =
            self.filter.select(&Frame::new(&datums(pairs.columns()), pairs.num_rows())).theirs()?;
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(
            selection.into_mask(pairs.num_rows()),
            None,
        ))))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn PhysicalExpr>>,
    ) -> datafusion_common::Result<Arc<dyn PhysicalExpr>> {
        Ok(self)
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
