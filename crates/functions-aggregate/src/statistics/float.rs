//! Statistics of FLOAT64, by Chan's pairwise update of means and squared deviations.
//!
//! The square of a very large or very small value does not fit a float, though the standard
//! deviation may. So such values are held in another unit, a power of `STEP`.

use arrow::array::ArrayRef;
use collet_functions::aggregate::Grouping;
use collet_packed::bits_where;
use collet_types::{Native, Result};

use super::{Statistic, correlation};
use crate::fold::{Fold, results};
use crate::record::record;

/// 2^600.
const STEP: f64 = f64::from_bits((1023 + 600) << 52);
/// 2^400.
const LARGE: f64 = f64::from_bits((1023 + 400) << 52);

/// Smaller batches are added row by row, which is a little more precise.
const MIN_SUMMED_ROWS: usize = 1024;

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

    /// Sums each group's distances from its first value, which takes no division for each row.
    fn add_packed(&self, states: &mut [Moments], args: &[ArrayRef], rows: &Grouping<'_>) -> bool {
        let ([values], Some(sizes)) = (args, rows.sizes()) else { return false };
        let is_ordinary = |x: f64| (x == 0.0) | (x.abs() >= LARGE.recip()) & (x.abs() <= LARGE);
        let xs = f64::slots(values);
        if xs.len() < MIN_SUMMED_ROWS
            || values.null_count() > 0
            || bits_where(xs, is_ordinary).count_set_bits() < xs.len()
        {
            return false;
        }
        let mut sums = vec![(0.0, 0.0, 0.0); sizes.len()];
        rows.groups.iter().zip(xs).rev().for_each(|(group, x)| sums[*group].0 = *x);
        for (group, x) in rows.groups.iter().zip(xs) {
            let (first, sum, squares) = &mut sums[*group];
            *sum += x - *first;
            *squares += (x - *first) * (x - *first);
        }
        for ((state, &count), (first, sum, squares)) in states.iter_mut().zip(sizes).zip(sums) {
            let shift = sum / count as f64;
            let spread =
                Axis { unit: 0, mean: first + shift, squares: (squares - sum * shift).max(0.0) };
            let x = if squares == 0.0 { Axis::of(first) } else { spread };
            self.merge(state, &Moments { count, x, y: x, products: x.squares });
        }
        true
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
