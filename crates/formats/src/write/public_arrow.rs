//! Our canonical batches in the Arrow schema that BigQuery shows its clients.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, ListArray, RecordBatch,
    RecordBatchOptions, StringArray, StructArray,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Field as ArrowField, Fields, IntervalMonthDayNano,
    IntervalUnit, Schema, SchemaRef, i256,
};
use collet_types::{
    BigNumeric, Error, Field, FieldKind, Interval, Mode, Numeric, Result, TableSchema, Type,
    TypeParameters, visible_elements, visible_field,
};

/// Gives batches their field names, modes and declared precision, and plain strings for views.
#[derive(Clone, Debug)]
pub struct PublicArrow {
    schema: SchemaRef,
}

#[derive(Clone, Copy, PartialEq)]
enum Audience {
    Clients,
    /// Parquet has no INTERVAL that holds ours, and its repeated fields have no NULL.
    Parquet,
}

impl PublicArrow {
    /// As the Storage Read API gives it.
    pub fn new(schema: &TableSchema) -> Result<Self> {
        Self::for_audience(schema, Audience::Clients)
    }

    pub(super) fn for_parquet(schema: &TableSchema) -> Result<Self> {
        Self::for_audience(schema, Audience::Parquet)
    }

    fn for_audience(schema: &TableSchema, audience: Audience) -> Result<Self> {
        super::refuse_geography(&schema.fields)?;
        Ok(Self { schema: Arc::new(Schema::new(public_fields(&schema.fields, audience))) })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|(array, field)| convert(array, field.data_type(), field.name()));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            self.schema(),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

fn public_fields(fields: &[Field], audience: Audience) -> Fields {
    fields.iter().map(|field| public_field(field, audience)).collect()
}

fn public_field(field: &Field, audience: Audience) -> ArrowField {
    let (ty, metadata) = match &field.kind {
        FieldKind::Record(fields) => {
            (DataType::Struct(public_fields(fields, audience)), HashMap::new())
        }
        FieldKind::Scalar(ty) => (scalar_type(ty, field, audience), extension(ty)),
    };
    if field.mode != Mode::Repeated {
        return ArrowField::new(&field.name, ty, field.mode == Mode::Nullable)
            .with_metadata(metadata);
    }
    let item = ArrowField::new_list_field(ty, audience == Audience::Clients);
    ArrowField::new_list(&field.name, item.with_metadata(metadata), false)
}

fn scalar_type(ty: &Type, field: &Field, audience: Audience) -> DataType {
    match (ty, field.parameters) {
        (Type::Numeric, Some(TypeParameters::Decimal { precision, scale })) => {
            DataType::Decimal128(precision, scale as i8)
        }
        (Type::BigNumeric, Some(TypeParameters::Decimal { precision, scale })) => {
            DataType::Decimal256(precision, scale as i8)
        }
        (Type::String(_) | Type::Json, _) => DataType::Utf8,
        (Type::Bytes, _) => DataType::Binary,
        (Type::Interval, _) if audience == Audience::Parquet => DataType::Utf8,
        (Type::Interval, _) => DataType::Interval(IntervalUnit::MonthDayNano),
        (Type::Range(bound), _) => {
            let bounds = ["start", "end"].map(|name| Field::new(name, bound));
            DataType::Struct(public_fields(&bounds, audience))
        }
        _ => ty.arrow_type(),
    }
}

/// Tells apart the SQL types that share an Arrow type.
fn extension(ty: &Type) -> HashMap<String, String> {
    let name = match ty {
        Type::DateTime => "datetime",
        Type::Json => "json",
        Type::Interval => "interval",
        Type::Range(_) => "range",
        _ => return HashMap::new(),
    };
    HashMap::from([("ARROW:extension:name".into(), format!("google:sqlType:{name}"))])
}

fn convert(array: &ArrayRef, to: &DataType, name: &str) -> Result<ArrayRef> {
    Ok(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        // BigQuery gives a NULL array as an empty one.
        (_, DataType::List(item)) => {
            let (offsets, elements) = visible_elements(array)?;
            if elements.null_count() > 0 {
                return Err(super::null_element(name));
            }
            let elements = convert(&elements, item.data_type(), name)?;
            Arc::new(ListArray::try_new(item.clone(), offsets, elements, None)?)
        }
        (_, DataType::Struct(fields)) => {
            let children = fields.iter().enumerate().map(|(index, field)| {
                convert(&visible_field(array, index)?, field.data_type(), field.name())
            });
            let (children, nulls) = (children.collect::<Result<_>>()?, array.nulls().cloned());
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                nulls,
                array.len(),
            )?)
        }
        (_, DataType::Decimal128(_, scale)) => {
            let unit = 10_i128.pow(Numeric::SCALE - *scale as u32);
            let values = array.as_primitive::<Decimal128Type>();
            let scaled = values.unary::<_, Decimal128Type>(|value| value / unit);
            Arc::new(scaled.with_data_type(to.clone()))
        }
        (_, DataType::Decimal256(_, scale)) => {
            let unit = i256::from_i128(10).wrapping_pow(BigNumeric::SCALE - *scale as u32);
            let values = array.as_primitive::<Decimal256Type>();
            let scaled = values.unary::<_, Decimal256Type>(|value| value.wrapping_div(unit));
            Arc::new(scaled.with_data_type(to.clone()))
        }
        (_, DataType::Interval(_)) => {
            let values = intervals(array).map(|value| value.map(in_nanoseconds).transpose());
            Arc::new(values.collect::<Result<IntervalMonthDayNanoArray>>()?)
        }
        (DataType::FixedSizeBinary(_), _) => {
            let texts = intervals(array).map(|value| value.map(|value| value.to_string()));
            Arc::new(texts.collect::<StringArray>())
        }
        _ => cast(array, to)?,
    })
}

fn intervals(array: &ArrayRef) -> impl Iterator<Item = Option<Interval>> {
    (0..array.len()).map(|row| array.is_valid(row).then(|| Interval::at(array, row)))
}

fn in_nanoseconds(value: Interval) -> Result<IntervalMonthDayNano> {
    let nanos = value.micros.checked_mul(1000).ok_or_else(|| {
        Error::invalid(format!(
            "The INTERVAL {value} has more hours than Arrow can hold. Apply JUSTIFY_HOURS to it."
        ))
    })?;
    Ok(IntervalMonthDayNano::new(value.months, value.days, nanos))
}
