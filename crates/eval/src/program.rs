//! Compiled expressions, and how each kind runs.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, new_empty_array};
use arrow::compute::not;
use collet_functions::{Call, Context, Datum, Kernel};
use collet_plan::Expr;
use collet_types::{CompareOp, Result, Type, Value, cast_array, compare, to_key};

use crate::membership::Membership;
use crate::packed::Shortcut;
use crate::selection::valid_rows;
use crate::subquery::BatchSubquery;
use crate::{Compiler, Frame, attempt, branch, nested, repeated};

#[derive(Debug)]
pub struct Program {
    pub(crate) node: Node,
    pub(crate) ty: Type,
    /// It cannot fail and costs a few instructions a row, so it may run on rows that do not need it.
    pub(crate) is_cheap: bool,
}

#[derive(Debug)]
pub(crate) enum Node {
    Constant(ArrayRef),
    Slot(usize),
    /// An operation that needs all of its operands on every row.
    Eager {
        operation: Operation,
        operands: Vec<Program>,
        is_volatile: bool,
    },
    /// AND, which FALSE decides, or OR, which TRUE decides.
    Connective {
        decisive: bool,
        operands: Vec<Program>,
    },
    Case {
        branches: Vec<(Program, Program)>,
        otherwise: Box<Program>,
    },
    Coalesce(Vec<Program>),
    Let {
        value: Box<Program>,
        body: Box<Program>,
    },
    Try {
        attempt: Box<Program>,
        fallback: Box<Program>,
    },
    Subquery(Box<BatchSubquery>),
    /// Depends on the first `reach` slots alone, whose values repeat from row to row.
    Repeated {
        program: Box<Program>,
        reach: usize,
    },
    /// `needle IN UNNEST(array)`, for an array that repeats in that way.
    InRepeated {
        needle: Box<Program>,
        array: Box<Program>,
        reach: usize,
    },
}

#[derive(Debug)]
pub(crate) enum Operation {
    Call {
        kernel: Kernel,
        arg_types: Vec<Type>,
        safe: bool,
        is_strict: bool,
        shortcut: Option<Shortcut>,
        context: Arc<Context>,
    },
    Cast {
        safe: bool,
        context: Arc<Context>,
    },
    Compare(CompareOp),
    Not,
    IsNull,
    InArray(Membership),
    MakeStruct,
    MakeArray,
    Field(usize),
    Key,
}

impl Program {
    /// The same values as keys: Arrow's plain equality and order on them are SQL's.
    pub fn into_key(self) -> Program {
        if collet_types::key_type(&self.ty).is_none() {
            return self;
        }
        let ty = self.ty.clone();
        let node =
            Node::Eager { operation: Operation::Key, operands: vec![self], is_volatile: false };
        Program { node, ty, is_cheap: false }
    }

    pub fn arrow_type(&self) -> arrow::datatypes::DataType {
        let is_key = matches!(self.node, Node::Eager { operation: Operation::Key, .. });
        collet_types::key_type(&self.ty).filter(|_| is_key).unwrap_or_else(|| self.ty.arrow_type())
    }

    /// The input column that it returns unchanged, if that is all it does.
    pub fn as_slot(&self) -> Option<usize> {
        match self.node {
            Node::Slot(slot) => Some(slot),
            _ => None,
        }
    }

    pub(crate) fn as_constant(&self) -> Option<&ArrayRef> {
        match &self.node {
            Node::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// One value for each row.
    pub fn evaluate_column(&self, frame: &Frame<'_>) -> Result<ArrayRef> {
        self.evaluate(frame)?.into_column(frame.rows())
    }

    pub fn evaluate_packed_column(&self, frame: &Frame<'_>) -> Result<ArrayRef> {
        self.evaluate_packed(frame)?.into_packed_column(frame.rows())
    }

    pub fn evaluate(&self, frame: &Frame<'_>) -> Result<Datum> {
        self.unpack(self.evaluate_packed(frame)?, frame)
    }

    /// Of its own result. A column is unpacked once, however often it is named.
    fn unpack(&self, result: Datum, frame: &Frame<'_>) -> Result<Datum> {
        match self.node {
            Node::Slot(slot) => frame.unpack(slot, result),
            _ => result.unpacked(),
        }
    }

    pub fn evaluate_packed(&self, frame: &Frame<'_>) -> Result<Datum> {
        if frame.rows() == 0 {
            return Ok(Datum::Column(new_empty_array(&self.arrow_type())));
        }
        match &self.node {
            Node::Constant(value) => Ok(Datum::Constant(value.clone())),
            Node::Slot(slot) => frame.column(*slot),
            Node::Eager { operation, operands, is_volatile } => {
                let args = evaluate_all_packed(operands, frame)?;
                let rows = Rows { is_volatile: *is_volatile, ..Rows::of(frame) };
                if let Some(result) = operation.on_packed(operands, &args, &self.ty, rows)? {
                    return Ok(Datum::Column(result));
                }
                let args =
                    operands.iter().zip(args).map(|(operand, arg)| operand.unpack(arg, frame));
                operation.on(operands, &args.collect::<Result<Vec<_>>>()?, &self.ty, rows)
            }
            Node::Connective { decisive, operands } => {
                branch::connective(*decisive, operands, frame)
            }
            Node::Case { branches, otherwise } => branch::case(branches, otherwise, frame),
            Node::Coalesce(operands) => branch::coalesce(operands, frame),
            Node::Let { value, body } => {
                body.evaluate_packed(&frame.extend(&[value.evaluate_packed(frame)?]))
            }
            Node::Try { attempt, fallback } => attempt::attempt(attempt, fallback, frame),
            Node::Subquery(subquery) => subquery.evaluate(frame),
            Node::Repeated { program, reach } => repeated::evaluate(program, *reach, frame),
            Node::InRepeated { needle, array, reach } => {
                repeated::contains(needle, array, *reach, frame)
            }
        }
    }
}

pub(crate) fn evaluate_all_packed(programs: &[Program], frame: &Frame<'_>) -> Result<Vec<Datum>> {
    programs.iter().map(|program| program.evaluate_packed(frame)).collect()
}

/// How an operation is to run on a batch.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub count: usize,
    pub byte_limit: usize,
    /// Whether equal arguments may give different results.
    pub is_volatile: bool,
    /// Whether a failing row gives NULL, even if the operation itself does not say so.
    pub safe: bool,
}

impl Rows {
    pub(crate) fn of(frame: &Frame<'_>) -> Self {
        Self { count: frame.rows(), byte_limit: frame.byte_limit, is_volatile: false, safe: false }
    }
}

impl Operation {
    /// Runs once if every argument is a constant.
    pub(crate) fn on(
        &self,
        operands: &[Program],
        args: &[Datum],
        ty: &Type,
        rows: Rows,
    ) -> Result<Datum> {
        if !rows.is_volatile && args.iter().all(Datum::is_constant) {
            let one = Rows { count: 1, byte_limit: Call::MAX_BYTES, ..rows };
            return self.apply(operands, args, ty, one).map(Datum::Constant);
        }
        self.apply(operands, args, ty, rows).map(Datum::Column)
    }

    fn apply(
        &self,
        operands: &[Program],
        args: &[Datum],
        ty: &Type,
        how: Rows,
    ) -> Result<ArrayRef> {
        let Rows { count: rows, byte_limit, .. } = how;
        Ok(match self {
            Operation::Call { kernel, arg_types, safe, context, .. } => kernel(&Call {
                args,
                arg_types,
                return_type: ty,
                rows,
                byte_limit,
                safe: *safe || how.safe,
                context,
            })?,
            Operation::Cast { safe, context } => cast_array(
                args[0].array(),
                &operands[0].ty,
                ty,
                *safe || how.safe,
                &context.time_zone,
            )?,
            Operation::Compare(op) => Arc::new(compare(*op, &operands[0].ty, &args[0], &args[1])?),
            Operation::Not => Arc::new(not(args[0].array().as_boolean())?),
            Operation::IsNull => Arc::new(BooleanArray::new(!&valid_rows(&args[0], rows), None)),
            Operation::InArray(membership) => {
                Arc::new(membership.test(&operands[0].ty, &args[0], &args[1], rows)?)
            }
            Operation::MakeStruct => nested::make_struct(args, rows)?,
            Operation::MakeArray => nested::make_array(args, ty, rows)?,
            Operation::Field(index) => nested::field(args[0].array(), *index)?,
            Operation::Key => to_key(ty, args[0].array())?,
        })
    }
}

/// The value of an expression that names no outer column.
pub fn evaluate_constant(expr: &Expr, context: &Context) -> Result<Value> {
    if let Some(value) = expr.as_literal() {
        return Ok(value.clone());
    }
    let program = Compiler::new(&[], &Arc::new(context.clone())).expr(expr)?;
    let result = program.evaluate(&Frame::new(&[], 1))?;
    Ok(Value::from_array(result.array(), 0, &expr.ty))
}
