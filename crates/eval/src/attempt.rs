//! IFERROR: finds the rows on which an expression fails, at no cost where there are none.

use arrow::array::{UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use collet_functions::Datum;
use collet_types::Result;

use crate::branch::{Pieces, evaluate_on, halves};
use crate::program::{Node, Operation, Rows};
use crate::selection::{filled, mask_of, valid_rows};
use crate::{Frame, Program, Selection};

pub(crate) fn attempt(attempt: &Program, fallback: &Program, frame: &Frame<'_>) -> Result<Datum> {
    let Outcome { values, failed } = catching(attempt, frame)?;
    if failed.count_set_bits() == 0 {
        return Ok(values);
    }
    let failed = Selection::Mask(failed).to_rows();
    let mut pieces = Pieces::new(frame.rows());
    pieces.add(values, Selection::All(frame.rows()).to_rows());
    pieces.add(evaluate_on(fallback, frame, &failed)?, failed);
    pieces.assemble()
}

pub(crate) struct Outcome {
    /// Meaningless on the rows that failed.
    pub values: Datum,
    pub failed: BooleanBuffer,
}

/// `None` if a row's values made it fail.
pub(crate) fn absorbed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_value_error => Ok(None),
        result => result.map(Some),
    }
}

/// A failing call or cast runs again as with `SAFE.`, so dirty data costs little more than clean.
pub(crate) fn catching(program: &Program, frame: &Frame<'_>) -> Result<Outcome> {
    let Node::Eager { operation, operands, is_volatile: false } = &program.node else {
        return by_halving(program, frame);
    };
    let rows = frame.rows();
    let (mut args, mut failed) = (Vec::new(), filled(false, rows));
    for operand in operands {
        let outcome = catching(operand, frame)?;
        failed = &failed | &outcome.failed;
        args.push(outcome.values);
    }
    let apply =
        |args: &[Datum], rows: Rows| absorbed(operation.on(operands, args, &program.ty, rows));
    if let Some(values) = apply(&args, Rows::of(frame))? {
        return Ok(Outcome { values, failed });
    }
    let Some(values) = apply(&args, Rows { safe: true, ..Rows::of(frame) })? else {
        return by_halving(program, frame);
    };
    let became_null = &!&valid_rows(&values, rows) & &!&failed;
    let newly_failed = if let Operation::Cast { .. } = operation {
        &became_null & &valid_rows(&args[0], rows)
    } else {
        // A function may also give NULL without failing.
        let mut confirmed = Vec::new();
        for row in became_null.set_indices() {
            let one = |arg: &Datum| {
                Datum::Constant(arg.array().slice(if arg.is_constant() { 0 } else { row }, 1))
            };
            if apply(&args.iter().map(one).collect::<Vec<_>>(), Rows::of(frame))?.is_none() {
                confirmed.push(row as u32);
            }
        }
        mask_of(confirmed.into_iter(), rows)
    };
    Ok(Outcome { values, failed: &failed | &newly_failed })
}

fn by_halving(program: &Program, frame: &Frame<'_>) -> Result<Outcome> {
    if let Some(values) = absorbed(program.evaluate(frame))? {
        return Ok(Outcome { values, failed: filled(false, frame.rows()) });
    }
    let (mut pieces, mut failed) = (Pieces::new(frame.rows()), Vec::new());
    let mut pending = vec![Selection::All(frame.rows()).to_rows()];
    while let Some(rows) = pending.pop() {
        match absorbed(evaluate_on(program, frame, &rows))? {
            Some(values) => pieces.add(values, rows),
            None if rows.len() == 1 => failed.push(rows.value(0)),
            None => pending.extend(halves(&rows)),
        }
    }
    let mask = mask_of(failed.iter().copied(), frame.rows());
    pieces
        .add(Datum::Constant(new_null_array(&program.arrow_type(), 1)), UInt32Array::from(failed));
    Ok(Outcome { values: pieces.assemble()?, failed: mask })
}
