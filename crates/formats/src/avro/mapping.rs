//! BigQuery's mapping of Avro types: the field that each becomes, and the column that decodes it.

use std::sync::Arc;

use arrow::array::StringViewArray;
use arrow::datatypes::{DataType, TimeUnit};
use collet_types::{Error, Field, FieldKind, Mode, Result, Type};

use super::column::{Column, DefaultValue, Record, Step, Values};
use super::defaults;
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
    reader: Option<&'a Arc<Schema>>,
    /// For each enclosing type, what stands for it in the `reader`.
    counterparts: Vec<Option<usize>>,
    pub default_bytes: usize,
    /// Named types may be used many times over, so this may far exceed the schema's size.
    pub types_seen: usize,
}

impl<'a> Mapping<'a> {
    pub fn new(schema: &'a Schema, options: &'a AvroOptions) -> Self {
        Self {
            schema,
            options,
            enclosing: Vec::new(),
            reader: None,
            counterparts: Vec::new(),
            default_bytes: 0,
            types_seen: 0,
        }
    }

    /// The `table`, if there is one, decides which logical types apply.
    pub fn root(
        &mut self,
        table: &[Field],
        reader: Option<&'a Arc<Schema>>,
    ) -> Result<(Vec<Field>, Record)> {
        let Shape::Record(members) = &self.schema.types[self.schema.root].shape else {
            return Err(data_error("The rows of an Avro file must be records."));
        };
        self.enclosing.push(self.schema.root);
        self.reader = reader;
        self.counterparts.push(reader.map(|reader| reader.root));
        self.record(members, table)
    }

    /// The shape that the reader's schema gives the type at hand.
    fn counterpart(&self) -> Option<&'a Shape> {
        Some(&self.reader?.types[(*self.counterparts.last()?)?].shape)
    }

    fn record(&mut self, members: &[Member], targets: &[Field]) -> Result<(Vec<Field>, Record)> {
        let Some(Shape::Record(wanted)) = self.counterpart() else {
            return self.members(members, None, targets);
        };
        let (fields, mut record) = self.members(members, Some(wanted), targets)?;
        for member in wanted.iter().filter(|member| !member.default.is_null()) {
            if named(members, &member.name).is_none()
                && let Some(place) = position_of(targets, &member.name)
            {
                self.add_default(member, &targets[place], &mut record)?;
            }
        }
        Ok((fields, record))
    }

    fn add_default(&mut self, member: &Member, target: &Field, record: &mut Record) -> Result<()> {
        let Some(schema) = self.reader else { return Ok(()) };
        let mut theirs = Mapping::new(schema, self.options);
        theirs.enclosing.extend(self.counterparts.iter().flatten());
        theirs.types_seen = self.types_seen;
        if let Some((_, column)) = theirs.field(&member.name, member.ty, None, Some(target))? {
            let (place, bytes) = (record.columns.len(), defaults::encode(schema, member)?);
            self.default_bytes += bytes.len();
            record.defaults.push(DefaultValue { place, bytes, schema: schema.clone() });
            record.columns.push(column);
        }
        self.types_seen = theirs.types_seen;
        Ok(())
    }

    /// `wanted` are the members that the reader's schema has.
    fn members(
        &mut self,
        members: &[Member],
        wanted: Option<&[Member]>,
        targets: &[Field],
    ) -> Result<(Vec<Field>, Record)> {
        let (mut fields, mut record) = (Vec::new(), Record::default());
        for member in members {
            let target = position_of(targets, &member.name).map(|place| &targets[place]);
            let theirs = wanted.map(|wanted| named(wanted, &member.name).map(|it| it.ty));
            let mapped = match (theirs, target) {
                (Some(None), None) => None,
                _ => self.field(&member.name, member.ty, theirs.flatten(), target)?,
            };
            let Some((mut field, column)) = mapped else {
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
        theirs: Option<usize>,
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
        let resolve =
            |(reader, theirs): (&Arc<Schema>, usize)| reader.counterpart(theirs, &schema.types[ty]);
        self.counterparts.push(self.reader.zip(theirs).and_then(resolve));
        let mapped = self.map(name, &schema.types[ty], target);
        self.counterparts.pop();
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
                let theirs = match self.counterpart() {
                    Some(Shape::Array(item)) => Some(*item),
                    _ => None,
                };
                let Some((field, element)) = self.field(name, *item, theirs, target)? else {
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
                let mut inner = Mapping {
                    enclosing,
                    types_seen: self.types_seen,
                    ..Mapping::new(self.schema, options)
                };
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
                if record.columns.is_empty() && children(target).is_empty() {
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
        let theirs = self.counterparts.last().copied().flatten();
        let is_value = |ty: &usize| !matches!(types[*ty].shape, Shape::Null);
        if let [only] = branches.iter().copied().filter(is_value).collect::<Vec<_>>()[..] {
            let Some((field, mut column)) = self.field(name, only, theirs, target)? else {
                return Ok(None);
            };
            let step = |&ty: &usize| if ty == only { Step::Read(0) } else { Step::Skip(ty) };
            column.branches = branches.iter().map(step).collect();
            return Ok(Some((optional(field), column)));
        }
        let members = |stand_in: Option<usize>| -> Vec<_> {
            let member = |&ty: &usize| Member {
                name: format!("{}_value", types[ty].name),
                doc: None,
                ty: stand_in.unwrap_or(ty),
                default: Default::default(),
            };
            branches.iter().map(member).collect()
        };
        let wanted = theirs.map(|_| members(theirs));
        let (fields, record) = self.members(&members(None), wanted.as_deref(), children(target))?;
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

fn named<'a>(members: &'a [Member], name: &str) -> Option<&'a Member> {
    members.iter().find(|member| member.name.eq_ignore_ascii_case(name))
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
