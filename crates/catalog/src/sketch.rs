//! HyperLogLog sketches, which estimate a column's distinct values for the optimizer.

use std::f64::consts::LN_2;
use std::fmt;
use std::sync::OnceLock;

/// 2,048 registers give a standard error of 2.3%.
const INDEX_BITS: u32 = 11;
const REGISTERS: usize = 1 << INDEX_BITS;

#[derive(Clone)]
pub struct Sketch {
    registers: [u8; REGISTERS],
    estimate: OnceLock<u64>,
}

impl Sketch {
    /// The hashes must be well mixed, and the same in every process.
    pub fn of_hashes(hashes: impl Iterator<Item = u64>) -> Self {
        let mut registers = [0; REGISTERS];
        hashes.for_each(|hash| {
            let register = &mut registers[hash as usize % REGISTERS];
            let rank = (hash | (REGISTERS as u64 - 1)).leading_zeros() as u8 + 1;
            *register = rank.max(*register);
        });
        Self { registers, estimate: OnceLock::new() }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self { registers: bytes.try_into().ok()?, estimate: OnceLock::new() })
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.registers
    }

    /// The sketch of both sets of values, or `None` if `other` adds nothing.
    pub(crate) fn union(&self, other: &Sketch) -> Option<Sketch> {
        let registers = std::array::from_fn(|at| self.registers[at].max(other.registers[at]));
        (registers != self.registers).then(|| Self { registers, estimate: OnceLock::new() })
    }

    /// Ertl's estimator (2017), which needs no table of corrections for small counts.
    pub fn estimate(&self) -> u64 {
        *self.estimate.get_or_init(|| {
            let size = REGISTERS as f64;
            let used = || self.registers.iter().filter(|rank| **rank > 0);
            let sum: f64 = used().map(|rank| 0.5f64.powi(i32::from(*rank))).sum();
            let empty_share = 1.0 - used().count() as f64 / size;
            (size * size / (2.0 * LN_2) / (sum + size * sigma(empty_share))).round() as u64
        })
    }
}

/// x + x² + 2x⁴ + 4x⁸ + ...
fn sigma(x: f64) -> f64 {
    let (mut sum, mut power, mut weight) = (x, x, 1.0);
    for _ in 0..64 {
        power *= power;
        sum += power * weight;
        weight *= 2.0;
    }
    sum
}

impl fmt::Debug for Sketch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sketch({})", self.estimate())
    }
}
