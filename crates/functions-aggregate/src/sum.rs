//! SUM and AVG.
//!
//! Invariant: no running total overflows, so only a final result can, whatever the rows' order.

use std::marker::PhantomData;

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::ArrowNativeType;
use collet_functions::aggregate::{Accumulator, Binding, Grouping};
use collet_packed::Numbers;
use collet_types::{
    BigNumeric, Error, Interval, Native, Numeric, Raw, Result, Type, Value, ValueError,
    ValueResult, values_to_array,
};
use num_bigint::BigInt;

use crate::exact::{Exact, to_float};
use crate::fold::{Fold, any_nulls, for_each_valid, results};
use crate::record::{Record, record};

pub fn sum_or_average<const AVERAGE: bool>(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    match &binding.arg_types[0] {
        Type::Int64 => ExactSum::<i64>::new(AVERAGE, "int64 overflow").accumulator(),
        Type::Numeric => ExactSum::<Numeric>::new(AVERAGE, "numeric overflow: SUM").accumulator(),
        Type::BigNumeric => {
            ExactSum::<BigNumeric>::new(AVERAGE, "BIGNUMERIC overflow: SUM").accumulator()
        }
        Type::Float64 => FloatSum { average: AVERAGE }.accumulator(),
        Type::Interval => IntervalSum { average: AVERAGE }.accumulator(),
        other => Err(Error::internal(format!("a sum of {other}"))),
    }
}

/// `wrapped`, plus `wraps` times the span of its type.
#[derive(Clone, Copy, Default)]
struct Total<N> {
    wrapped: N,
    wraps: i64,
    count: i64,
}

record!(Total<N> { wrapped, wraps, count });

struct ExactSum<T> {
    average: bool,
    overflow: &'static str,
    input: PhantomData<T>,
}

impl<T: Exact> ExactSum<T> {
    fn new(average: bool, overflow: &'static str) -> Self {
        Self { average, overflow, input: PhantomData }
    }

    #[inline(always)]
    fn add(total: &mut Total<Raw<T>>, value: Raw<T>, count: i64) {
        let (wrapped, overflowed) = T::overflowing_add(total.wrapped, value);
        if overflowed {
            total.wraps += if value < Raw::<T>::ZERO { -1 } else { 1 };
        }
        total.wrapped = wrapped;
        total.count += count;
    }

    fn whole(total: &Total<Raw<T>>) -> BigInt {
        T::to_big(total.wrapped) + (BigInt::from(total.wraps) << (8 * size_of::<Raw<T>>()))
    }

    fn sum(&self, total: &Total<Raw<T>>) -> ValueResult<T> {
        let sum = T::checked(total.wrapped).filter(|_| total.wraps == 0);
        sum.ok_or_else(|| ValueError::new(self.overflow))
    }

    fn decimal_average(total: &Total<Raw<T>>) -> Option<T> {
        if total.wraps != 0 {
            return T::from_quotient(Self::whole(total), &total.count.into());
        }
        let (sum, count) = (total.wrapped, Raw::<T>::usize_as(total.count as usize));
        let quotient = sum.div_wrapping(count);
        let remainder = sum.sub_wrapping(quotient.mul_wrapping(count));
        // Twice the remainder reaches the count, in either direction, from a half upwards.
        let rounding = remainder.add_wrapping(remainder).div_wrapping(count);
        Some(T::from_raw(quotient.add_wrapping(rounding)))
    }

    fn float_average(total: &Total<Raw<T>>) -> f64 {
        let small = total.wrapped.to_i64().filter(|_| total.wraps == 0);
        small.map_or_else(|| to_float(&Self::whole(total)), |sum| sum as f64) / total.count as f64
    }
}

impl<T: Exact> Fold for ExactSum<T>
where
    Raw<T>: Record,
{
    type State = Total<Raw<T>>;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut Self::State, usize) {
        let values = T::slots(&args[0]);
        |total, row| Self::add(total, values[row], 1)
    }

    fn add_packed(
        &self,
        totals: &mut [Self::State],
        args: &[ArrayRef],
        rows: &Grouping<'_>,
    ) -> bool {
        let Some(numbers) = Numbers::of(&args[0]) else { return false };
        let (unit, nulls, groups) = (numbers.unit(), any_nulls(args), rows.groups);
        let sums = nulls.is_none().then(|| rows.sums(&numbers)).flatten();
        if let Some((sums, sizes)) = sums.and_then(|sums| Some((sums, rows.sizes()?))) {
            for ((total, sum), size) in totals.iter_mut().zip(sums).zip(sizes) {
                Self::add(total, T::multiple(sum, unit), *size);
            }
            return true;
        }
        let words = numbers.words();
        let values = &words[..];
        for_each_valid(groups.len(), nulls.as_ref(), |row| {
            Self::add(&mut totals[groups[row]], T::multiple(values[row], unit), 1);
        });
        true
    }

    fn merge(&self, total: &mut Self::State, later: &Self::State) {
        Self::add(total, later.wrapped, later.count);
        total.wraps += later.wraps;
    }

    fn finish(&self, totals: &[Self::State]) -> Result<ArrayRef> {
        if !self.average {
            results(totals, |total| (total.count > 0).then(|| self.sum(total)).transpose())
        } else if T::TYPE == Type::Int64 {
            results(totals, |total| Ok((total.count > 0).then(|| Self::float_average(total))))
        } else {
            results(totals, |total| {
                Ok((total.count > 0).then(|| Self::decimal_average(total)).flatten())
            })
        }
    }
}

/// Values up to this cannot overflow, even 2^63 of them.
const ORDINARY_LIMIT: f64 = f64::MAX / HUGE_UNIT;
const HUGE_UNIT: f64 = (1u128 << 64) as f64;

#[derive(Clone, Copy, Default)]
struct FloatTotal {
    ordinary: f64,
    /// The other values, with NaN and the infinities, in `HUGE_UNIT`s.
    huge: f64,
    count: i64,
}

record!(FloatTotal { ordinary, huge, count });

struct FloatSum {
    average: bool,
}

impl Fold for FloatSum {
    type State = FloatTotal;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut FloatTotal, usize) {
        let values = f64::slots(&args[0]);
        |total, row| {
            let value = values[row];
            if value.abs() <= ORDINARY_LIMIT {
                total.ordinary += value;
            } else {
                total.huge += value / HUGE_UNIT;
            }
            total.count += 1;
        }
    }

    fn merge(&self, total: &mut FloatTotal, later: &FloatTotal) {
        total.ordinary += later.ordinary;
        total.huge += later.huge;
        total.count += later.count;
    }

    fn finish(&self, totals: &[FloatTotal]) -> Result<ArrayRef> {
        results(totals, |total| {
            if total.count == 0 {
                return Ok(None);
            }
            let divisor = if self.average { total.count as f64 } else { 1.0 };
            let result = total.huge / divisor * HUGE_UNIT + total.ordinary / divisor;
            if result.is_infinite() && total.huge.is_finite() {
                return Err(ValueError::new("double overflow"));
            }
            Ok(Some(result))
        })
    }
}

#[derive(Clone, Copy, Default)]
struct IntervalTotal {
    months: i128,
    days: i128,
    micros: i128,
    count: i64,
}

record!(IntervalTotal { months, days, micros, count });

struct IntervalSum {
    average: bool,
}

impl IntervalSum {
    fn result(&self, total: &IntervalTotal) -> ValueResult<Value> {
        if total.count == 0 {
            return Ok(Value::Null);
        }
        let divisor = if self.average { total.count } else { 1 };
        Interval::quotient([total.months, total.days, total.micros], divisor).map(Value::Interval)
    }
}

impl Fold for IntervalSum {
    type State = IntervalTotal;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut IntervalTotal, usize) {
        |total, row| {
            let [months, days, micros] = Interval::at(&args[0], row).wide_fields();
            self.merge(total, &IntervalTotal { months, days, micros, count: 1 });
        }
    }

    fn merge(&self, total: &mut IntervalTotal, later: &IntervalTotal) {
        total.months += later.months;
        total.days += later.days;
        total.micros += later.micros;
        total.count += later.count;
    }

    fn finish(&self, totals: &[IntervalTotal]) -> Result<ArrayRef> {
        let values = totals.iter().map(|total| self.result(total));
        Ok(values_to_array(&values.collect::<ValueResult<Vec<_>>>()?, &Type::Interval))
    }
}
