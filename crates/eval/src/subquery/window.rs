//! Window functions inside a batch, where the outer row is one more partition key.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{SortOptions, take_arrays};
use collet_functions::Datum;
use collet_plan::Window;
use collet_types::{Error, Result};

use super::rows::Rows;
use crate::{Compiler, Frame, Program, WindowInput, Windowing};

/// Beyond this, a batch of several outer rows splits in two.
const BATCH_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub(super) struct BatchWindow {
    /// The windowing's input is these, and then the outer row.
    inputs: Vec<Program>,
    /// Positions in that input.
    order: Vec<(usize, SortOptions)>,
    /// For the results where there is no row.
    types: Vec<arrow::datatypes::DataType>,
    windowing: Windowing,
}

impl BatchWindow {
    pub(super) fn new(compiler: &Compiler, window: &Window) -> Result<Self> {
        let mut inputs = Vec::new();
        let mut place = |needed: WindowInput<'_>| {
            inputs.push(match needed {
                WindowInput::Key(expr) => compiler.expr(expr).map(Program::into_key),
                WindowInput::Value(expr) => compiler.expr(expr),
            });
            inputs.len() - 1
        };
        let mut windowing = Windowing::new(window, &window.order, 0, compiler, &mut place)?;
        let partition = windowing.partition_keys.iter().map(|at| (*at, SortOptions::default()));
        let directions =
            window.order.iter().map(|key| SortOptions::new(key.descending, key.nulls_first));
        let order = partition.chain(windowing.order_keys.iter().copied().zip(directions)).collect();
        windowing.partition_keys.push(inputs.len());
        let types = window.calls.iter().map(|(column, _)| column.ty.arrow_type()).collect();
        Ok(Self { inputs: inputs.into_iter().collect::<Result<_>>()?, order, types, windowing })
    }

    pub(super) fn run(&self, input: &Rows, outer: &Frame<'_>) -> Result<Rows> {
        let frame = input.frame(outer);
        let mut columns: Vec<ArrayRef> =
            self.inputs.iter().map(|input| input.evaluate_column(&frame)).collect::<Result<_>>()?;
        columns.push(Arc::new(input.parents.clone()));
        let order = input.order_by(
            self.order.iter().map(|(at, options)| (columns[*at].clone(), *options)).collect(),
        )?;
        let mut free =
            if outer.rows() > 1 { BATCH_BYTES } else { collet_functions::Call::MAX_BYTES };
        let mut reserve = |bytes| {
            free = free.checked_sub(bytes).ok_or_else(too_large)?;
            Ok(())
        };
        let results = match frame.rows() {
            0 => self.types.iter().map(arrow::array::new_empty_array).collect(),
            rows => self.windowing.evaluate(
                &take_arrays(&columns, &order, None)?,
                rows,
                &mut reserve,
            )?,
        };
        let mut output = input.pick(&order)?;
        output.columns.extend(results.into_iter().map(Datum::Column));
        Ok(output)
    }
}

fn too_large() -> Error {
    Error::resources_exceeded(
        "Resources exceeded during query execution: a window function in a subquery needs more than 1 GiB for one row.",
    )
}
