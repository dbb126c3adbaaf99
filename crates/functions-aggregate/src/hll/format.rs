//! A sketch as bytes: the protocol buffer that BigQuery and the ZetaSketch library exchange.

use collet_protobuf::{Message, Writer, read_varint};
use collet_types::Type;

use super::sketch::{MAX_SPARSE_PRECISION, Registers, Shape, Sketch};

// Fields of the outer message. The kind of aggregator is also the field that holds its state.
const KIND: u64 = 1;
const VALUE_COUNT: u64 = 2;
const VERSION: u64 = 3;
const VALUE_TYPE: u64 = 4;
const HYPERLOGLOG: u64 = 112;

// Fields of the state.
const SPARSE_COUNT: u64 = 2;
const PRECISION: u64 = 3;
const SPARSE_PRECISION: u64 = 4;
const DENSE_DATA: u64 = 5;
const SPARSE_DATA: u64 = 6;

const ENCODING_VERSION: u64 = 2;

/// The code that keeps sketches of different types from being merged.
pub fn value_type(ty: &Type) -> u64 {
    match ty {
        Type::Int64 => 8,
        // BigQuery does not publish its codes for these; from 1000 on they are free to use.
        Type::Numeric => 1000,
        Type::BigNumeric => 1001,
        _ => 11,
    }
}

fn differences(entries: &[u32]) -> impl Iterator<Item = u32> {
    entries.iter().scan(0, |previous, &entry| Some(entry - std::mem::replace(previous, entry)))
}

/// The encoded size of sorted entries.
pub fn sparse_bytes(entries: &[u32]) -> usize {
    differences(entries).map(|step| step.max(1).ilog2() as usize / 7 + 1).sum()
}

pub fn encode(sketch: &Sketch) -> Vec<u8> {
    let Sketch { shape, value_count, registers } = sketch.settled();
    let mut state = Writer::default();
    if let Registers::Sparse { entries, .. } = &registers {
        state.number(SPARSE_COUNT, entries.len() as u64);
    }
    state.number(PRECISION, shape.precision.into());
    state.number(SPARSE_PRECISION, shape.sparse_precision.into());
    match &registers {
        Registers::Dense(registers) => state.bytes(DENSE_DATA, registers),
        Registers::Sparse { entries, .. } => {
            let mut data = Writer::default();
            differences(entries).for_each(|step| data.varint(step.into()));
            state.bytes(SPARSE_DATA, &data.0);
        }
    }
    let mut message = Writer::default();
    message.number(KIND, HYPERLOGLOG);
    message.number(VALUE_COUNT, value_count);
    message.number(VERSION, ENCODING_VERSION);
    message.number(VALUE_TYPE, shape.value_type);
    message.bytes(HYPERLOGLOG, &state.0);
    message.0
}

/// `None` if the bytes are no sketch.
pub fn decode(bytes: &[u8]) -> Option<Sketch> {
    let message = Message::parse(bytes)?;
    let state = Message::parse(message.bytes(HYPERLOGLOG)?)?;
    let precision = u32::try_from(state.number(PRECISION)).ok()?;
    let sparse_precision = u32::try_from(state.number(SPARSE_PRECISION)).ok()?;
    let is_valid = message.number(KIND) == HYPERLOGLOG
        && message.number(VERSION) == ENCODING_VERSION
        && (10..=24).contains(&precision)
        && (sparse_precision == 0
            || (precision..=MAX_SPARSE_PRECISION).contains(&sparse_precision));
    let shape = Shape { value_type: message.number(VALUE_TYPE), precision, sparse_precision };
    let mut sketch = is_valid.then(|| Sketch::new(shape))?;
    sketch.value_count = message.number(VALUE_COUNT);
    if let Some(registers) = state.bytes(DENSE_DATA) {
        let fits = registers.len() == 1 << precision
            && registers.iter().all(|&rank| u32::from(rank) <= 65 - precision);
        sketch.registers = fits.then(|| Registers::Dense(registers.to_vec()))?;
    }
    let (mut data, mut entry) = (state.bytes(SPARSE_DATA).unwrap_or_default(), 0u32);
    while !data.is_empty() {
        entry = entry.checked_add(read_varint(&mut data)?.try_into().ok()?)?;
        sketch.insert((sparse_precision > 0).then(|| shape.hash_of(entry))?);
    }
    Some(sketch)
}
