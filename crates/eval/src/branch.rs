//! Lazy expressions: each operand runs on the rows that earlier ones left open.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt8Array, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::concat;
use collet_functions::Datum;
use collet_packed::{copy, dictionary};
use collet_types::{Error, Result};

use crate::selection::{filled, keep, mask_of, rows_where, valid_rows};
use crate::{Frame, Program, Selection};

/// AND or OR, in three-valued logic.
pub(crate) fn connective(decisive: bool, operands: &[Program], frame: &Frame<'_>) -> Result<Datum> {
    let rows = frame.rows();
    let (mut decided, mut unknown) = (filled(false, rows), filled(false, rows));
    for operand in operands {
        let decided_count = decided.count_set_bits();
        if decided_count == rows {
            break;
        }
        if operand.is_cheap || decided_count == 0 {
            let result = operand.evaluate(frame)?;
            decided = &decided | &rows_where(&result, decisive, rows);
            if result.array().null_count() > 0 {
                unknown = &unknown | &!&valid_rows(&result, rows);
            }
        } else {
            let open = Selection::Mask(!&decided).to_rows();
            let result = operand.evaluate(&frame.pick(&open, &[]))?;
            let spread =
                |bits: BooleanBuffer| mask_of(bits.set_indices().map(|at| open.value(at)), rows);
            decided = &decided | &spread(rows_where(&result, decisive, open.len()));
            unknown = &unknown | &spread(!&valid_rows(&result, open.len()));
        }
    }
    let nulls = Some(NullBuffer::new(&decided | &!&unknown)).filter(|nulls| nulls.null_count() > 0);
    Ok(Datum::Column(Arc::new(BooleanArray::new(
        if decisive { decided } else { !&decided },
        nulls,
    ))))
}

pub(crate) fn case(
    branches: &[(Program, Program)],
    otherwise: &Program,
    frame: &Frame<'_>,
) -> Result<Datum> {
    if let Some(blended) = blended(branches, otherwise, frame)? {
        return Ok(blended);
    }
    let mut pieces = Pieces::new(frame.rows());
    let mut open = Selection::All(frame.rows()).to_rows();
    for (condition, result) in branches {
        let taken = rows_where(&evaluate_on(condition, frame, &open)?, true, open.len());
        if taken.count_set_bits() > 0 {
            let rows = keep(&open, &taken);
            pieces.add(evaluate_on(result, frame, &rows)?, rows);
            open = keep(&open, &!&taken);
        }
    }
    pieces.add(evaluate_on(otherwise, frame, &open)?, open);
    pieces.assemble_packed()
}

/// For a few branches of numbers or constants, whose parts are cheap enough to run on every row.
fn blended(
    branches: &[(Program, Program)],
    otherwise: &Program,
    frame: &Frame<'_>,
) -> Result<Option<Datum>> {
    const MAX_BRANCHES: usize = 4;
    // Every row reaches the first condition.
    let parts = branches.iter().flat_map(|(condition, result)| [condition, result]).skip(1);
    if branches.len() > MAX_BRANCHES || !parts.chain([otherwise]).all(|part| part.is_cheap) {
        return Ok(None);
    }
    let results = branches.iter().map(|(_, result)| result).chain([otherwise]);
    let blend = |mut choices: Vec<Datum>| -> Result<Datum> {
        let mut rest = choices.remove(branches.len());
        for ((condition, _), choice) in branches.iter().zip(choices).rev() {
            let taken = rows_where(&condition.evaluate(frame)?, true, frame.rows());
            let blended = collet_packed::blend(&taken, &choice, &rest);
            rest =
                Datum::Column(blended.ok_or_else(|| Error::internal("branches differ in type"))?);
        }
        Ok(rest)
    };
    if matches!(otherwise.arrow_type().primitive_width(), Some(..=16)) {
        return blend(results.map(|result| result.evaluate(frame)).collect::<Result<_>>()?)
            .map(Some);
    }
    let Some(constants) = results.map(Program::as_constant).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let code = |code| Datum::Constant(Arc::new(UInt8Array::from_value(code as u8, 1)));
    let codes =
        blend((0..constants.len()).map(code).collect())?.into_packed_column(frame.rows())?;
    Ok(Some(Datum::Column(dictionary(codes, &concat_all(constants)?)?)))
}

pub(crate) fn coalesce(operands: &[Program], frame: &Frame<'_>) -> Result<Datum> {
    let mut pieces = Pieces::new(frame.rows());
    let mut open = Selection::All(frame.rows()).to_rows();
    for operand in operands {
        let result = evaluate_on(operand, frame, &open)?;
        let still_null = keep(&open, &!&valid_rows(&result, open.len()));
        pieces.add(result, std::mem::replace(&mut open, still_null));
    }
    pieces.assemble()
}

pub(crate) fn halves(rows: &UInt32Array) -> [UInt32Array; 2] {
    let middle = rows.len() / 2;
    [rows.slice(0, middle), rows.slice(middle, rows.len() - middle)]
}

/// `rows` ascend, so as many as the frame has are all of them.
pub(crate) fn evaluate_on(
    program: &Program,
    frame: &Frame<'_>,
    rows: &UInt32Array,
) -> Result<Datum> {
    if rows.len() == frame.rows() {
        program.evaluate(frame)
    } else {
        program.evaluate(&frame.pick(rows, &[]))
    }
}

/// Results for parts of a batch. Where two parts hold a row, the later one counts.
pub(crate) struct Pieces {
    rows: usize,
    parts: Vec<(Datum, UInt32Array)>,
}

impl Pieces {
    pub(crate) fn new(rows: usize) -> Self {
        Self { rows, parts: Vec::new() }
    }

    pub(crate) fn add(&mut self, values: Datum, rows: UInt32Array) {
        if rows.len() == self.rows {
            self.parts.clear();
        }
        if !rows.is_empty() {
            self.parts.push((values, rows));
        }
    }

    pub(crate) fn assemble(self) -> Result<Datum> {
        self.assemble_packed()?.unpacked()
    }

    /// Where few values serve many rows, as constants do, they become a dictionary.
    fn assemble_packed(mut self) -> Result<Datum> {
        if self.parts.len() <= 1 {
            return self
                .parts
                .pop()
                .map(|(values, _)| values)
                .ok_or_else(|| Error::internal("no branch was taken"));
        }
        let (mut positions, mut start) = (vec![0u32; self.rows], 0);
        for (values, rows) in &self.parts {
            let step = u32::from(!values.is_constant());
            for (at, row) in rows.values().iter().enumerate() {
                positions[*row as usize] = start + at as u32 * step;
            }
            start += values.array().len() as u32;
        }
        let all = concat_all(self.parts.iter().map(|(values, _)| values.array()))?;
        let positions = UInt32Array::from(positions);
        Ok(Datum::Column(match 2 * all.len() <= self.rows {
            true => dictionary(Arc::new(positions), &all)?,
            false => copy(&all, &positions)?,
        }))
    }
}

pub(crate) fn concat_all<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    Ok(concat(&arrays.into_iter().map(|array| array.as_ref()).collect::<Vec<&dyn Array>>())?)
}
