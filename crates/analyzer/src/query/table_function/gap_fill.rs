//! `GAP_FILL`: a window finds each point's neighbours, and the point is then repeated for the
//! buckets that start from it until the next one.

use collet_plan::{Column, Expr, Frame, FrameBound, FrameUnit, WindowCall};
use collet_syntax::Span;
use collet_types::{CompareOp, Error, Result, StructField, Type, Value};
use itertools::Itertools;

use super::TableCall;
use super::arguments::{Arguments, Input};
use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::expr::make_struct;
use crate::query::rewrite::ascending;
use crate::query::{Over, Rows, unnest};
use crate::scope::Named;

const PARAMETERS: [&str; 7] = [
    "table",
    "ts_column",
    "bucket_width",
    "partitioning_columns",
    "value_columns",
    "origin",
    "ignore_null_values",
];

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Null,
    Linear,
    LastObserved,
}

/// What the value columns are filled from.
struct Series {
    time: Expr,
    /// The start of the bucket that an output row stands for.
    bucket: Expr,
    ignores_nulls: bool,
    calls: Vec<(Column, WindowCall)>,
    span: Span,
}

impl Series {
    fn is_at(&self, time: &Expr) -> Expr {
        Expr::compare(CompareOp::Eq, time.clone(), self.bucket.clone())
    }
}

impl Analyzer<'_> {
    pub(super) fn gap_fill(&mut self, call: TableCall) -> Result<Rows> {
        let (span, args) = (call.span, &mut Arguments::new(call, &PARAMETERS)?);
        let input = self.input_table(args, "table")?;
        let name = self.constant_argument(args, "ts_column", &Type::STRING, None)?;
        let Named { name: time_name, expr: time } = input.column(&name)?.clone();
        if !matches!(time.ty, Type::Date | Type::DateTime | Type::Timestamp) {
            let (column, ty) = (name.text(), &time.ty);
            bail!(name.span, "Column {column} must be a DATE, DATETIME or TIMESTAMP, but is {ty}");
        }
        let layout = self.bucket_layout(args, &time.ty)?;
        let (names, none) = (Type::array(Type::STRING), Some(Value::Array(Vec::new())));
        let partition = self.constant_argument(args, "partitioning_columns", &names, none)?;
        let keys = input.partitioning(&partition)?;
        let mut used = vec![time.clone()];
        keys.iter().try_for_each(|key| claim(&mut used, key, partition.span))?;
        let values = self.value_columns(args, &input, used)?;
        let default = Some(Value::Bool(true));
        let ignore = self.constant_argument(args, "ignore_null_values", &Type::Bool, default)?;

        let mut calls = Vec::new();
        let next = self.window_value(&mut calls, "LEAD", vec![time.clone()], span)?;
        let buckets = [time.clone(), next].into_iter().chain(layout).collect();
        let buckets = self.scalar_value("$BUCKET_STARTS", buckets, span)?;
        let bucket = self.ids.column("bucket", time.ty.clone());
        let over = Over {
            partition: keys.iter().map(|key| key.expr.clone()).collect(),
            order: vec![ascending(time.clone())],
        };
        let points = input.plan.filter(vec![time.clone().null_test().negated()]);
        let mut outputs = vec![(time_name, Expr::column(&bucket))];
        outputs.extend(keys.into_iter().map(|key| (key.name, key.expr)));
        let ignores_nulls = ignore.value == Value::Bool(true);
        let mut series = Series { time, bucket: Expr::column(&bucket), ignores_nulls, calls, span };
        for (Named { name, expr }, method) in values {
            outputs.push((name, self.filled(&mut series, expr, method)?));
        }
        Ok(self.project(unnest(over.compute(points, series.calls), buckets, &bucket), outputs))
    }

    /// The width, and the origin if there is one.
    fn bucket_layout(&mut self, args: &mut Arguments, ty: &Type) -> Result<Vec<Expr>> {
        let width = self.constant_argument(args, "bucket_width", &Type::Interval, None)?;
        let mut layout = vec![Expr::literal(width.value, Type::Interval)];
        if args.has("origin") {
            let origin = self.constant_argument(args, "origin", ty, None)?;
            layout.push(Expr::literal(origin.value, ty.clone()));
        }
        // A bad width fails even if the table is empty.
        let (point, span) = (Expr::string("1970-01-01").cast(ty), width.span);
        let trial =
            self.scalar_value("DATE_BUCKET", vec![point.clone(), layout[0].clone(), point], span)?;
        self.evaluate(&trial, span, "bucket_width")?;
        Ok(layout)
    }

    /// `used` are the time and the partitioning columns. By default, all others get NULLs.
    fn value_columns(
        &mut self,
        args: &mut Arguments,
        input: &Input,
        mut used: Vec<Expr>,
    ) -> Result<Vec<(Named, Method)>> {
        if !args.has("value_columns") {
            let others = input.columns.iter().filter(|column| !used.contains(&column.expr));
            return Ok(others.map(|column| (column.clone(), Method::Null)).collect());
        }
        let pair = Type::structure([(); 2].map(|()| StructField::new("", Type::STRING)));
        let pairs = self.constant_argument(args, "value_columns", &Type::array(pair), None)?;
        let (mut values, span) = (Vec::new(), pairs.span);
        for pair in pairs.parts() {
            let Some((name, method)) = pair.parts().collect_tuple() else {
                bail!(span, "An element of value_columns must not be NULL");
            };
            let column = input.column(&name)?;
            claim(&mut used, column, span)?;
            let (name, ty) = (name.text(), &column.expr.ty);
            let method = match method.text().to_lowercase().as_str() {
                "null" => Method::Null,
                "locf" => Method::LastObserved,
                "linear" if ty.is_numeric() => Method::Linear,
                "linear" => {
                    bail!(span, "The linear method needs a number, but column {name} is {ty}")
                }
                other => {
                    bail!(
                        span,
                        "The gap-filling method must be null, linear or locf, not {other:?}"
                    )
                }
            };
            values.push((column.clone(), method));
        }
        Ok(values)
    }

    /// A column's value at the bucket.
    fn filled(&mut self, series: &mut Series, value: Expr, method: Method) -> Result<Expr> {
        let (span, missing) = (series.span, Expr::null(value.ty.clone()));
        let is_null = value.clone().null_test();
        match method {
            Method::Null => {
                return Ok(Expr::case(vec![(series.is_at(&series.time), value)], missing));
            }
            Method::LastObserved => return self.observed(series, value, Side::Before),
            Method::Linear => {}
        }
        let point = make_struct(vec![Named::new("", series.time.clone()), Named::new("", value)]);
        let point = match series.ignores_nulls {
            true => Expr::case(vec![(is_null, Expr::null(point.ty.clone()))], point),
            false => point,
        };
        let mut end = |side| {
            let found = self.observed(series, point.clone(), side)?;
            let fields = found.clone().field(0).zip(found.field(1));
            fields.ok_or_else(|| Error::internal("a point lacks its time or its value"))
        };
        let ((start, low), (end, high)) = (end(Side::Before)?, end(Side::After)?);
        let since_start =
            |time| self.scalar_value("$MICROS_BETWEEN", vec![start.clone(), time], span);
        let line = vec![low.clone(), high, since_start(series.bucket.clone())?, since_start(end)?];
        let between = self.scalar_value("$INTERPOLATE", line, span)?;
        Ok(Expr::case(vec![(series.is_at(&start), low)], between))
    }

    /// The nearest `value` on one side of the bucket.
    fn observed(&mut self, series: &mut Series, value: Expr, side: Side) -> Result<Expr> {
        use FrameBound::{CurrentRow, Following, UnboundedFollowing, UnboundedPreceding};
        let (function, start, end) = match side {
            Side::Before => ("LAST_VALUE", UnboundedPreceding, CurrentRow),
            Side::After => ("FIRST_VALUE", Following(Value::Int64(1)), UnboundedFollowing),
        };
        let mut call = self.plain_call(function, vec![value], series.span)?;
        call.ignore_nulls = Some(series.ignores_nulls);
        let frame = Frame { unit: FrameUnit::Rows, start, end };
        Ok(self.window_column(&mut series.calls, WindowCall { call, frame }))
    }
}

enum Side {
    /// Or at its start.
    Before,
    After,
}

fn claim(used: &mut Vec<Expr>, column: &Named, span: Span) -> Result<()> {
    if used.contains(&column.expr) {
        let name = column.name.as_deref().unwrap_or_default();
        bail!(span, "Column {name} can be used only once in the arguments of GAP_FILL");
    }
    used.push(column.expr.clone());
    Ok(())
}
