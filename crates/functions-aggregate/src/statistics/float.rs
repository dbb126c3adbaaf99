//! Statistics of FLOAT64, by Chan's pairwise update of means and squared deviations.
//!
//! The square of a very large or very small value does not fit a float, though the standard
//! deviation may. So such values are held in another unit, a power of `STEP`.

use arrow::array::ArrayRef;
use collet_types::{Native, Result};

use super::{Statistic, correlation};
use crate::fold::{Fold, results};
use crate::record::record;

/// 2^600.
const STEP: f64 = f64::from_bits((1023 + 600) << 52);
/// 2^400.
const LARGE: f64 = f64::from_bits((1023 + 400) << 52);

/// `value` times `STEP` to the power of `steps`.
fn scale(value: f64, steps: i32) -> f64 {
    let factor = if steps < 0 { STEP.recip() } else { STEP };
    (0..steps.abs()).fold(value, |value, _| value * factor)
}

/// One argument, in units of `STEP` to the power of `unit`.
#[derive(Clone, Copy, Default)]
struct Axis {
    unit: i32,
    mean: f64,
    squares: f64,
}

record!(Axis { unit, mean, squares });

impl Axis {
    fn of(value: f64) -> Self {
        let unit = i32::from(value.abs() > LARGE) - i32::from(value.abs() < LARGE.recip());
        let squares = if value.is_finite() { 0.0 } else { f64::NAN };
        Self { unit, mean: scale(value, -unit), squares }
    }

    /// `share` is the later rows' part of all. Gives the distance between the two means.
    fn merge(&mut self, later: &Self, share: f64, weight: f64) -> f64 {
        let unit = self.unit.max(later.unit);
        let convert = |axis: &Self| {
            (scale(axis.mean, axis.unit - unit), scale(axis.squares, 2 * (axis.unit - unit)))
        };
        let ((mean, squares), (later_mean, later_squares)) = (convert(self), convert(later));
        let distance = later_mean - mean;
        let squares = squares + later_squares + distance * distance * weight;
        *self = Self { unit, mean: mean + distance * share, squares };
        distance
    }
}

#[derive(Clone, Copy, Default)]
pub struct Moments {
    count: i64,
    x: Axis,
    y: Axis,
    /// The sum of products of deviations, in the product of the axes' units.
    products: f64,
}

record!(Moments { count, x, y, products });

impl Moments {
    fn product_unit(&self) -> i32 {
        self.x.unit + self.y.unit
    }
}

pub struct FloatStatistic(pub Statistic);

impl Fold for FloatStatistic {
    type State = Moments;

    fn adder(&self, args: &[ArrayRef]) -> impl Fn(&mut Moments, usize) {
        let (xs, ys) = (f64::slots(&args[0]), f64::slots(&args[args.len() - 1]));
        |moments, row| {
            let (x, y) = (Axis::of(xs[row]), Axis::of(ys[row]));
            self.merge(moments, &Moments { count: 1, x, y, products: x.squares + y.squares });
        }
    }

    fn merge(&self, moments: &mut Moments, later: &Moments) {
        let earlier = *moments;
        if earlier.count == 0 || later.count == 0 {
            *moments = if later.count == 0 { earlier } else { *later };
            return;
        }
        moments.count += later.count;
        let share = later.count as f64 / moments.count as f64;
        let weight = earlier.count as f64 * share;
        let dx = moments.x.merge(&later.x, share, weight);
        let dy = moments.y.merge(&later.y, share, weight);
        let unit = moments.product_unit();
        let products = |part: &Moments| scale(part.products, part.product_unit() - unit);
        moments.products = products(&earlier) + products(later) + dx * dy * weight;
    }

    fn finish(&self, states: &[Moments]) -> Result<ArrayRef> {
        results(states, |moments| {
            let Moments { count, x, y, products } = *moments;
            Ok(self.0.degrees_of_freedom(count).map(|degrees| match self.0 {
                Statistic::Covariance(_) => scale(products / degrees, moments.product_unit()),
                Statistic::StandardDeviation(_) => scale((x.squares / degrees).sqrt(), x.unit),
                Statistic::Correlation => correlation(x.squares, y.squares, products),
            }))
        })
    }
}
