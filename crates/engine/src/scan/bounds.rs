//! What a block's statistics say about an expression: a column, or a function of one that keeps
//! its order, such as `DATE(ts)`.

use collet_eval::{Frame, Program};
use collet_plan::{Column, Expr, ExprKind, Scan, ScanSource};
use collet_storage::{Block, TableSnapshot};
use collet_types::{
    Date, DateTime, MICROS_PER_DAY, TimeZone, Timestamp, Type, Value, values_to_array,
};

use crate::lower::Lowering;
use crate::operator::datums;

/// Clocks go back in most zones, so there a function keeps the order only of times this far apart.
const MARGIN_DAYS: i64 = 2;

pub(super) struct Bounded {
    column: Column,
    source: ScanSource,
    function: Option<Program>,
    needs_margin: bool,
}

/// The functions between an expression and its column.
#[derive(Default)]
struct Chain {
    length: usize,
    names_zone: bool,
}

impl Chain {
    /// The operand that `expr` never falls with, and is NULL only with.
    fn step<'a>(&mut self, expr: &'a Expr) -> Option<&'a Expr> {
        let is_time = |ty: &Type| matches!(ty, Type::Date | Type::DateTime | Type::Timestamp);
        self.length += 1;
        match &expr.kind {
            ExprKind::Cast { input, safe: false } => {
                let widens = matches!(input.ty, Type::Int64 | Type::Numeric | Type::BigNumeric)
                    && matches!(expr.ty, Type::Numeric | Type::BigNumeric | Type::Float64);
                (widens || is_time(&input.ty) && is_time(&expr.ty)).then_some(input)
            }
            ExprKind::Call { function, args, safe: false } => {
                let (input, rest) = args.split_first()?;
                let rest: Vec<_> = rest.iter().map(Expr::as_literal).collect::<Option<_>>()?;
                let parts = match function.name {
                    "DATE" | "DATETIME" | "TIMESTAMP" | "$EXTRACT_DATE" | "$EXTRACT_DATETIME"
                    | "UNIX_DATE" | "UNIX_SECONDS" | "UNIX_MILLIS" | "UNIX_MICROS" => 0,
                    "DATE_TRUNC" | "DATETIME_TRUNC" | "TIMESTAMP_TRUNC" => 1,
                    "$EXTRACT" if rest.first()?.as_str() == Some("YEAR") => 1,
                    _ => return None,
                };
                self.names_zone |= rest.len() > parts;
                (is_time(&input.ty) && !rest.iter().any(|value| value.is_null())).then_some(input)
            }
            _ => None,
        }
    }
}

impl Bounded {
    pub(super) fn of(expr: &Expr, scan: &Scan, lowering: &Lowering) -> Option<Self> {
        let (mut chain, mut inner) = (Chain::default(), expr);
        while inner.as_column().is_none() {
            inner = chain.step(inner)?;
        }
        let found = scan.columns.iter().find(|(column, _)| Some(column.id) == inner.as_column());
        let (column, source) = found?.clone();
        let is_zoned = chain.names_zone || lowering.context.time_zone != TimeZone::UTC;
        let function = match chain.length {
            0 => None,
            2.. if is_zoned => return None,
            _ => Some(lowering.compiler(std::slice::from_ref(&column)).expr(expr).ok()?),
        };
        Some(Self { column, source, needs_margin: is_zoned && function.is_some(), function })
    }

    pub(super) fn null_count(&self, table: &TableSnapshot, block: &Block) -> Option<u64> {
        match (&self.source, block.partition_time()) {
            (ScanSource::Field(path), _) => table.block_null_count(block, path),
            (ScanSource::PartitionTime, Some(_)) => Some(0),
            (ScanSource::PartitionTime, _) => Some(block.row_count() as u64),
            _ => None,
        }
    }

    /// Bounds on the values that are not NULL. `ty` is the expression's.
    pub(super) fn range(
        &self,
        table: &TableSnapshot,
        block: &Block,
        ty: &Type,
    ) -> Option<[Value; 2]> {
        let (mut low, mut high) = match (&self.source, block.partition_time()) {
            (ScanSource::Field(path), _) => table.block_range(block, path)?,
            (ScanSource::PartitionTime, Some(time)) => {
                (Value::Timestamp(time), Value::Timestamp(time))
            }
            _ => return None,
        };
        let Some(function) = &self.function else { return Some([low, high]) };
        if self.needs_margin {
            (low, high) = (moved(low, -MARGIN_DAYS)?, moved(high, MARGIN_DAYS)?);
        }
        let ends = datums(&[values_to_array(&[low, high], &self.column.ty)]);
        let ends = function.evaluate_column(&Frame::new(&ends, 2)).ok()?;
        Some([0, 1].map(|row| Value::from_array(&ends, row, ty)))
    }
}

/// `None` near the ends of the calendar.
fn moved(value: Value, days: i64) -> Option<Value> {
    let at = |micros: i64| {
        let is_safe = (-700_000..2_900_000).contains(&(micros / MICROS_PER_DAY));
        is_safe.then(|| micros + days * MICROS_PER_DAY)
    };
    Some(match value {
        Value::Timestamp(time) => Value::Timestamp(Timestamp(at(time.0)?)),
        Value::DateTime(time) => Value::DateTime(DateTime(at(time.0)?)),
        Value::Date(date) => {
            Value::Date(Date((at(i64::from(date.0) * MICROS_PER_DAY)? / MICROS_PER_DAY) as i32))
        }
        number => number,
    })
}
