//! A HyperLogLog++ sketch (Heule, Nunkesser and Hall, 2013).
//!
//! A hash's first `precision` bits choose a register, which keeps the greatest rank: the position
//! of the first 1 in the other bits. While few hashes have been seen, the sketch lists their
//! longer prefixes instead, which counts them almost exactly.

const RANK_BITS: u32 = 6;
pub const MAX_SPARSE_PRECISION: u32 = 25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub value_type: u64,
    pub precision: u32,
    /// 0 for a sketch that is never sparse.
    pub sparse_precision: u32,
}

impl Shape {
    pub fn new(value_type: u64, precision: u32) -> Self {
        Self { value_type, precision, sparse_precision: MAX_SPARSE_PRECISION.min(precision + 5) }
    }

    /// Marks an entry that holds a register and a rank, because its prefix would not tell the rank.
    fn rank_flag(&self) -> u32 {
        1 << self.sparse_precision.max(self.precision + RANK_BITS)
    }

    fn entry(&self, hash: u64) -> u32 {
        let prefix = (hash >> (64 - self.sparse_precision)) as u32;
        let extra_bits = self.sparse_precision - self.precision;
        if prefix.trailing_zeros() < extra_bits {
            return prefix;
        }
        self.rank_flag() | (prefix >> extra_bits) << RANK_BITS | rank(hash, self.sparse_precision)
    }

    /// A hash that has this entry.
    pub fn hash_of(&self, entry: u32) -> u64 {
        if entry & self.rank_flag() == 0 {
            return u64::from(entry) << (64 - self.sparse_precision);
        }
        let register = (entry ^ self.rank_flag()) >> RANK_BITS;
        let zeros = self.sparse_precision - self.precision;
        hash_with(register.into(), self.precision, zeros + entry % (1 << RANK_BITS))
    }
}

#[inline]
fn rank(hash: u64, precision: u32) -> u32 {
    (hash << precision | 1 << (precision - 1)).leading_zeros() + 1
}

fn hash_with(register: u64, precision: u32, rank: u32) -> u64 {
    register << (64 - precision) | (1u64 << 63).checked_shr(precision + rank - 1).unwrap_or(0)
}

#[derive(Clone, Debug)]
pub enum Registers {
    /// The first `settled` entries are sorted, and have different prefixes.
    Sparse {
        entries: Vec<u32>,
        settled: usize,
    },
    Dense(Vec<u8>),
}

#[derive(Clone, Debug)]
pub struct Sketch {
    pub shape: Shape,
    /// How many values were added, repeats included.
    pub value_count: u64,
    pub registers: Registers,
}

impl Sketch {
    pub fn new(shape: Shape) -> Self {
        let registers = match shape.sparse_precision {
            0 => Registers::Dense(vec![0; 1 << shape.precision]),
            _ => Registers::Sparse { entries: Vec::new(), settled: 0 },
        };
        Self { shape, value_count: 0, registers }
    }

    #[inline]
    pub fn add(&mut self, hash: u64) {
        self.value_count += 1;
        self.insert(hash);
    }

    #[inline]
    pub fn insert(&mut self, hash: u64) {
        match &mut self.registers {
            Registers::Dense(registers) => {
                let register = &mut registers[(hash >> (64 - self.shape.precision)) as usize];
                *register = (*register).max(rank(hash, self.shape.precision) as u8);
            }
            Registers::Sparse { entries, settled } => {
                entries.push(self.shape.entry(hash));
                if entries.len() >= 2 * *settled + 16 {
                    self.settle();
                }
            }
        }
    }

    /// Drops repeated entries, and turns dense once the list would be the larger form.
    #[inline(never)]
    fn settle(&mut self) {
        let Registers::Sparse { entries, settled } = &mut self.registers else { return };
        entries.sort();
        let flag = self.shape.rank_flag();
        entries.dedup_by(|next, kept| {
            let same = next == kept || (*kept >= flag && *next >> RANK_BITS == *kept >> RANK_BITS);
            *kept = if same { *next } else { *kept };
            same
        });
        *settled = entries.len();
        if super::format::sparse_bytes(entries) > (3 << self.shape.precision) / 4 {
            self.reshape(self.shape, true);
        }
    }

    /// A copy that depends only on which values were added.
    pub fn settled(&self) -> Sketch {
        let mut copy = self.clone();
        copy.settle();
        copy
    }

    fn reshape(&mut self, shape: Shape, dense: bool) {
        let mut reshaped = Sketch { value_count: self.value_count, ..Sketch::new(shape) };
        if dense {
            reshaped.registers = Registers::Dense(vec![0; 1 << shape.precision]);
        }
        self.for_each_hash(|hash| reshaped.insert(hash));
        *self = reshaped;
    }

    /// Hashes that would build this sketch, or one of lower precision.
    fn for_each_hash(&self, mut visit: impl FnMut(u64)) {
        match &self.registers {
            Registers::Sparse { entries, .. } => {
                entries.iter().for_each(|&entry| visit(self.shape.hash_of(entry)));
            }
            Registers::Dense(registers) => {
                for (register, &rank) in (0..).zip(registers).filter(|(_, rank)| **rank > 0) {
                    visit(hash_with(register, self.shape.precision, rank.into()));
                }
            }
        }
    }

    fn is_dense(&self) -> bool {
        matches!(self.registers, Registers::Dense(_))
    }

    /// Takes the lower of the two precisions.
    pub fn merge(&mut self, other: &Sketch) {
        let shape = Shape {
            precision: self.shape.precision.min(other.shape.precision),
            sparse_precision: self.shape.sparse_precision.min(other.shape.sparse_precision),
            ..self.shape
        };
        let dense = self.is_dense() || other.is_dense();
        if shape != self.shape || dense != self.is_dense() {
            self.reshape(shape, dense);
        }
        match (&mut self.registers, &other.registers) {
            (Registers::Dense(ours), Registers::Dense(theirs)) if ours.len() == theirs.len() => {
                ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours = *theirs.max(ours));
            }
            _ => other.for_each_hash(|hash| self.insert(hash)),
        }
        self.value_count = self.value_count.saturating_add(other.value_count);
    }

    pub fn estimate(&self) -> i64 {
        let estimate = match self.settled().registers {
            Registers::Dense(registers) => dense_estimate(&registers, self.shape.precision),
            Registers::Sparse { entries, .. } => {
                let slots = f64::from(1 << self.shape.sparse_precision);
                -slots * (-(entries.len() as f64) / slots).ln_1p()
            }
        };
        estimate.round() as i64
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.registers {
            Registers::Sparse { entries, .. } => entries.capacity() * size_of::<u32>(),
            Registers::Dense(registers) => registers.capacity(),
        }
    }
}

/// Ertl's estimator (2017), which needs no table of biases. Its correction for registers at the
/// highest rank is left out: it matters only near 2^64 values.
fn dense_estimate(registers: &[u8], precision: u32) -> f64 {
    let mut histogram = [0u32; 256];
    registers.iter().for_each(|&rank| histogram[usize::from(rank)] += 1);
    let count = f64::from(1 << precision);
    let filled = histogram[1..].iter().rfold(0.0, |sum, &n| (sum + f64::from(n)) / 2.0);
    let empty_share = f64::from(histogram[0]) / count;
    let (mut sigma, mut power) = (empty_share, empty_share);
    for doubling in 0..64 {
        power *= power;
        sigma += power * 2f64.powi(doubling);
    }
    count * count / (2.0 * std::f64::consts::LN_2) / (filled + count * sigma)
}
