//! Presents any of our accumulators as an aggregate function of DataFusion's.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use collet_eval::PreparedAggregate;
use collet_functions::aggregate::{Accumulator, filter_rows};
use collet_types::Result;
use datafusion_common::{Result as TheirResult, ScalarValue};
use datafusion_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion_expr::{
    AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_expr::expressions::lit;

use crate::error::{IntoDataFusion, IntoOurs};

/// The call over these columns of `schema`, for the column at `position` of the result.
pub(super) fn adapt(
    call: PreparedAggregate,
    mut inputs: Vec<Arc<dyn PhysicalExpr>>,
    schema: &SchemaRef,
    position: usize,
) -> Result<Arc<AggregateFunctionExpr>> {
    let empty_state = call.accumulator()?.state(0..0)?;
    let function = Function {
        call: Arc::new(call),
        state_types: empty_state.iter().map(|column| column.data_type().clone()).collect(),
        signature: Signature::variadic_any(Volatility::Immutable),
    };
    // DataFusion counts a call's rows by its first argument, which COUNT(*) lacks.
    if inputs.is_empty() {
        inputs.push(lit(true));
    }
    let builder = AggregateExprBuilder::new(Arc::new(AggregateUDF::from(function)), inputs);
    Ok(Arc::new(builder.schema(schema.clone()).alias(position.to_string()).build().ours()?))
}

#[derive(Debug)]
struct Function {
    call: Arc<PreparedAggregate>,
    state_types: Vec<DataType>,
    signature: Signature,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.call, &other.call)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.call).hash(state);
    }
}

impl AggregateUDFImpl for Function {
    /// Not the function's own: DataFusion assumes its own semantics of whatever is called MIN or MAX.
    fn name(&self) -> &str {
        "collet"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> TheirResult<DataType> {
        Ok(self.call.binding().return_type.arrow_type())
    }

    fn state_fields(&self, args: StateFieldsArgs<'_>) -> TheirResult<Vec<FieldRef>> {
        let field = |(index, ty): (usize, &DataType)| {
            Arc::new(Field::new(format!("{}.{index}", args.name), ty.clone(), true))
        };
        Ok(self.state_types.iter().enumerate().map(field).collect())
    }

    fn accumulator(
        &self,
        _: AccumulatorArgs<'_>,
    ) -> TheirResult<Box<dyn datafusion_expr::Accumulator>> {
        Ok(Box::new(OneGroup { inner: self.call.accumulator().theirs()?, zeros: Vec::new() }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs<'_>) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs<'_>,
    ) -> TheirResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(ManyGroups::new(self.call.clone()).theirs()?))
    }
}

/// Without GROUP BY.
struct OneGroup {
    inner: Box<dyn Accumulator>,
    /// The group of each row.
    zeros: Vec<usize>,
}

impl fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OneGroup")
    }
}

impl datafusion_expr::Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> TheirResult<()> {
        self.zeros.resize(values[0].len(), 0);
        self.inner.update(values, &self.zeros, 1).theirs()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> TheirResult<()> {
        self.zeros.resize(states[0].len(), 0);
        self.inner.merge(states, &self.zeros, 1).theirs()
    }

    fn state(&mut self) -> TheirResult<Vec<ScalarValue>> {
        let state = self.inner.state(0..1).theirs()?;
        state.iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn evaluate(&mut self) -> TheirResult<ScalarValue> {
        ScalarValue::try_from_array(&self.inner.finish(0..1).theirs()?, 0)
    }

    fn size(&self) -> usize {
        self.inner.allocated_bytes()
    }
}

struct ManyGroups {
    call: Arc<PreparedAggregate>,
    inner: Box<dyn Accumulator>,
    /// The groups of `inner` that have not been given out. DataFusion numbers them from 0.
    live: Range<usize>,
}

impl ManyGroups {
    fn new(call: Arc<PreparedAggregate>) -> Result<Self> {
        Ok(Self { inner: call.accumulator()?, call, live: 0..0 })
    }

    /// Forgets the groups that were given out, so that both sides number the rest alike.
    fn renumber(&mut self, group_count: usize) -> Result<()> {
        if self.live.start > 0 {
            let rest = self.inner.state(self.live.clone())?;
            self.inner = self.call.accumulator()?;
            self.inner.merge(&rest, &Vec::from_iter(0..self.live.len()), self.live.len())?;
        }
        self.live = 0..group_count;
        Ok(())
    }

    fn emit<T>(
        &mut self,
        emit_to: EmitTo,
        read: impl FnOnce(&mut dyn Accumulator, Range<usize>) -> Result<T>,
    ) -> Result<T> {
        let end = match emit_to {
            EmitTo::All => self.live.end,
            EmitTo::First(count) => self.live.start + count,
        };
        let emitted = read(self.inner.as_mut(), self.live.start..end)?;
        self.live.start = end;
        if self.live.is_empty() {
            *self = Self::new(self.call.clone())?;
        }
        Ok(emitted)
    }

    fn update(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.renumber(group_count)?;
        match filter {
            Some(filter) => {
                let (values, groups) = filter_rows(values, groups, filter)?;
                self.inner.update(&values, &groups, group_count)
            }
            None => self.inner.update(values, groups, group_count),
        }
    }
}

impl GroupsAccumulator for ManyGroups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> TheirResult<()> {
        self.update(values, groups, filter, group_count).theirs()
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> TheirResult<()> {
        self.renumber(group_count).theirs()?;
        self.inner.merge(states, groups, group_count).theirs()
    }

    fn state(&mut self, emit_to: EmitTo) -> TheirResult<Vec<ArrayRef>> {
        self.emit(emit_to, |inner, groups| inner.state(groups)).theirs()
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> TheirResult<ArrayRef> {
        self.emit(emit_to, |inner, groups| inner.finish(groups)).theirs()
    }

    /// Each row as a group of its own, for when keys hardly repeat.
    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> TheirResult<Vec<ArrayRef>> {
        let rows = values[0].len();
        let mut singles = Self::new(self.call.clone()).theirs()?;
        singles.update_batch(values, &Vec::from_iter(0..rows), filter, rows)?;
        singles.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.inner.allocated_bytes()
    }
}
