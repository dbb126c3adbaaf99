//! Numbers keys without hashing where their columns have few possible values.
//!
//! A row's dictionary codes and small integers combine into one code, which indexes an array of
//! numbers. Only the first row with each code goes to the hash table. The array is kept for as
//! long as batches have the same dictionaries and ranges.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use collet_packed::{Coded, Numbers, vectorized};

const MAX_CODES: u64 = 1 << 18;
/// Clearing a larger array would cost more than hashing the batch.
const MAX_CODES_PER_ROW: u64 = 32;
const MIN_ROWS: usize = 64;
/// How many batches are hashed after one in which codes hardly repeated.
const REST_BATCHES: u32 = 8;

const UNKNOWN: u32 = u32::MAX;
const PENDING: u32 = u32::MAX - 1;

#[derive(Clone)]
enum Domain {
    Dictionary(ArrayRef),
    /// A dictionary with the same codes as an earlier column, as a join gives them.
    Follower {
        leader: usize,
        values: ArrayRef,
    },
    Range {
        ty: DataType,
        least: i64,
        most: i64,
    },
    Flag,
}

impl Domain {
    fn of(key: &ArrayRef, earlier: &[ArrayRef], before: Option<&Domain>) -> Option<Self> {
        if let Some(Coded { codes, values }) = Coded::of(key) {
            let codes = codes.to_data();
            let leads = |other: &ArrayRef| {
                Coded::of(other).is_some_and(|it| it.codes.to_data().ptr_eq(&codes))
            };
            return Some(match earlier.iter().position(leads) {
                Some(leader) => Domain::Follower { leader, values },
                None => Domain::Dictionary(values),
            });
        }
        if *key.data_type() == DataType::Boolean {
            return Some(Domain::Flag);
        }
        let bounds = |rows: usize| {
            let bounds = Numbers::of(&key.slice(0, rows))?.bounds();
            bounds.filter(|(least, most)| least.abs_diff(*most) < MAX_CODES)
        };
        // The first rows rule out most columns.
        let (least, most) = bounds(MIN_ROWS).and_then(|_| bounds(key.len()))?;
        if let Some(before @ Domain::Range { ty, least: low, most: high }) = before
            && (ty == key.data_type() && *low <= least && most <= *high)
        {
            return Some(before.clone());
        }
        let margin = (most - least) / 16;
        let (least, most) = (least.saturating_sub(margin), most.saturating_add(margin));
        Some(Domain::Range { ty: key.data_type().clone(), least, most })
    }

    /// With a last code for NULL.
    fn size(&self) -> u64 {
        match self {
            Domain::Dictionary(values) => values.len() as u64 + 1,
            Domain::Follower { .. } => 1,
            Domain::Range { least, most, .. } => most.abs_diff(*least) + 2,
            Domain::Flag => 3,
        }
    }

    fn codes(&self, key: &ArrayRef) -> Option<Vec<u32>> {
        let mut codes = match self {
            Domain::Dictionary(_) => Coded::of(key)?.rows().into_parts().1.into(),
            Domain::Follower { .. } => return None,
            Domain::Range { least, .. } => Numbers::of(key)?.distances(*least),
            Domain::Flag => key.as_boolean().values().iter().map(u32::from).collect(),
        };
        if let Some(nulls) = key.nulls() {
            let null = self.size() as u32 - 1;
            (!nulls.inner()).set_indices().for_each(|row| codes[row] = null);
        }
        Some(codes)
    }
}

impl PartialEq for Domain {
    fn eq(&self, other: &Self) -> bool {
        use Domain::{Dictionary, Flag, Follower, Range};
        match (self, other) {
            (Dictionary(a), Dictionary(b)) => Arc::ptr_eq(a, b),
            (Follower { leader, values: a }, Follower { leader: other, values: b }) => {
                leader == other && Arc::ptr_eq(a, b)
            }
            (Range { ty, least, most }, Range { ty: a, least: b, most: c }) => {
                (ty, least, most) == (a, b, c)
            }
            (Flag, Flag) => true,
            _ => false,
        }
    }
}

#[derive(Default)]
pub(crate) struct Direct {
    domains: Vec<Domain>,
    /// The number of each code's key.
    numbers: Vec<u32>,
    is_reused: bool,
    resting: u32,
}

impl Direct {
    pub(crate) fn bytes(&self) -> usize {
        4 * self.numbers.capacity()
    }

    /// Whether the last batch had the domains of the one before.
    pub(crate) fn is_settled(&self) -> bool {
        self.is_reused
    }

    /// A code for each row, unless the batch is better hashed.
    pub(crate) fn codes(&mut self, keys: &[ArrayRef]) -> Option<Vec<u32>> {
        let rows = keys[0].len();
        self.is_reused = false;
        if rows < MIN_ROWS {
            return None;
        }
        let domain = |(at, key)| Domain::of(key, &keys[..at], self.domains.get(at));
        let domains: Vec<_> = keys.iter().enumerate().map(domain).collect::<Option<_>>()?;
        self.is_reused = domains == self.domains;
        if !self.is_reused {
            let size =
                domains.iter().fold(1, |size: u64, domain| size.saturating_mul(domain.size()));
            let is_resting = self.resting > 0;
            self.resting = self.resting.saturating_sub(1);
            if is_resting || size > MAX_CODES.min(MAX_CODES_PER_ROW * rows as u64) {
                return None;
            }
            self.numbers.clear();
            self.numbers.resize(size as usize, UNKNOWN);
            self.domains = domains;
        }
        let mut parts = self
            .domains
            .iter()
            .zip(keys)
            .filter_map(|(domain, key)| Some((domain.size() as u32, domain.codes(key)?)));
        let (_, mut codes) = parts.next()?;
        for (size, part) in parts {
            let codes = &mut codes[..];
            vectorized(
                #[inline(always)]
                move || {
                    for (code, part) in codes.iter_mut().zip(&part) {
                        *code = *code * size + part;
                    }
                },
            );
        }
        Some(codes)
    }

    /// `None` if some code is new.
    pub(crate) fn numbers(&self, codes: &[u32]) -> Option<Vec<usize>> {
        let known = &self.numbers[..];
        if codes[..MIN_ROWS].iter().any(|code| known[*code as usize] == UNKNOWN) {
            return None;
        }
        let (numbers, mut any) = (self.look_up(codes), 0);
        vectorized(
            #[inline(always)]
            || numbers.iter().for_each(|number| any |= number),
        );
        (any <= i32::MAX as usize).then_some(numbers)
    }

    fn look_up(&self, codes: &[u32]) -> Vec<usize> {
        let known = &self.numbers[..];
        codes.iter().map(|code| known[*code as usize] as usize).collect()
    }

    /// The first row with each new code.
    pub(crate) fn unknown_rows(&mut self, codes: &[u32]) -> Vec<u32> {
        let (mut firsts, mut count, known) = (vec![0; codes.len() + 1], 0, &mut self.numbers[..]);
        for (row, code) in (0..).zip(codes) {
            let number = &mut known[*code as usize];
            firsts[count] = row;
            count += usize::from(*number == UNKNOWN);
            *number = PENDING.min(*number);
        }
        firsts.truncate(count);
        if 4 * count > 3 * codes.len() {
            self.resting = REST_BATCHES;
        }
        firsts
    }

    /// Notes the numbers of the unknown rows, and gives those of all rows.
    pub(crate) fn learn(&mut self, codes: &[u32], firsts: &[u32], numbers: &[usize]) -> Vec<usize> {
        for (row, number) in firsts.iter().zip(numbers) {
            self.numbers[codes[*row as usize] as usize] = *number as u32;
        }
        self.look_up(codes)
    }
}
