//! `PARTITION BY` and `CLUSTER BY`.

use collet_definitions::{
    PartitionUnit, Partitioning, TableProperties, check_clustering, field_position,
};
use collet_syntax::ast::{self, ExprKind};
use collet_types::{Field, Result, TableSchema, Type, Value};

use crate::Environment;
use crate::analyzer::Analyzer;
use crate::error::{bail, invalid, suggestion};

const FORMS: &str = "PARTITION BY expression must be _PARTITIONDATE, DATE(_PARTITIONTIME), \
    DATE(<timestamp_column>), DATE(<datetime_column>), DATETIME_TRUNC(<datetime_column>, \
    DAY/HOUR/MONTH/YEAR), a DATE column, TIMESTAMP_TRUNC(<timestamp_column>, DAY/HOUR/MONTH/YEAR), \
    DATE_TRUNC(<date_column>, MONTH/YEAR), or RANGE_BUCKET(<int64_column>, \
    GENERATE_ARRAY(<int64_value>, <int64_value>[, <int64_value>]))";

/// Columns are named as the schema spells them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub partitioning: Option<Partitioning>,
    pub clustering: Vec<String>,
}

impl Layout {
    /// A clause that the statement lacks leaves `properties` as they are.
    pub fn apply(self, properties: &mut TableProperties) {
        if let Some(Partitioning::Range { .. }) = self.partitioning {
            properties.partition_expiration_ms = None;
        }
        properties.partitioning = self.partitioning.or(properties.partitioning.take());
        if !self.clustering.is_empty() {
            properties.clustering = self.clustering;
        }
    }
}

impl Environment<'_> {
    pub fn layout(&self, layout: &ast::Layout, schema: &TableSchema) -> Result<Layout> {
        self.analyzer()?.layout(layout, schema)
    }
}

impl Analyzer<'_> {
    pub fn layout(&mut self, layout: &ast::Layout, schema: &TableSchema) -> Result<Layout> {
        let partitioning = layout
            .partition_by
            .as_ref()
            .map(|key| self.partitioning(key, schema)?.ok_or_else(|| invalid(key.span, FORMS)));
        let partitioning = partitioning.transpose()?;
        let mut clustering = Vec::new();
        for name in &layout.cluster_by {
            clustering.push(column(name, schema)?.name.clone());
            check_clustering(&clustering, schema)
                .map_err(|error| invalid(name.span, error.message))?;
        }
        Ok(Layout { partitioning, clustering })
    }

    /// `None` if `key` has none of the forms.
    fn partitioning(
        &mut self,
        key: &ast::Expr,
        schema: &TableSchema,
    ) -> Result<Option<Partitioning>> {
        let (function, arguments) = plain_call(key).unwrap_or((String::new(), vec![key]));
        let Some(name) = arguments.first().and_then(|first| bare_name(first)) else {
            return Ok(None);
        };
        let (column, ty) = match name.name.to_uppercase().as_str() {
            "_PARTITIONDATE" => (None, Type::Date),
            "_PARTITIONTIME" => (None, Type::Timestamp),
            _ => column(name, schema).map(|field| (Some(field.name.clone()), field.ty()))?,
        };
        let unit = match (function.as_str(), &ty, &arguments[1..]) {
            ("", Type::Date, []) | ("DATE", Type::DateTime | Type::Timestamp, []) => {
                Some(PartitionUnit::Day)
            }
            // Each of these functions takes each of these types.
            (
                "DATE_TRUNC" | "DATETIME_TRUNC" | "TIMESTAMP_TRUNC",
                Type::Date | Type::DateTime | Type::Timestamp,
                [part],
            ) => unit(part).filter(|unit| (*unit, &ty) != (PartitionUnit::Hour, &Type::Date)),
            ("RANGE_BUCKET", Type::Int64, [bounds]) => {
                return self.range_partitioning(column.unwrap_or_default(), bounds);
            }
            _ => None,
        };
        Ok(unit.map(|unit| Partitioning::Time { column, unit }))
    }

    fn range_partitioning(
        &mut self,
        column: String,
        bounds: &ast::Expr,
    ) -> Result<Option<Partitioning>> {
        let Some((_, arguments)) = plain_call(bounds).filter(|(name, _)| name == "GENERATE_ARRAY")
        else {
            return Ok(None);
        };
        let numbers = arguments.iter().map(|number| {
            match self.constant(number, &Type::Int64, "PARTITION BY")? {
                Value::Int64(number) => Ok(number),
                _ => bail!(number.span, "The bounds of range partitioning cannot be NULL"),
            }
        });
        Ok(match *numbers.collect::<Result<Vec<_>>>()? {
            [start, end] => Some(Partitioning::Range { column, start, end, interval: 1 }),
            [start, end, interval] => Some(Partitioning::Range { column, start, end, interval }),
            _ => None,
        })
    }
}

pub(super) fn column<'a>(name: &ast::Ident, schema: &'a TableSchema) -> Result<&'a Field> {
    let Some(position) = field_position(&schema.fields, &name.name) else {
        let hint = suggestion(&name.name, schema.fields.iter().map(|field| field.name.as_str()));
        bail!(name.span, "Unrecognized name: {name}{hint}");
    };
    Ok(&schema.fields[position])
}

pub(super) fn bare_name(expr: &ast::Expr) -> Option<&ast::Ident> {
    match &expr.kind {
        ExprKind::Path(path) if path.parts.len() == 1 => path.parts.first(),
        _ => None,
    }
}

/// The name, in upper case, and the arguments of a call that has nothing else.
pub(super) fn plain_call(expr: &ast::Expr) -> Option<(String, Vec<&ast::Expr>)> {
    let ExprKind::Call(call) = &expr.kind else { return None };
    let [name] = call.name.parts.as_slice() else { return None };
    let is_plain = !call.distinct && call.over.is_none() && call.order_by.is_empty();
    let arguments = call.args.iter().map(|given| given.name.is_none().then_some(&given.value));
    Some((name.name.to_uppercase(), arguments.collect::<Option<_>>().filter(|_| is_plain)?))
}

fn unit(part: &ast::Expr) -> Option<PartitionUnit> {
    use PartitionUnit::{Day, Hour, Month, Year};
    let name = &bare_name(part)?.name;
    [Hour, Day, Month, Year].into_iter().find(|unit| unit.name().eq_ignore_ascii_case(name))
}
