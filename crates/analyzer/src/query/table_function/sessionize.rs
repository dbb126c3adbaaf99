//! `RANGE_SESSIONIZE`, as a window over the ranges in order.

use collet_plan::Expr;
use collet_types::{Result, Type, Value};

use super::TableCall;
use super::arguments::Arguments;
use crate::analyzer::Analyzer;
use crate::error::bail;
use crate::query::rewrite::ascending;
use crate::query::{Over, Rows};

const PARAMETERS: [&str; 4] =
    ["table", "range_column", "partitioning_columns", "sessionize_option"];

impl Analyzer<'_> {
    pub(super) fn range_sessionize(&mut self, call: TableCall) -> Result<Rows> {
        let (span, args) = (call.span, &mut Arguments::new(call, &PARAMETERS)?);
        let input = self.input_table(args, "table")?;
        let name = self.constant_argument(args, "range_column", &Type::STRING, None)?;
        let range = input.column(&name)?.expr.clone();
        if !matches!(range.ty, Type::Range(_)) {
            bail!(name.span, "Column {} must be a RANGE, but is {}", name.text(), range.ty);
        }
        let names = Type::array(Type::STRING);
        let partition = self.constant_argument(args, "partitioning_columns", &names, None)?;
        let partition = input.partitioning(&partition)?.into_iter().map(|key| key.expr).collect();
        let default = Some(Value::String("MEETS".to_owned()));
        let mode = self.constant_argument(args, "sessionize_option", &Type::STRING, default)?;
        let joins_meeting = match mode.text() {
            "MEETS" => true,
            "OVERLAPS" => false,
            other => {
                bail!(mode.span, "Could not cast literal {other:?} to type RANGE_SESSIONIZE_MODE")
            }
        };
        let (over, mut calls) =
            (Over { partition, order: vec![ascending(range.clone())] }, Vec::new());
        let settings = vec![range, Expr::bool(joins_meeting)];
        let session = self.window_value(&mut calls, "$SESSION_RANGE", settings, span)?;
        let columns = input.columns.into_iter().map(|column| (column.name, column.expr));
        let columns = columns.chain([(Some("session_range".to_owned()), session)]);
        Ok(self.project(over.compute(input.plan, calls), columns))
    }
}
