//! A bounded sample of ordered items from which quantiles are read: the KLL sketch.
//!
//! An item on level `n` stands for `2^n` inputs. Nothing is lost until the items exceed a budget.
//! Then each level that is over its share is sorted, and every other item moves up, from a random
//! start. Low levels, whose errors are small, get small shares.
//!
//! Invariant: the least and the greatest item stay, and the weights add up to the inputs'.

/// The smallest share of a level.
const MIN_SHARE: usize = 8;

#[derive(Clone)]
pub struct Levels<T> {
    levels: Vec<Vec<T>>,
    len: usize,
}

impl<T> Default for Levels<T> {
    fn default() -> Self {
        Self { levels: Vec::new(), len: 0 }
    }
}

/// How many items a sketch holds before it thins them out. Its ranks are off by about one part
/// in `width`.
pub fn budget(width: usize) -> usize {
    4 * width + 64 * MIN_SHARE
}

impl<T: Ord + Copy> Levels<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn levels(&self) -> &[Vec<T>] {
        &self.levels
    }

    /// Each item with its level.
    pub fn items(&self) -> impl Iterator<Item = (T, usize)> {
        let levels = self.levels.iter().enumerate();
        levels.flat_map(|(level, items)| items.iter().map(move |&item| (item, level)))
    }

    /// How many inputs the items stand for.
    pub fn weight(&self) -> u128 {
        self.levels.iter().enumerate().map(|(level, items)| (items.len() as u128) << level).sum()
    }

    #[inline]
    pub fn push(&mut self, item: T, level: usize) {
        if self.levels.len() <= level {
            self.levels.resize_with(level + 1, Vec::new);
        }
        self.levels[level].push(item);
        self.len += 1;
    }

    /// Brings the items back within the budget.
    #[inline]
    pub fn bound(&mut self, width: usize) {
        if self.len > budget(width) {
            self.thin(width);
        }
    }

    fn thin(&mut self, width: usize) {
        let weight = self.weight();
        // From this level up there are fewer than `2 * width` items.
        let top = (weight / width as u128).max(1).ilog2() as usize;
        for level in 0..top {
            let share = width as f64 * (2.0f64 / 3.0).powi((top - level) as i32);
            let Some(items) = self.levels.get_mut(level) else { break };
            if items.len() <= (share as usize).max(MIN_SHARE) {
                continue;
            }
            items.sort_unstable();
            let paired = (items.len() - 2) / 2 * 2;
            let skipped = coin(weight as u64 ^ (level as u64) << 56);
            let raised: Vec<T> = items.drain(1..=paired).skip(skipped).step_by(2).collect();
            items.shrink_to(2 * share as usize);
            self.len -= paired;
            raised.into_iter().for_each(|item| self.push(item, level + 1));
        }
    }

    /// The items that cut the inputs into equal parts, from the least to the greatest.
    pub fn quantiles(&self, parts: usize) -> Vec<T> {
        let (weight, parts) = (self.weight(), parts as u128);
        self.at_ranks((0..=parts).map(|part| (part * weight).div_ceil(parts)))
    }

    /// The items at ascending ranks, which count from 1. Empty if there are no items.
    pub fn at_ranks(&self, ranks: impl Iterator<Item = u128>) -> Vec<T> {
        let mut items: Vec<_> = self.items().collect();
        items.sort_unstable();
        let (mut at, mut below) = (0, 0);
        let find = |rank| {
            while at + 1 < items.len() && below + (1 << items[at].1) < rank {
                below += 1u128 << items[at].1;
                at += 1;
            }
            items.get(at).map(|&(item, _)| item)
        };
        ranks.filter_map(find).collect()
    }
}

/// 0 or 1, by SplitMix64's mixing, so that the same inputs give the same sketch.
fn coin(seed: u64) -> usize {
    let mixed = (seed ^ seed >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    ((mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB) >> 63) as usize
}
