//! Variance, standard deviation, covariance and correlation.

mod decimal;
mod float;

use collet_functions::aggregate::{Accumulator, Binding};
use collet_types::{BigNumeric, Error, Numeric, Result, Type};

use self::decimal::DecimalStatistic;
use self::float::FloatStatistic;
use crate::fold::Fold;

#[derive(Clone, Copy, PartialEq)]
pub enum Statistic {
    /// Of the first and last arguments, so that of a lone argument is its variance.
    Covariance(Of),
    StandardDeviation(Of),
    Correlation,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Of {
    Population,
    Sample,
}

impl Statistic {
    pub fn create(self, binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
        match &binding.arg_types[0] {
            Type::Float64 => FloatStatistic(self).accumulator(),
            Type::Numeric => DecimalStatistic::<Numeric>::new(self).accumulator(),
            Type::BigNumeric => DecimalStatistic::<BigNumeric>::new(self).accumulator(),
            other => Err(Error::internal(format!("a statistic of {other}"))),
        }
    }

    /// What a sum of squared deviations is divided by. `None` if there are too few rows.
    fn degrees_of_freedom(self, count: i64) -> Option<f64> {
        let degrees = match self {
            Self::Covariance(Of::Population) | Self::StandardDeviation(Of::Population) => count,
            _ => count - 1,
        };
        (degrees > 0).then_some(degrees as f64)
    }
}

/// From the sums of products of deviations, in any units.
fn correlation(xx: f64, yy: f64, xy: f64) -> f64 {
    let product = xx * yy;
    // One root rounds less than two, and gives exactly 1 for equal arguments.
    let norm = if product.is_normal() { product.sqrt() } else { xx.sqrt() * yy.sqrt() };
    (xy / norm).clamp(-1.0, 1.0)
}
