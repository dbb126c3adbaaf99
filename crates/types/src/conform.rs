//! Holds rows to a table's schema: modes, declared limits, and the rules for stored arrays.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};

use crate::{
    BigNumeric, Error, Field, FieldKind, Mode, Native, Numeric, Result, Rounding, TableSchema,
    Type, TypeParameters, list_array, struct_array, visible_elements, visible_field,
};

impl TableSchema {
    /// The batch as a table holds it: decimals rounded to their scale, and NULL arrays empty.
    /// Fails on a NULL in a REQUIRED field or an array, and on a value beyond a declared limit.
    pub fn conform(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let schema = self.arrow_schema();
        let types = batch.columns().iter().map(|column| column.data_type());
        if !types.eq(schema.fields().iter().map(|field| field.data_type())) {
            return Err(Error::internal("a batch does not have its table's types"));
        }
        let columns = self.fields.iter().zip(batch.columns());
        let columns = columns.map(|(field, column)| conform_field(field, &field.name, column, 0));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(schema, columns.collect::<Result<_>>()?, &options)?)
    }
}

/// `inherited_nulls` of the array's NULLs are there because the enclosing record is NULL.
fn conform_field(
    field: &Field,
    path: &str,
    array: &ArrayRef,
    inherited_nulls: usize,
) -> Result<ArrayRef> {
    match field.mode {
        Mode::Required if array.null_count() > inherited_nulls => {
            Err(Error::invalid_query(format!("Required field {path} cannot be null")))
        }
        Mode::Required | Mode::Nullable => conform_values(field, path, array),
        Mode::Repeated => {
            let (offsets, elements) = visible_elements(array)?;
            if elements.null_count() > 0 {
                return Err(Error::invalid_query(format!(
                    "Array cannot have a null element; error in writing field {path}"
                )));
            }
            Ok(list_array(offsets, conform_values(field, path, &elements)?, None))
        }
    }
}

fn conform_values(field: &Field, path: &str, array: &ArrayRef) -> Result<ArrayRef> {
    match (&field.kind, field.parameters) {
        (FieldKind::Scalar(_), None) => Ok(array.clone()),
        (FieldKind::Scalar(ty), Some(parameters)) => parameters
            .enforce(ty, array, field.rounding.unwrap_or_default())
            .map_err(|error| Error { message: format!("Field {path}: {error}"), ..error }),
        (FieldKind::Record(fields), _) => {
            let columns = fields.iter().enumerate().map(|(index, child)| {
                let path = format!("{path}.{}", child.name);
                conform_field(child, &path, &visible_field(array, index)?, array.null_count())
            });
            Ok(struct_array(columns.collect::<Result<_>>()?, array.nulls().cloned(), array.len()))
        }
    }
}

impl TypeParameters {
    /// Rounds values of type `ty` to the scale, and fails on one that exceeds the limit.
    pub fn enforce(self, ty: &Type, array: &ArrayRef, rounding: Rounding) -> Result<ArrayRef> {
        match (self, ty) {
            (TypeParameters::MaxLength(limit), Type::String(_)) => {
                let suspects = array
                    .as_string_view()
                    .iter()
                    .flatten()
                    .filter(|text| text.len() as u64 > limit);
                check_lengths(ty, limit, suspects.map(|text| text.chars().count()))?;
                Ok(array.clone())
            }
            (TypeParameters::MaxLength(limit), Type::Bytes) => {
                check_lengths(ty, limit, array.as_binary_view().iter().flatten().map(<[u8]>::len))?;
                Ok(array.clone())
            }
            (TypeParameters::Decimal { precision, scale }, Type::Numeric) => {
                let round = |x: Numeric| x.round(scale.into(), rounding).ok();
                fit_decimals(array, precision, scale, |text| Numeric::parse(text).ok(), round)
            }
            (TypeParameters::Decimal { precision, scale }, Type::BigNumeric) => {
                let round = |x: BigNumeric| x.round(scale.into(), rounding).ok();
                fit_decimals(array, precision, scale, |text| BigNumeric::parse(text).ok(), round)
            }
            _ => Err(Error::internal(format!("{ty} has the parameters {self:?}"))),
        }
    }
}

fn check_lengths(ty: &Type, limit: u64, mut lengths: impl Iterator<Item = usize>) -> Result<()> {
    match lengths.find(|length| *length as u64 > limit) {
        None => Ok(()),
        Some(length) => Err(Error::invalid_query(format!(
            "{ty}({limit}) has maximum length {limit} but got a value with length {length}"
        ))),
    }
}

fn fit_decimals<T: Native>(
    array: &dyn Array,
    precision: u8,
    scale: u8,
    parse: fn(&str) -> Option<T>,
    round: impl Fn(T) -> Option<T>,
) -> Result<ArrayRef> {
    let whole = "9".repeat(precision.saturating_sub(scale).into());
    let limit = format!("{whole:0>1}.{}", "9".repeat(scale.into()));
    let limit = limit.trim_end_matches('.');
    let (min, max) = parse(&format!("-{limit}"))
        .zip(parse(limit))
        .ok_or_else(|| Error::internal("a decimal's precision exceeds its type's"))?;
    let fitted = array.as_primitive::<T::Arrow>().try_unary(|raw| {
        round(T::from_raw(raw)).filter(|x| (min..=max).contains(x)).map(T::to_raw).ok_or(())
    });
    fitted.map(T::canonical).map_err(|()| {
        let parameters = TypeParameters::Decimal { precision, scale };
        Error::invalid_query(format!(
            "{}{parameters} has precision {precision} and scale {scale} but got a value that is \
             not in range of [-{limit}, {limit}]",
            T::TYPE
        ))
    })
}
