//! BigQuery's mapping of Avro types: the field that each becomes, and the column that decodes it.

use arrow::array::StringViewArray;
use arrow::datatypes::{DataType, TimeUnit};
use collet_types::{Error, Field, FieldKind, Mode, Result, Type};

use super::column::{Column, Record, Step, Values};
use super::schema::{AvroType, Member, Schema, Shape};
use crate::convert::scalar_type;
use crate::{AvroOptions, data_error, position_of};

/// Above what a table may have, since a table need not take all of a file.
const MAX_DEPTH: usize = 100;
const MAX_TYPES: usize = 100_000;

pub struct Mapping<'a> {
    schema: &'a Schema,
    options: &'a AvroOptions,
    /// The types around the one at hand.
    enclosing: Vec<usize>,
    /// Named types may be used many times over, so this may far exceed the schema's size.
    pub types_seen: usize,
}

impl<'a> Mapping<'a> {
    pub fn new(schema: &'a Schema, options: &'a AvroOptions) -> Self {
        Self { schema, options, enclosing: Vec::new(), types_seen: 0 }
    }

    /// The `table`, if there is one, decides which logical types apply.
    pub fn root(&mut self, table: &[Field]) -> Result<(Vec<Field>, Record)> {
        let Shape::Record(members) = &self.schema.types[self.schema.root].shape else {
            return Err(data_error("The rows of an Avro file must be records."));
        };
        self.enclosing.push(self.schema.root);
        self.record(members, table)
    }

    fn record(&mut self, members: &[Member], targets: &[Field]) -> Result<(Vec<Field>, Record)> {
        let (mut fields, mut record) = (Vec::new(), Record::default());
        for member in members {
            let target = position_of(targets, &member.name).map(|place| &targets[place]);
            let Some((mut field, column)) = self.field(&member.name, member.ty, target)? else {
                record.steps.push(Step::Skip(member.ty));
                continue;
            };
            field.description = member.doc.clone().or(field.description);
            fields.push(field);
            record.steps.push(Step::Read(record.columns.len()));
            record.columns.push(column);
        }
        Ok((fields, record))
    }

    /// None for what BigQuery drops: a type that only has NULL, and a record within itself.
    fn field(
        &mut self,
        name: &str,
        ty: usize,
        target: Option<&Field>,
    ) -> Result<Option<(Field, Column)>> {
        self.types_seen += 1;
        if self.types_seen > MAX_TYPES || self.enclosing.len() > MAX_DEPTH {
            return Err(data_error(format!(
                "The Avro schema is beyond the limits of {MAX_TYPES} types and {MAX_DEPTH} levels."
            )));
        }
        if self.enclosing.contains(&ty) {
            return Ok(None);
        }
        self.enclosing.push(ty);
        let schema = self.schema;
        let mapped = self.map(name, &schema.types[ty], target);
        self.enclosing.pop();
        mapped
    }

    fn map(
        &mut self,
        name: &str,
        avro: &AvroType,
        target: Option<&Field>,
    ) -> Result<Option<(Field, Column)>> {
        let mut mode = Mode::Required;
        let (kind, values) = match &avro.shape {
            Shape::Null => return Ok(None),
            Shape::Union(branches) => return self.union(name, branches, target),
            Shape::Array(item) => {
                let Some((field, element)) = self.field(name, *item, target)? else {
                    return Ok(None);
                };
                if field.mode == Mode::Repeated {
                    return Err(data_error(format!(
                        "Column {name} is an array of arrays or maps, which BigQuery cannot load."
                    )));
                }
                mode = Mode::Repeated;
                (field.kind, Values::List { ends: Vec::new(), element: Box::new(element) })
            }
            Shape::Record(members) if avro.sql_type == "RANGE" => {
                let options = &AvroOptions { logical_types: true, ..AvroOptions::default() };
                let enclosing = self.enclosing.clone();
                let mut inner = Mapping { options, enclosing, ..*self };
                let (bounds, record) = inner.record(members, &[])?;
                self.types_seen = inner.types_seen;
                let kind = match bounds.first().map(Field::ty) {
                    Some(bound @ (Type::Date | Type::DateTime | Type::Timestamp)) => {
                        FieldKind::Scalar(Type::Range(bound.into()))
                    }
                    _ => return Err(data_error(format!("Column {name} is no valid RANGE."))),
                };
                (kind, Values::Record(record))
            }
            Shape::Record(members) => {
                let (fields, record) = self.record(members, children(target))?;
                if fields.is_empty() {
                    return Ok(None);
                }
                (FieldKind::Record(fields), Values::Record(record))
            }
            _ => {
                let (ty, values) = self.scalar(name, avro, target.map(Field::element_type))?;
                (FieldKind::Scalar(ty), values)
            }
        };
        let description = avro.doc.clone();
        let field = Field { kind, mode, description, ..Field::new(name, &Type::STRING) };
        Ok(Some((field, Column::new(name, values))))
    }

    fn union(
        &mut self,
        name: &str,
        branches: &[usize],
        target: Option<&Field>,
    ) -> Result<Option<(Field, Column)>> {
        let types = &self.schema.types;
        if branches.iter().any(|&ty| matches!(types[ty].shape, Shape::Union(_))) {
            return Err(super::damaged(format!("the column {name} has a union within a union")));
        }
        let optional = |field: Field| match field.mode {
            Mode::Repeated => field,
            _ => Field { mode: Mode::Nullable, ..field },
        };
        let is_value = |ty: &usize| !matches!(types[*ty].shape, Shape::Null);
        if let [only] = branches.iter().copied().filter(is_value).collect::<Vec<_>>()[..] {
            let Some((field, mut column)) = self.field(name, only, target)? else {
                return Ok(None);
            };
            let step = |&ty: &usize| if ty == only { Step::Read(0) } else { Step::Skip(ty) };
            column.branches = branches.iter().map(step).collect();
            return Ok(Some((optional(field), column)));
        }
        let member = |&ty: &usize| Member {
            name: format!("{}_value", types[ty].name),
            doc: None,
            ty,
            has_default: false,
        };
        let members: Vec<_> = branches.iter().map(member).collect();
        let (fields, record) = self.record(&members, children(target))?;
        let is_empty = fields.is_empty();
        let kind = FieldKind::Record(fields.into_iter().map(optional).collect());
        let field = Field { kind, ..Field::new(name, &Type::STRING) };
        Ok((!is_empty).then(|| (field, Column::new(name, Values::Union(record)))))
    }

    fn scalar(&self, name: &str, avro: &AvroType, target: Option<Type>) -> Result<(Type, Values)> {
        let is_logical = target.as_ref().map_or(self.options.logical_types, |ty| {
            matches!(ty, Type::Date | Type::Time | Type::DateTime | Type::Timestamp)
        });
        let bytes =
            |fixed, is_text| Values::Bytes { fixed, is_text, ends: Vec::new(), bytes: Vec::new() };
        Ok(match &avro.shape {
            Shape::Bool => (Type::Bool, Values::Bool(Vec::new())),
            Shape::Long => {
                let temporal = temporal(&avro.logical_type).filter(|_| is_logical);
                let (ty, arrow) = temporal.unwrap_or((Type::Int64, DataType::Int64));
                (ty, Values::Long(Vec::new(), arrow))
            }
            Shape::Float => (Type::Float64, Values::Float(Vec::new())),
            Shape::Double => (Type::Float64, Values::Double(Vec::new())),
            Shape::String => {
                let ty = match (avro.sql_type.as_str(), avro.logical_type.as_str()) {
                    ("JSON", _) => Type::Json,
                    ("GEOGRAPHY", _) => Type::Geography,
                    ("INTERVAL", _) => Type::Interval,
                    ("DATETIME", _) | (_, "datetime") if is_logical => Type::DateTime,
                    _ => Type::STRING,
                };
                (ty, bytes(None, true))
            }
            Shape::Bytes(fixed)
                if avro.logical_type == "decimal" && target != Some(Type::Bytes) =>
            {
                self.decimal(name, avro, *fixed)?
            }
            Shape::Bytes(fixed) => (Type::Bytes, bytes(*fixed, false)),
            Shape::Enum(symbols) => {
                let symbols = StringViewArray::from_iter_values(symbols);
                (Type::STRING, Values::Enum { symbols, indexes: Vec::new() })
            }
            _ => return Err(Error::internal("an Avro type is taken for a scalar")),
        })
    }

    fn decimal(&self, name: &str, avro: &AvroType, fixed: Option<usize>) -> Result<(Type, Values)> {
        let (precision, scale) = (avro.precision.try_into().unwrap_or(u8::MAX), avro.scale as i8);
        let stated = DataType::Decimal256(precision, scale);
        let is_valid = precision > 0 && avro.scale <= avro.precision.min(76);
        let ty = scalar_type(&stated, &self.options.decimal_targets).filter(|_| is_valid);
        let ty = ty.ok_or_else(|| {
            data_error(format!(
                "Column {name} is a decimal of precision {} and scale {}, which cannot be loaded.",
                avro.precision, avro.scale
            ))
        })?;
        Ok(match precision {
            ..=38 => (ty, Values::Decimal { fixed, scale, values: Vec::new() }),
            _ => (ty, Values::WideDecimal { fixed, scale, values: Vec::new() }),
        })
    }
}

fn children(field: Option<&Field>) -> &[Field] {
    match field.map(|field| &field.kind) {
        Some(FieldKind::Record(fields)) => fields,
        _ => &[],
    }
}

fn temporal(logical_type: &str) -> Option<(Type, DataType)> {
    if logical_type == "date" {
        return Some((Type::Date, DataType::Date32));
    }
    let (kind, unit) = logical_type.rsplit_once('-')?;
    let unit = match unit {
        "millis" => TimeUnit::Millisecond,
        "micros" => TimeUnit::Microsecond,
        _ => return None,
    };
    match (kind, unit) {
        ("time", TimeUnit::Millisecond) => Some((Type::Time, DataType::Time32(unit))),
        ("time", _) => Some((Type::Time, DataType::Time64(unit))),
        ("timestamp", _) => Some((Type::Timestamp, DataType::Timestamp(unit, None))),
        ("local-timestamp", _) => Some((Type::DateTime, DataType::Timestamp(unit, None))),
        _ => None,
    }
}
