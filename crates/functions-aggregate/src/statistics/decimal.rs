//! Statistics of NUMERIC and BIGNUMERIC, from exact sums, so that only the last step rounds.

use std::marker::PhantomData;

use arrow::array::ArrayRef;
use collet_types::Result;
use num_bigint::BigInt;

use super::{Statistic, correlation};
use crate::exact::{Exact, to_float};
use crate::fold::{Fold, results};
use crate::record::record;

/// Only a correlation fills `xx` and `yy`.
#[derive(Clone, Default)]
pub struct Sums {
    count: i64,
    x: BigInt,
    y: BigInt,
    xy: BigInt,
    xx: BigInt,
    yy: BigInt,
}

record!(Sums { count, x, y, xy, xx, yy });

pub struct DecimalStatistic<T> {
    statistic: Statistic,
    input: PhantomData<T>,
}

impl<T> DecimalStatistic<T> {
    pub fn new(statistic: Statistic) -> Self {
        Self { statistic, input: PhantomData }
    }
}

impl<T: Exact> Fold for DecimalStatistic<T> {
    type State = Sums;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut Sums, usize) {
        let (xs, ys) = (T::slots(&args[0]), T::slots(&args[args.len() - 1]));
        |sums, row| {
            let (x, y) = (T::to_big(xs[row]), T::to_big(ys[row]));
            if self.statistic == Statistic::Correlation {
                sums.xx += &x * &x;
                sums.yy += &y * &y;
            }
            sums.xy += &x * &y;
            sums.x += x;
            sums.y += y;
            sums.count += 1;
        }
    }

    fn merge(&self, sums: &mut Sums, later: &Sums) {
        sums.count += later.count;
        sums.x += &later.x;
        sums.y += &later.y;
        sums.xy += &later.xy;
        sums.xx += &later.xx;
        sums.yy += &later.yy;
    }

    fn finish(&self, states: &[Sums]) -> Result<ArrayRef> {
        let square_unit = to_float(&T::one().pow(2));
        results(states, |Sums { count, x, y, xy, xx, yy }| {
            // The sum of products of deviations, times the count.
            let deviations = |ab: &BigInt, a: &BigInt, b: &BigInt| to_float(&(ab * count - a * b));
            let products = deviations(xy, x, y);
            Ok(self.statistic.degrees_of_freedom(*count).map(|degrees| {
                let covariance = products / (*count as f64 * degrees * square_unit);
                match self.statistic {
                    Statistic::Covariance(_) => covariance,
                    Statistic::StandardDeviation(_) => covariance.sqrt(),
                    Statistic::Correlation => {
                        correlation(deviations(xx, x, x), deviations(yy, y, y), products)
                    }
                }
            }))
        })
    }

    /// Five integers of about the width of a product.
    fn heap_bytes(_: &Sums) -> usize {
        5 * 2 * size_of::<T>()
    }
}
