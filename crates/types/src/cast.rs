//! CAST and SAFE_CAST over arrays.

use std::fmt::{Display, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::StringViewType;

use crate::number::{format_plain_float, read_float, read_int64};
use crate::{
    BigNumeric, Date, DateTime, Error, MICROS_PER_SECOND, Native, NullRows, Numeric, Raw, Result,
    StructField, Time, TimeZone, Timestamp, Type, Value, ValueError, ValueResult, ViewBuilder,
    float_to_int64, format_float, struct_array, values_to_array, visible_field,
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
        (Type::Timestamp, Type::Date) => cast.local(DateTime::date),
        (Type::Timestamp, Type::Time) => cast.total(|x: Timestamp| zone.local(x).time()),
        (Type::Timestamp, Type::DateTime) => cast.local(|local| local),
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

type Texts = ViewBuilder<StringViewType>;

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
        self.natives(|row| convert(A::from_raw(slots[row])))
    }

    /// Converts what the zone's clocks show at each TIMESTAMP.
    fn local<B: Native>(&self, convert: impl Fn(DateTime) -> B) -> Result<ArrayRef> {
        let moments = Timestamp::slots(self.array);
        if let Some(seconds) = self.zone.steady_offset(moments) {
            let local = |at: i64| at.wrapping_add(i64::from(seconds) * MICROS_PER_SECOND);
            if seconds == 0 || moments.iter().all(|at| DateTime::new(local(*at)).is_some()) {
                return self.total(|x: Timestamp| convert(DateTime(local(x.0))));
            }
        }
        self.partial(|x: Timestamp| x.to_datetime(self.zone).map(&convert))
    }

    fn natives<B: Native, E: Into<ValueError>>(
        &self,
        convert: impl Fn(usize) -> Result<B, E>,
    ) -> Result<ArrayRef> {
        let (rows, nulls) = (self.array.len(), self.array.nulls());
        let (mut slots, mut failed) = (vec![Raw::<B>::default(); rows], NullRows::default());
        for (row, slot) in slots.iter_mut().enumerate() {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                match convert(row) {
                    Ok(value) => *slot = value.to_raw(),
                    Err(_) if self.safe => failed.add(row),
                    Err(error) => return Err(Into::<ValueError>::into(error).into()),
                }
            }
        }
        Ok(B::array(slots, NullBuffer::union(nulls, failed.finish(rows).as_ref())))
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
            Type::Int64 => self.natives(|row| read_int64(texts.value(row))),
            Type::Float64 => self.natives(|row| read_float(texts.value(row))),
            Type::Numeric => self.natives(|row| Numeric::parse(texts.value(row))),
            Type::Date => self.natives(|row| Date::parse(texts.value(row))),
            Type::Time => self.natives(|row| Time::parse(texts.value(row))),
            Type::DateTime => self.natives(|row| DateTime::parse(texts.value(row))),
            Type::Timestamp => self.natives(|row| Timestamp::parse(texts.value(row), self.zone)),
            _ => {
                let values = self.rows(|row| Value::parse(texts.value(row), to, self.zone));
                let values = values.map(|value| Ok(value?.unwrap_or(Value::Null)));
                Ok(values_to_array(&values.collect::<Result<Vec<_>>>()?, to))
            }
        }
    }

    fn print(&self, from: &Type) -> ArrayRef {
        let mut text = String::new();
        let mut display = |value: &dyn Display, out: &mut Texts| {
            text.clear();
            // Writing to a `String` cannot fail.
            let _ = write!(text, "{value}");
            out.copy(&text);
        };
        match from {
            Type::Int64 => {
                self.print_natives(|x: i64, out| out.copy(itoa::Buffer::new().format(x)))
            }
            Type::Float64 => self.print_natives(|x: f64, out| {
                match format_plain_float(x, &mut ryu::Buffer::new()) {
                    Some(text) => out.copy(text),
                    None => out.copy(&format_float(x)),
                }
            }),
            Type::Numeric => self.print_natives(|x: Numeric, out| display(&x, out)),
            Type::Date => self.print_natives(|x: Date, out| display(&x, out)),
            _ => self.texts(|row, out| {
                display(&Value::from_array(self.array, row, from).display(self.zone), out);
            }),
        }
    }

    /// A run of equal values, as of dates in a log, is printed once.
    fn print_natives<A: Native>(&self, mut print: impl FnMut(A, &mut Texts)) -> ArrayRef {
        let (slots, mut last) = (A::slots(self.array), None);
        self.texts(|row, out| match last.replace(row) {
            Some(last) if slots[last] == slots[row] => out.repeat(last),
            _ => print(A::from_raw(slots[row]), out),
        })
    }

    fn texts(&self, mut print: impl FnMut(usize, &mut Texts)) -> ArrayRef {
        let (mut out, nulls) = (Texts::new(self.array.len()), self.array.nulls());
        for row in 0..self.array.len() {
            match nulls.is_some_and(|nulls| nulls.is_null(row)) {
                true => out.push_null(),
                false => print(row, &mut out),
            }
        }
        Arc::new(out.finish())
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
