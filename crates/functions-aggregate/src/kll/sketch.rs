//! A KLL sketch of INT64 or FLOAT64 values, and its form as bytes.

use collet_protobuf::{Message, Writer, read_varint};
use collet_types::Value;

use crate::levels::Levels;
use crate::sketched::Mergeable;

pub const MAX_PRECISION: i64 = 100_000;

/// At this width a rank is off by more than one part in the precision less than once in 100,000.
const WIDTH_PER_PRECISION: usize = 6;
const MAX_LEVELS: usize = 64;

// The fields. BigQuery's sketches lack the first, so one of them is refused and not misread.
const FORMAT: u64 = 1000;
const HOLDS_FLOATS: u64 = 1001;
const PRECISION: u64 = 1002;
const IS_EXACT: u64 = 1003;
/// Repeated, from the lowest: the differences between its sorted items, folded around zero.
const LEVEL: u64 = 1004;

const VERSION: u64 = 1;

/// An INT64, or the sort key of a FLOAT64.
pub type Item = i64;

#[derive(Clone)]
pub struct Sketch {
    pub holds_floats: bool,
    precision: usize,
    pub items: Levels<Item>,
    /// Whether nothing has been thinned out.
    is_exact: bool,
}

impl Sketch {
    pub fn new(holds_floats: bool, precision: usize) -> Self {
        Self { holds_floats, precision, items: Levels::default(), is_exact: true }
    }

    pub fn value(&self, item: Item) -> Value {
        match (self.holds_floats, item) {
            (false, _) => Value::Int64(item),
            (true, i64::MIN) => Value::Float64(f64::NAN),
            (true, _) => Value::Float64(f64::from_bits(item.unsigned_abs()).copysign(item as f64)),
        }
    }

    #[inline]
    pub fn add(&mut self, item: Item, mut weight: i64) {
        while weight != 0 {
            self.items.push(item, weight.trailing_zeros() as usize);
            weight &= weight - 1;
        }
        self.bound();
    }

    #[inline]
    fn bound(&mut self) {
        let before = self.items.len();
        self.items.bound(self.precision * WIDTH_PER_PRECISION);
        self.is_exact &= self.items.len() == before;
    }

    pub fn heap_bytes(&self) -> usize {
        2 * self.items.len() * size_of::<Item>() + size_of_val(self.items.levels())
    }
}

impl Mergeable for Sketch {
    fn absorb(&mut self, other: &Sketch) -> bool {
        // An exact sketch has lost nothing to its precision, so it lowers no other's.
        self.precision = match (self.is_exact, other.is_exact) {
            (true, true) => self.precision.max(other.precision),
            (true, false) => other.precision,
            (false, true) => self.precision,
            (false, false) => self.precision.min(other.precision),
        };
        self.is_exact &= other.is_exact;
        other.items.items().for_each(|(item, level)| self.items.push(item, level));
        self.bound();
        self.holds_floats == other.holds_floats
    }

    fn encode(&self) -> Vec<u8> {
        let mut message = Writer::default();
        message.number(FORMAT, VERSION);
        message.number(HOLDS_FLOATS, self.holds_floats.into());
        message.number(PRECISION, self.precision as u64);
        message.number(IS_EXACT, self.is_exact.into());
        for level in self.items.levels() {
            let (mut sorted, mut previous) = (level.clone(), 0);
            sorted.sort_unstable();
            let mut data = Writer::default();
            for item in sorted {
                let step = item.wrapping_sub(std::mem::replace(&mut previous, item));
                data.varint((step << 1 ^ step >> 63) as u64);
            }
            message.bytes(LEVEL, &data.0);
        }
        message.0
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let message = Message::parse(bytes).filter(|message| message.number(FORMAT) == VERSION)?;
        let precision = message.number(PRECISION);
        let mut sketch = Self::new(message.number(HOLDS_FLOATS) != 0, precision as usize);
        sketch.is_exact = message.number(IS_EXACT) != 0;
        for (level, mut data) in message.repeated(LEVEL).enumerate() {
            let mut item: Item = 0;
            while !data.is_empty() {
                let step = read_varint(&mut data).filter(|_| level < MAX_LEVELS)?;
                item = item.wrapping_add((step >> 1) as i64 ^ -((step & 1) as i64));
                sketch.items.push(item, level);
            }
        }
        let is_valid = (1..=MAX_PRECISION as u64).contains(&precision) && sketch.items.len() > 0;
        is_valid.then_some(sketch)
    }
}
