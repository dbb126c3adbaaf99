//! PERCENTILE_CONT and PERCENTILE_DISC, and the interpolation that GAP_FILL shares with them.

use std::cmp::Ordering;
use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, take};
use collet_functions::aggregate::{Accumulator, Binding, Collecting, Groups};
use collet_functions::builtin;
use collet_types::{BigNumeric, Error, Native, Numeric, Result, Type, Value, to_key};
use num_bigint::BigInt;
use num_traits::{ToPrimitive, Zero, float::FloatCore};

use crate::arguments::{bad_argument, non_null_constant};
use crate::exact::{Exact, to_float};
use crate::fold::results;

pub fn percentile_disc(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let percentile = Fraction::of_argument(binding, "PERCENTILE_DISC")?;
    Ok(collecting(binding, move |ty, rows| {
        let mut positions = Positions::new(&percentile);
        let picked = pick_ranks(ty, rows, &mut |count, ranks| {
            let (whole, rest) = positions.of(count);
            ranks.push(if rest.numerator.is_zero() { whole.saturating_sub(1) } else { *whole });
        })?;
        let firsts = picked.ranges().map(|mut rows| rows.next().map(|row| row as u64));
        Ok(take(&picked.columns[0], &firsts.collect::<UInt64Array>(), None)?)
    }))
}

pub fn percentile_cont(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let percentile = Fraction::of_argument(binding, "PERCENTILE_CONT")?;
    Ok(collecting(binding, move |ty, rows| match ty {
        Type::Float64 => interpolate(rows, &percentile, between_floats),
        Type::Numeric => interpolate(rows, &percentile, between_decimals::<Numeric>),
        Type::BigNumeric => interpolate(rows, &percentile, between_decimals::<BigNumeric>),
        other => Err(Error::internal(format!("interpolating {other}"))),
    }))
}

fn collecting(
    binding: &Binding<'_>,
    finish: impl Fn(&Type, &Groups) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Box<dyn Accumulator> {
    let ty = binding.arg_types[0].clone();
    let collecting = Collecting::new(&binding.arg_types[..1], move |rows| finish(&ty, rows));
    Box::new(collecting.skipping_nulls(binding.ignore_nulls.unwrap_or(true)))
}

/// Picks each group's values at the ranks, from 0 and ascending, that `ranks_of` gives for its size.
fn pick_ranks(
    ty: &Type,
    rows: &Groups,
    ranks_of: &mut dyn FnMut(usize, &mut Vec<usize>),
) -> Result<Groups> {
    let key = to_key(ty, &rows.columns[0])?;
    let compare = make_comparator(&key, &key, SortOptions::default())?;
    let mut ranks = Vec::new();
    rows.pick(&mut |rows| {
        ranks.clear();
        ranks_of(rows.len(), &mut ranks);
        select(rows, 0, &ranks, &|&a, &b| compare(a as usize, b as usize));
        let count = rows.len();
        ranks.iter().for_each(|&rank| rows.push(rows[rank]));
        rows.drain(..count);
    })
}

/// Sorts only as far as puts the right row at each of `ranks`. `rows` starts at rank `first`.
fn select(
    rows: &mut [u32],
    first: usize,
    ranks: &[usize],
    compare: &impl Fn(&u32, &u32) -> Ordering,
) {
    if let Some(&pivot) = ranks.get(ranks.len() / 2) {
        let (below, _, above) = rows.select_nth_unstable_by(pivot - first, compare);
        select(below, first, &ranks[..ranks.partition_point(|&rank| rank < pivot)], compare);
        select(above, pivot + 1, &ranks[ranks.partition_point(|&rank| rank <= pivot)..], compare);
    }
}

/// A number from 0 to 1, without rounding.
struct Fraction {
    numerator: BigInt,
    denominator: BigInt,
}

impl Fraction {
    fn of_argument(binding: &Binding<'_>, function: &str) -> Result<Self> {
        let (numerator, denominator) = match *non_null_constant(binding, function, 1)? {
            Value::Numeric(value) => (Numeric::to_big(value.0), Numeric::one()),
            Value::BigNumeric(value) => (BigNumeric::to_big(value.0), BigNumeric::one()),
            Value::Float64(value @ 0.0..=1.0) => {
                let (mantissa, exponent, _) = FloatCore::integer_decode(value);
                (mantissa.into(), BigInt::from(1) << exponent.unsigned_abs())
            }
            _ => return Err(bad_argument(function, 1, "between 0 and 1")),
        };
        if numerator < BigInt::ZERO || numerator > denominator {
            return Err(bad_argument(function, 1, "between 0 and 1"));
        }
        Ok(Self { numerator, denominator })
    }

    fn between_ends(part: i64, whole: i64) -> Option<Self> {
        (0 < part && part < whole)
            .then(|| Self { numerator: part.into(), denominator: whole.into() })
    }

    /// `part` over the denominator. Both may be beyond a float's range.
    fn share(&self, part: &BigInt) -> f64 {
        let [over, under] =
            [part, &self.denominator].map(|whole| whole.bits().saturating_sub(1000));
        let ratio = to_float(&(part >> over)) / to_float(&(&self.denominator >> under));
        ratio / 2f64.powi((under - over) as i32)
    }
}

/// Multiples of a fraction. Many groups have the same size, so each is worked out once.
struct Positions<'a> {
    fraction: &'a Fraction,
    known: HashMap<usize, (usize, Fraction)>,
}

impl<'a> Positions<'a> {
    fn new(fraction: &'a Fraction) -> Self {
        Self { fraction, known: HashMap::new() }
    }

    /// The whole part of `count` times the fraction, and the rest.
    fn of(&mut self, count: usize) -> &(usize, Fraction) {
        self.known.entry(count).or_insert_with(|| {
            let Fraction { numerator, denominator } = self.fraction;
            let product = numerator * count;
            let whole = (&product / denominator).to_usize().unwrap_or(count);
            (whole, Fraction { numerator: product % denominator, denominator: denominator.clone() })
        })
    }
}

fn interpolate<T: Native>(
    rows: &Groups,
    percentile: &Fraction,
    between: fn(T, T, &Fraction) -> Option<T>,
) -> Result<ArrayRef> {
    let mut positions = Positions::new(percentile);
    let picked = pick_ranks(&T::TYPE, rows, &mut |count, ranks| {
        let (whole, rest) = positions.of(count - 1);
        ranks.extend([*whole, whole + usize::from(!rest.numerator.is_zero())]);
    })?;
    let values = &picked.columns[0];
    let value = |row| values.is_valid(row).then(|| T::at(values, row));
    let answers = rows.ranges().zip(picked.ranges()).map(|(group, pair)| {
        let (_, weight) = positions.of(group.len().checked_sub(1)?);
        match (value(pair.start), value(pair.start + 1)) {
            (Some(low), Some(high)) if low != high => between(low, high, weight),
            (low, high) => high.or(low),
        }
    });
    results(&answers.collect::<Vec<_>>(), |answer| Ok(*answer))
}

fn between_floats(low: f64, high: f64, weight: &Fraction) -> Option<f64> {
    let Fraction { numerator, denominator } = weight;
    Some(low * weight.share(&(denominator - numerator)) + high * weight.share(numerator))
}

fn between_decimals<T: Exact>(low: T, high: T, weight: &Fraction) -> Option<T> {
    let Fraction { numerator, denominator } = weight;
    let (low, high) = (T::to_big(low.to_raw()), T::to_big(high.to_raw()));
    T::from_quotient(low * (denominator - numerator) + high * numerator, denominator)
}

/// The value after `elapsed` of the `total` time from `low` to `high`.
#[builtin("$INTERPOLATE(T, T, INT64, INT64) -> T", for T in [INT64, NUMERIC, BIGNUMERIC])]
fn exact_on_line<T: Exact>(low: T, high: T, elapsed: i64, total: i64) -> Option<T> {
    between_decimals(low, high, &Fraction::between_ends(elapsed, total)?)
}

#[builtin("$INTERPOLATE(FLOAT64, FLOAT64, INT64, INT64) -> FLOAT64")]
fn float_on_line(low: f64, high: f64, elapsed: i64, total: i64) -> Option<f64> {
    let weight = Fraction::between_ends(elapsed, total)?;
    if low == high { Some(low) } else { between_floats(low, high, &weight) }
}
