//! CAST and SAFE_CAST over arrays.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullBufferBuilder, StringViewArray, StringViewBuilder,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};

use crate::{
    BigNumeric, Date, DateTime, Error, Native, Numeric, Raw, Result, StructField, Time, TimeZone,
    Timestamp, Type, Value, ValueError, ValueResult, float_to_int64, parse_float, parse_int64,
    struct_array, values_to_array, visible_field,
};

/// Casts every row. With `safe`, a row that fails at any depth becomes NULL as a whole.
pub fn cast_array(
    array: &ArrayRef,
    from: &Type,
    to: &Type,
    safe: bool,
    zone: &TimeZone,
) -> Result<ArrayRef> {
    if from.is_equivalent(to) {
        return Ok(array.clone());
    }
    let cast = Cast { array, safe, zone };
    match (from, to) {
        (Type::Int64, Type::Float64) => cast.total(|x: i64| x as f64),
        (Type::Int64, Type::Numeric) => cast.total(Numeric::from_i64),
        (Type::Int64, Type::BigNumeric) => cast.total(BigNumeric::from_i64),
        (Type::Float64, Type::Int64) => cast.partial(float_to_int64),
        (Type::Float64, Type::Numeric) => cast.partial(Numeric::from_f64),
        (Type::Float64, Type::BigNumeric) => cast.partial(BigNumeric::from_f64),
        (Type::Numeric, Type::Int64) => cast.partial(Numeric::to_i64),
        (Type::Numeric, Type::Float64) => cast.total(Numeric::to_f64),
        (Type::Numeric, Type::BigNumeric) => cast.total(|x: Numeric| BigNumeric::from(x)),
        (Type::BigNumeric, Type::Int64) => cast.partial(BigNumeric::to_i64),
        (Type::BigNumeric, Type::Float64) => cast.total(BigNumeric::to_f64),
        (Type::BigNumeric, Type::Numeric) => cast.partial(BigNumeric::to_numeric),
        (Type::Int64, Type::Bool) => {
            let slots = i64::slots(array);
            let values = BooleanBuffer::collect_bool(slots.len(), |row| slots[row] != 0);
            Ok(Arc::new(BooleanArray::new(values, array.nulls().cloned())))
        }
        (Type::Bool, Type::Int64) => {
            let slots = array.as_boolean().values().iter().map(i64::from);
            Ok(i64::array(slots.collect(), array.nulls().cloned()))
        }
        (Type::Date, Type::DateTime) => cast.total(Date::midnight),
        (Type::Date, Type::Timestamp) => cast.partial(|x: Date| x.midnight().to_timestamp(zone)),
        (Type::DateTime, Type::Date) => cast.total(DateTime::date),
        (Type::DateTime, Type::Time) => cast.total(DateTime::time),
        (Type::DateTime, Type::Timestamp) => cast.partial(|x: DateTime| x.to_timestamp(zone)),
        (Type::Timestamp, Type::Date) => {
            cast.partial(|x: Timestamp| Ok(x.to_datetime(zone)?.date()))
        }
        (Type::Timestamp, Type::Time) => cast.total(|x: Timestamp| zone.local(x).time()),
        (Type::Timestamp, Type::DateTime) => cast.partial(|x: Timestamp| x.to_datetime(zone)),
        (Type::String(_), Type::Bytes) => {
            Ok(Arc::new(array.as_string_view().clone().to_binary_view()))
        }
        (Type::Bytes, Type::String(_)) => cast.decode(),
        (Type::String(_), _) => cast.parse(to),
        (_, Type::String(_)) => Ok(cast.print(from)),
        (Type::Struct(from), Type::Struct(to)) if from.len() == to.len() => cast.fields(from, to),
        _ => Err(Error::invalid_query(format!("Invalid cast from {from} to {to}"))),
    }
}

pub fn cast_value(value: &Value, from: &Type, to: &Type, zone: &TimeZone) -> ValueResult<Value> {
    if value.is_null() || from.is_equivalent(to) {
        return Ok(value.clone());
    }
    match cast_array(&value.to_array(from), from, to, false, zone) {
        Ok(array) => Ok(Value::from_array(&array, 0, to)),
        Err(error) => Err(ValueError::new(error.message)),
    }
}

struct Cast<'a> {
    array: &'a ArrayRef,
    safe: bool,
    zone: &'a TimeZone,
}

impl Cast<'_> {
    /// Converts every slot, so `convert` must take whatever lies under a NULL.
    fn total<A: Native, B: Native>(&self, convert: impl Fn(A) -> B) -> Result<ArrayRef> {
        let slots = A::slots(self.array).iter().map(|&raw| convert(A::from_raw(raw)).to_raw());
        Ok(B::array(slots.collect(), self.array.nulls().cloned()))
    }

    fn partial<A: Native, B: Native>(
        &self,
        convert: impl Fn(A) -> ValueResult<B>,
    ) -> Result<ArrayRef> {
        let slots = A::slots(self.array);
        self.natives(&|row| convert(A::from_raw(slots[row])))
    }

    fn natives<B: Native>(&self, convert: &dyn Fn(usize) -> ValueResult<B>) -> Result<ArrayRef> {
        let (rows, nulls) = (self.array.len(), self.array.nulls());
        let (mut slots, mut valid) =
            (vec![Raw::<B>::default(); rows], NullBufferBuilder::new(rows));
        for (row, slot) in slots.iter_mut().enumerate() {
            match nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| convert(row)) {
                Some(Ok(value)) => {
                    *slot = value.to_raw();
                    valid.append_non_null();
                }
                Some(Err(error)) if !self.safe => return Err(error.into()),
                _ => valid.append_null(),
            }
        }
        Ok(B::array(slots, valid.finish()))
    }

    /// Each row's result, which is `None` for NULL and for a failure that `safe` absorbs.
    fn rows<T>(
        &self,
        convert: impl Fn(usize) -> ValueResult<T>,
    ) -> impl Iterator<Item = Result<Option<T>>> {
        let nulls = self.array.nulls();
        (0..self.array.len()).map(move |row| {
            match nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| convert(row)).transpose() {
                Err(_) if self.safe => Ok(None),
                result => Ok(result?),
            }
        })
    }

    fn decode(&self) -> Result<ArrayRef> {
        let bytes = self.array.as_binary_view();
        let texts = self.rows(|row| {
            str::from_utf8(bytes.value(row))
                .map_err(|_| ValueError::new("Invalid cast of bytes to UTF8 string"))
        });
        Ok(Arc::new(texts.collect::<Result<StringViewArray>>()?))
    }

    fn parse(&self, to: &Type) -> Result<ArrayRef> {
        let texts = self.array.as_string_view();
        match to {
            Type::Int64 => self.natives(&|row| parse_int64(texts.value(row))),
            Type::Float64 => self.natives(&|row| parse_float(texts.value(row))),
            Type::Numeric => self.natives(&|row| Numeric::parse(texts.value(row))),
            Type::Date => self.natives(&|row| Date::parse(texts.value(row))),
            Type::Time => self.natives(&|row| Time::parse(texts.value(row))),
            Type::DateTime => self.natives(&|row| DateTime::parse(texts.value(row))),
            Type::Timestamp => self.natives(&|row| Timestamp::parse(texts.value(row), self.zone)),
            _ => {
                let values = self.rows(|row| Value::parse(texts.value(row), to, self.zone));
                let values = values.map(|value| Ok(value?.unwrap_or(Value::Null)));
                Ok(values_to_array(&values.collect::<Result<Vec<_>>>()?, to))
            }
        }
    }

    fn print(&self, from: &Type) -> ArrayRef {
        let mut texts = StringViewBuilder::with_capacity(self.array.len());
        let mut text = String::new();
        let integers = (*from == Type::Int64).then(|| i64::slots(self.array));
        for row in 0..self.array.len() {
            if self.array.is_null(row) {
                texts.append_null();
            } else if let Some(integers) = integers {
                texts.append_value(itoa::Buffer::new().format(integers[row]));
            } else {
                text.clear();
                // Writing to a `String` cannot fail.
                let _ =
                    write!(text, "{}", Value::from_array(self.array, row, from).display(self.zone));
                texts.append_value(&text);
            }
        }
        Arc::new(texts.finish())
    }

    fn fields(&self, from: &[StructField], to: &[StructField]) -> Result<ArrayRef> {
        let mut nulls = self.array.nulls().cloned();
        let mut columns = Vec::with_capacity(to.len());
        for (index, (from, to)) in from.iter().zip(to).enumerate() {
            let before = visible_field(self.array, index)?;
            let after = cast_array(&before, &from.ty, &to.ty, self.safe, self.zone)?;
            nulls = NullBuffer::union(nulls.as_ref(), successes(&before, &after).as_ref());
            columns.push(after);
        }
        Ok(struct_array(columns, nulls, self.array.len()))
    }
}

/// Marks as NULL the rows in which a safe cast failed; `None` if there are none.
fn successes(before: &dyn Array, after: &dyn Array) -> Option<NullBuffer> {
    (after.null_count() > before.null_count())
        .then(|| (0..after.len()).map(|row| after.is_valid(row) || before.is_null(row)).collect())
}
