//! Operations on packed columns that spare unpacking them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use collet_functions::{Datum, Function};
use collet_packed::{
    Arithmetic, Coded, as_numeric, compare_columns, compare_to_constant, dictionary, take, unpack,
    unpacked_bytes,
};
use collet_types::{CompareOp, Result, Type};

use crate::program::{Operation, Rows};
use crate::unnest::Lists;
use crate::{Program, nested};

/// A dictionary with one value for this many rows is worked on whole, used or not.
const ROWS_PER_VALUE: usize = 8;
/// One with this many values for each row is too large to search for those in use.
const VALUES_PER_ROW: usize = 32;

/// What a function's kernel can be spared for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shortcut {
    Arithmetic(Arithmetic),
    ArrayLength,
}

impl Shortcut {
    pub(crate) fn of(function: &Function, ty: &Type) -> Option<Self> {
        let is_exact = matches!(ty, Type::Int64 | Type::Numeric);
        Some(match function.name {
            "$ADD" if is_exact => Self::Arithmetic(Arithmetic::Add),
            "$SUBTRACT" if is_exact => Self::Arithmetic(Arithmetic::Subtract),
            "$MULTIPLY" if is_exact => Self::Arithmetic(Arithmetic::Multiply),
            "ARRAY_LENGTH" => Self::ArrayLength,
            _ => return None,
        })
    }
}

impl Operation {
    /// The packed result, unless the arguments have to be unpacked.
    pub(crate) fn on_packed(
        &self,
        operands: &[Program],
        args: &[Datum],
        ty: &Type,
        rows: Rows,
    ) -> Result<Option<ArrayRef>> {
        if rows.is_volatile || args.iter().all(Datum::is_constant) {
            return Ok(None);
        }
        let first = args[0].array();
        // The kernel must see arrays that would outgrow the limit once unpacked, to refuse them.
        let fits = |result: &ArrayRef| unpacked_bytes(result) <= rows.byte_limit;
        Ok(match self {
            Operation::Call { shortcut: Some(Shortcut::Arithmetic(op)), .. } => {
                op.apply(&args[0], &args[1])
            }
            Operation::Call { shortcut: Some(Shortcut::ArrayLength), .. } => {
                Some(Lists::new(&args[0]).lengths())
            }
            Operation::Cast { .. } if (&operands[0].ty, ty) == (&Type::Int64, &Type::Numeric) => {
                as_numeric(first)
            }
            Operation::Compare(op) => {
                Some(Arc::new(compare(*op, &operands[0].ty, &args[0], &args[1])?))
            }
            Operation::IsNull => Some(self.on(operands, args, ty, rows)?.array().clone()),
            Operation::InArray(_) if !args[1].is_constant() => {
                Some(self.on(operands, args, ty, rows)?.array().clone())
            }
            Operation::Field(index) => Some(match Coded::of(first) {
                Some(coded) => take(coded.values.as_struct().column(*index), &coded.rows())?,
                None => nested::field(first, *index)?,
            }),
            Operation::Call { .. }
            | Operation::Cast { .. }
            | Operation::InArray(_)
            | Operation::Key => self.on_distinct(operands, args, ty, rows)?.filter(fits),
            Operation::Not | Operation::MakeStruct | Operation::MakeArray => None,
        })
    }

    /// Runs once for each value of a dictionary of text, if all other arguments are constants.
    fn on_distinct(
        &self,
        operands: &[Program],
        args: &[Datum],
        ty: &Type,
        rows: Rows,
    ) -> Result<Option<ArrayRef>> {
        let mut columns = args.iter().enumerate().filter(|(_, arg)| !arg.is_constant());
        let (Some((position, column)), None) = (columns.next(), columns.next()) else {
            return Ok(None);
        };
        let is_worth = |coded: &Coded| {
            !coded.values.data_type().is_nested()
                && coded.values.len() <= VALUES_PER_ROW * rows.count
        };
        let Some(coded) = Coded::of(column.array()).filter(is_worth) else { return Ok(None) };
        let apply = |Coded { codes, values }: Coded| {
            let (mut args, count) = (args.to_vec(), values.len());
            args[position] = Datum::Column(values);
            dictionary(codes, self.on(operands, &args, ty, Rows { count, ..rows })?.array())
        };
        let keeps_nulls =
            matches!(self, Operation::Call { is_strict: true, .. } | Operation::Cast { .. });
        if (1..=rows.count / ROWS_PER_VALUE).contains(&coded.values.len())
            && (keeps_nulls || coded.codes.null_count() == 0)
        {
            // An error may come from a value that no row has.
            if let Ok(result) = apply(coded.clone()) {
                return Ok(Some(result));
            }
        }
        apply(coded.used()?).map(Some)
    }
}

/// [`collet_types::compare`], for operands that may be packed.
pub(crate) fn compare(
    op: CompareOp,
    ty: &Type,
    left: &Datum,
    right: &Datum,
) -> Result<arrow::array::BooleanArray> {
    let quick = match (left, right) {
        (Datum::Constant(_), Datum::Column(_)) => return compare(op.flipped(), ty, right, left),
        (Datum::Column(left), Datum::Column(right)) => compare_columns(op, left, right),
        (Datum::Column(column), Datum::Constant(constant)) => match Coded::of(column) {
            Some(Coded { codes, values })
                if (1..=column.len()).contains(&values.len())
                    && !matches!(op, CompareOp::Distinct | CompareOp::NotDistinct) =>
            {
                let verdicts: ArrayRef =
                    Arc::new(collet_types::compare(op, ty, &unpack(&values)?, right)?);
                Some(dictionary(codes, &verdicts)?.as_boolean().clone())
            }
            _ => compare_to_constant(op, column, constant),
        },
        (Datum::Constant(_), Datum::Constant(_)) => None,
    };
    match quick {
        Some(verdicts) => Ok(verdicts),
        None => {
            collet_types::compare(op, ty, &left.clone().unpacked()?, &right.clone().unpacked()?)
        }
    }
}
