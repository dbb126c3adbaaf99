//! Files are read back packed, whatever their values made the writer choose.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use collet_packed::unpack;
use collet_storage::{Storage, TableSnapshot};
use collet_types::{Date, Numeric, StructField, Timestamp, Type, Value, values_to_array};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::random::record;
use crate::support::*;

/// What decides a column's encodings.
struct Spread {
    distinct: u64,
    bits: u32,
    unit: i128,
    null_share: f64,
    repeat_share: f64,
    padding: usize,
}

impl Spread {
    fn new(rng: &mut StdRng) -> Self {
        Self {
            distinct: *[1, 2, 5, 256, 257, 2000, u64::MAX, u64::MAX].choose(rng).unwrap(),
            bits: *[1, 8, 9, 16, 17, 32, 33, 60, 61, 64, 64].choose(rng).unwrap(),
            unit: 10i128.pow(rng.random_range(0..=9)),
            null_share: *[0.0, 0.0, 0.001, 0.3, 0.98, 1.0].choose(rng).unwrap(),
            repeat_share: *[0.0, 0.0, 0.3, 0.95].choose(rng).unwrap(),
            padding: *[0, 12, 13, 200].choose(rng).unwrap(),
        }
    }

    fn nullable(&self, rng: &mut StdRng, ty: &Type) -> Value {
        let is_null = ty.element().is_none() && rng.random_bool(self.null_share);
        if is_null { Value::Null } else { self.value(rng, ty) }
    }

    fn value(&self, rng: &mut StdRng, ty: &Type) -> Value {
        let mixed = rng.random_range(0..self.distinct).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let number = mixed as i64 >> (64 - self.bits);
        let width = if number % 50 == 0 { 30 } else { self.padding };
        match ty {
            Type::Bool => Value::Bool(number < 0),
            Type::Int64 => Value::Int64(number),
            Type::Float64 => Value::Float64(number as f64 / 3.0),
            Type::Numeric => Value::Numeric(Numeric(i128::from(number) * self.unit)),
            Type::Date => Value::Date(Date(number as i16 as i32)),
            Type::Timestamp => Value::Timestamp(Timestamp(number >> 10)),
            Type::Json => Value::Json(format!("\"{number:width$}\"")),
            Type::Bytes => Value::Bytes(number.to_le_bytes()[..number as usize % 9].into()),
            Type::Array(element) => {
                let length = *[0, 0, 1, 2, 5].choose(rng).unwrap();
                Value::Array((0..length).map(|_| self.value(rng, element)).collect())
            }
            Type::Struct(fields) => {
                Value::Struct(fields.iter().map(|field| self.nullable(rng, &field.ty)).collect())
            }
            _ => Value::String(format!("{number:é<width$}")),
        }
    }

    fn column(&self, rng: &mut StdRng, ty: &Type, rows: usize) -> Vec<Value> {
        let mut last = self.nullable(rng, ty);
        let next = |_| {
            if !rng.random_bool(self.repeat_share) {
                last = self.nullable(rng, ty);
            }
            last.clone()
        };
        (0..rows).map(next).collect()
    }
}

/// The values as the cache holds them, after a trip through a file.
async fn packed(ty: &Type, values: &[Value]) -> ArrayRef {
    let storage = Storage::in_memory(CACHE_BYTES).unwrap();
    let schema = Arc::new(schema(std::slice::from_ref(ty)));
    let rows: Vec<_> = values.iter().map(|value| vec![value.clone()]).collect();
    let written = write(&storage, &schema, &rows).await;
    assert!(written.segments[0].segment.file.is_some());
    let table = TableSnapshot::from_segments(name("r"), schema, &written);
    let column = storage.segments().read_packed(&table, &table.blocks()[0], &[&[0]]).await;
    let column = column.unwrap().remove(0);
    column.to_data().validate_full().unwrap();
    assert!(unpack(&column).unwrap() == values_to_array(values, ty), "{ty}");
    column
}

#[tokio::test]
async fn any_spread_of_values_round_trips() {
    use Type::*;
    let inner = record(&[Type::array(Type::STRING), record(&[Numeric]), Bool]);
    let namesakes = Type::structure([Int64, Float64, Json].map(|ty| StructField::new("a", ty)));
    let nested = [Type::array(Int64), record(&[Type::array(inner), Date]), namesakes];
    let scalars = [Bool, Int64, Float64, Numeric, Date, Timestamp, Type::STRING, Bytes, Json];
    for seed in 0..8 {
        println!("seed {seed}");
        let mut rng = StdRng::seed_from_u64(seed);
        for ty in scalars.iter().chain(&nested) {
            let rows = rng.random_range(16_400..16_500);
            packed(ty, &Spread::new(&mut rng).column(&mut rng, ty, rows)).await;
        }
    }
}

#[tokio::test]
async fn numbers_are_as_narrow_as_their_bounds_allow() {
    let numeric = |units| Value::Numeric(Numeric(units));
    let cases = [
        (Value::Int64(-128), Value::Int64(127), DataType::Int8),
        (Value::Int64(0), Value::Int64(128), DataType::Int16),
        (Value::Int64(-32_769), Value::Null, DataType::Int32),
        (Value::Int64(i64::MIN), Value::Int64(i64::MAX), DataType::Int64),
        (numeric(-10_000_000), numeric(21_474_836_470_000_000), DataType::Decimal32(9, 2)),
        (numeric(10_000_000), numeric(21_474_836_480_000_000), DataType::Decimal64(18, 2)),
        (numeric(-(10i128.pow(26))), Value::Null, DataType::Decimal64(18, 0)),
        (numeric(1), numeric(10i128.pow(18)), Type::Numeric.arrow_type()),
    ];
    for (first, second, expected) in cases {
        let ty = if matches!(first, Value::Int64(_)) { Type::Int64 } else { Type::Numeric };
        let values: Vec<_> = [first, second].into_iter().cycle().take(20_000).collect();
        assert_eq!(*packed(&ty, &values).await.data_type(), expected);
    }
}

#[tokio::test]
async fn a_null_may_be_in_any_page() {
    for null in [0, 1500, 2999] {
        let mut values: Vec<_> = (0..3000).map(|n| Value::String(format!("{n:01000}"))).collect();
        values[null] = Value::Null;
        assert_eq!(packed(&Type::STRING, &values).await.null_count(), 1);
    }
}

#[tokio::test]
async fn text_is_a_dictionary_if_it_repeats() {
    let texts = |distinct: usize| -> Vec<Value> {
        (0..50_000).map(|row| Value::String(format!("{:050}", row % distinct))).collect()
    };
    for (distinct, codes) in [(256, DataType::UInt8), (22_000, DataType::UInt16)] {
        let column = packed(&Type::STRING, &texts(distinct)).await;
        assert_eq!(*column.as_any_dictionary().keys().data_type(), codes);
        assert_eq!(column.as_any_dictionary().values().len(), distinct);
    }
    let column = packed(&Type::STRING, &texts(30_000)).await;
    assert!(column.as_string_view().data_buffers().len() <= 3);
}

#[tokio::test]
async fn a_table_larger_than_the_cache_keeps_a_part_of_itself_there() {
    let storage = Storage::in_memory(2 << 20).unwrap();
    let rows = integers((0..FILE_ROWS).map(|n| n << 40));
    create(&storage, "t", &[Type::Int64], &rows).await;
    for _ in 1..40 {
        insert(&storage, "t", &rows).await;
    }
    let table = snapshot(&storage.begin(), "t");
    let scan = async || {
        let mut columns = Vec::new();
        for block in table.blocks() {
            columns.extend(storage.segments().read_packed(&table, block, &[&[0]]).await.unwrap());
        }
        columns
    };
    let (first, _, third) = (scan().await, scan().await, scan().await);
    let kept = first.iter().zip(&third).filter(|(a, b)| Arc::ptr_eq(a, b)).count();
    assert!((18..26).contains(&kept), "{kept} of 40 blocks");
    assert!(storage.segments().cached_bytes() <= 2 << 20);
}

#[tokio::test]
async fn compaction_leaves_in_the_cache_the_columns_that_were_there() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), CACHE_BYTES).unwrap();
    let rows: Vec<_> = (0..FILE_ROWS).map(|n| vec![Value::Int64(n); 2]).collect();
    create(&storage, "t", &[Type::Int64, Type::Int64], &rows).await;
    for _ in 1..8 {
        insert(&storage, "t", &rows).await;
    }
    let is_read = async |column| {
        let table = snapshot(&storage.begin(), "t");
        storage.segments().read_packed(&table, &table.blocks()[0], &[&[column]]).await.is_ok()
    };
    assert!(is_read(1).await);
    storage.upkeep().await.unwrap();
    let [merged] = &segment_files(folder.path())[..] else { panic!("they were not merged") };
    std::fs::remove_file(merged).unwrap();
    assert_eq!((is_read(0).await, is_read(1).await), (false, true));
}
