//! The group of each row of a batch, and totals by group where the groups are few.

use std::cell::OnceCell;

use collet_packed::{Numbers, vectorized, with_units};

/// Neighbouring rows add to different totals, so that no addition waits for the one before.
const LANES: usize = 4;
/// With fewer rows for each group, adding the totals up would cost more than they save.
const MIN_ROWS_PER_GROUP: usize = 16;

/// So many groups' totals are kept in vector registers, in one pass over the rows.
const GROUPS_PER_PASS: usize = 4;
const MAX_PASSES: usize = 2;

pub struct Grouping<'a> {
    pub groups: &'a [usize],
    pub group_count: usize,
    sizes: OnceCell<Vec<i64>>,
}

impl<'a> Grouping<'a> {
    pub fn new(groups: &'a [usize], group_count: usize) -> Self {
        Self { groups, group_count, sizes: OnceCell::new() }
    }

    fn has_few_groups(&self) -> bool {
        self.group_count * MIN_ROWS_PER_GROUP <= self.groups.len()
    }

    /// How many rows each group has, if they are few. All calls of an aggregation share this.
    pub fn sizes(&self) -> Option<&[i64]> {
        let count = || match self.group_count {
            1 => vec![self.groups.len() as i64],
            _ => self.totals(self.groups, |_| 1),
        };
        self.has_few_groups().then(|| &self.sizes.get_or_init(count)[..])
    }

    /// Each group's sum of every slot, if the groups are few and no sum can overflow.
    pub fn sums(&self, numbers: &Numbers) -> Option<Vec<i64>> {
        if !self.has_few_groups() {
            return None;
        }
        let largest = match numbers.units {
            collet_packed::Units::I64(_) => {
                let (least, most) = numbers.bounds()?;
                least.unsigned_abs().max(most.unsigned_abs())
            }
            _ => 1 << 31,
        };
        i64::try_from(largest.checked_mul(self.groups.len() as u64)?).ok()?;
        Some(with_units!(&numbers.units, values => match self.group_count {
            1 => vec![sum(values)],
            _ => self.totals(values, Into::into),
        }))
    }

    #[inline(always)]
    fn totals<T: Copy>(&self, values: &[T], amount: impl Fn(T) -> i64) -> Vec<i64> {
        if self.group_count <= GROUPS_PER_PASS * MAX_PASSES {
            let passes = (0..self.group_count).step_by(GROUPS_PER_PASS);
            let totals =
                passes.flat_map(|first| masked_totals(self.groups, values, first, &amount));
            return totals.take(self.group_count).collect();
        }
        let mut lanes = vec![[0i64; LANES]; self.group_count];
        let ((groups, last_groups), (values, last_values)) =
            (self.groups.as_chunks::<LANES>(), values.as_chunks::<LANES>());
        for (groups, values) in groups.iter().zip(values) {
            for lane in 0..LANES {
                lanes[groups[lane]][lane] += amount(values[lane]);
            }
        }
        last_groups.iter().zip(last_values).for_each(|(group, it)| lanes[*group][0] += amount(*it));
        lanes.iter().map(|lanes| lanes.iter().sum()).collect()
    }
}

fn sum<T: Copy + Into<i64>>(values: &[T]) -> i64 {
    vectorized(
        #[inline(always)]
        || {
            let mut sum = 0;
            for value in values {
                sum += (*value).into();
            }
            sum
        },
    )
}

#[inline(always)]
fn masked_totals<T: Copy>(
    groups: &[usize],
    values: &[T],
    first: usize,
    amount: impl Fn(T) -> i64,
) -> [i64; GROUPS_PER_PASS] {
    vectorized(
        #[inline(always)]
        move || {
            let mut totals = [0; GROUPS_PER_PASS];
            for (group, value) in groups.iter().zip(values) {
                for (at, total) in totals.iter_mut().enumerate() {
                    *total += amount(*value) & -i64::from(*group == first + at);
                }
            }
            totals
        },
    )
}
