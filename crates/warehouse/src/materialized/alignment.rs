//! Whether each partition of a view draws on just the same partition of a base table.

use collet_definitions::{PartitionUnit, Partitioning, TableDefinition};
use collet_plan::{ColumnId, Expr, ExprKind, Plan, ScanSource};
use collet_types::{Type, Value};

use super::body::Body;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alignment {
    None,
    WithJoinedTable,
    WithLeadingTables,
}

struct Tracer<'a> {
    body: &'a Body,
    partitioning: &'a Partitioning,
}

impl Body {
    pub(super) fn alignment(&self, view: &TableDefinition) -> Alignment {
        let Some(partitioning) = &view.properties.partitioning else { return Alignment::None };
        let output = partitioning.position(&view.schema).and_then(|at| self.query.output.get(at));
        let tracer = Tracer { body: self, partitioning };
        output.map_or(Alignment::None, |output| tracer.column(&self.query.plan, output.column.id))
    }
}

impl Tracer<'_> {
    fn column(&self, plan: &Plan, id: ColumnId) -> Alignment {
        let (input, definitions) = match plan {
            Plan::Project { input, columns } => (&**input, columns),
            Plan::Aggregate(aggregate) => (&aggregate.input, &aggregate.keys),
            Plan::Filter { input, .. } => return self.column(input, id),
            Plan::Unnest(unnest) => return self.column(&unnest.input, id),
            Plan::Join(join) => {
                let on_right = self.column(&join.right, id).min(Alignment::WithJoinedTable);
                return self.column(&join.left, id).max(on_right);
            }
            Plan::SetOperation { inputs, columns, .. } => {
                let position = columns.iter().position(|column| column.id == id);
                let each =
                    |at: usize| inputs.iter().map(move |(plan, ids)| self.column(plan, ids[at]));
                return position.and_then(|at| each(at).min()).unwrap_or(Alignment::None);
            }
            Plan::Scan(scan) => {
                let source = scan.columns.iter().find(|(column, _)| column.id == id);
                return match source.zip(self.body.sources.get(scan.table.name())) {
                    Some(((_, source), (table, _))) if self.is_key(&table.definition, source) => {
                        Alignment::WithLeadingTables
                    }
                    _ => Alignment::None,
                };
            }
            _ => return Alignment::None,
        };
        let definition = definitions.iter().find(|(column, _)| column.id == id);
        let source = definition.and_then(|(_, expr)| self.column_within(expr));
        source.map_or(Alignment::None, |source| self.column(input, source))
    }

    /// Whether `source` divides the table as the view is divided.
    fn is_key(&self, table: &TableDefinition, source: &ScanSource) -> bool {
        let Some(own) = &table.properties.partitioning else { return false };
        let key = own.position(&table.schema).map(|position| ScanSource::Field(vec![position]));
        *source == key.unwrap_or(ScanSource::PartitionTime)
            && match (own, self.partitioning) {
                (Partitioning::Time { unit: a, .. }, Partitioning::Time { unit: b, .. }) => a == b,
                (
                    Partitioning::Range { start, end, interval, .. },
                    Partitioning::Range { start: from, end: to, interval: step, .. },
                ) => (start, end, interval) == (from, to, step),
                _ => false,
            }
    }

    /// The column whose value is always in the same partition as that of `expr`.
    fn column_within(&self, expr: &Expr) -> Option<ColumnId> {
        let Partitioning::Time { unit, .. } = self.partitioning else { return expr.as_column() };
        let text = |expr: &Expr| match expr.as_literal() {
            Some(Value::String(text)) => text.to_uppercase(),
            _ => String::new(),
        };
        let (input, kept, zone) = match &expr.kind {
            ExprKind::Cast { input, .. } if expr.ty == Type::Date => (&**input, "DAY".into(), None),
            ExprKind::Call { function, args, .. } => match (function.name, args.as_slice()) {
                ("DATE", [input] | [input, _]) => (input, "DAY".into(), args.get(1)),
                ("DATE_TRUNC" | "DATETIME_TRUNC" | "TIMESTAMP_TRUNC", [input, part, zone @ ..]) => {
                    (input, text(part), zone.first())
                }
                _ => return None,
            },
            _ => return expr.as_column(),
        };
        let finest = match kept.as_str() {
            "MICROSECOND" | "MILLISECOND" | "SECOND" | "MINUTE" | "HOUR" => PartitionUnit::Hour,
            "DAY" => PartitionUnit::Day,
            "MONTH" => PartitionUnit::Month,
            "QUARTER" | "YEAR" => PartitionUnit::Year,
            _ => return None,
        };
        let stays = finest as u8 <= *unit as u8 && zone.is_none_or(|zone| text(zone) == "UTC");
        self.column_within(input).filter(|_| stays)
    }
}
