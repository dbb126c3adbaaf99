//! Parquet files, with their own schema and with another.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Field, Int32Type};
use collet_formats::{DecimalTarget, Format, ParquetOptions, ReadOptions};
use collet_types::Type;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{assert_fails, load, schema};

fn file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(50_000)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn options(change: impl FnOnce(&mut ParquetOptions)) -> ReadOptions {
    let mut options = ParquetOptions::default();
    change(&mut options);
    ReadOptions::new(Format::Parquet(options))
}

fn decimals(value: i128, precision: u8, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(vec![value]).with_precision_and_scale(precision, scale).unwrap())
}

#[test]
fn scalars_become_bigquery_types() {
    let file = file(vec![
        ("i", Arc::new(UInt16Array::from(vec![7]))),
        ("f", Arc::new(Float32Array::from(vec![1.5]))),
        ("n", decimals(-1234, 15, 2)),
        ("s", Arc::new(DictionaryArray::<Int32Type>::from_iter(["é"]))),
        ("b", Arc::new(FixedSizeBinaryArray::try_from_iter([b"hi"].into_iter()).unwrap())),
        ("d", Arc::new(Date32Array::from(vec![1]))),
        ("t", Arc::new(Time32MillisecondArray::from(vec![1500]))),
        ("ts", Arc::new(TimestampNanosecondArray::from(vec![-1]))),
    ]);
    assert_eq!(
        load(file, &options(|_| ()), None).unwrap(),
        "i INT64, f FLOAT64, n NUMERIC, s STRING, b BYTES, d DATE, t TIME, ts TIMESTAMP\n\
         7|1.5|-12.34|é|hi|1970-01-02|00:00:01.500|1969-12-31 23:59:59.999999+00"
    );
}

#[test]
fn values_that_do_not_fit_are_refused() {
    let read = |column: ArrayRef| load(file(vec![("v", column)]), &options(|_| ()), None);
    assert_fails(
        read(Arc::new(UInt64Array::from(vec![u64::MAX]))),
        &["Column v", "18446744073709551615"],
    );
    assert_fails(read(Arc::new(Date32Array::from(vec![i32::MAX]))), &["Column v", "range"]);
    assert_fails(read(decimals(1, 20, 10)), &["Column v", "decimalTargetTypes"]);
    assert_fails(read(decimals(10_i128.pow(30), 38, 0)), &["Column v"]);
    assert_eq!(read(decimals(10, 20, 10)).unwrap(), "v NUMERIC\n0.000000001");
    let wide =
        options(|o| o.decimal_targets = vec![DecimalTarget::BigNumeric, DecimalTarget::Numeric]);
    let both = file(vec![("a", decimals(1, 20, 10)), ("b", decimals(1, 38, 9))]);
    assert_eq!(
        load(both, &wide, None).unwrap(),
        "a BIGNUMERIC, b NUMERIC\n0.0000000001|0.000000001"
    );
}

#[test]
fn lists_and_maps_are_arrays_only_when_asked() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), Some(2)]), None]);
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    map.keys().append_value("k");
    map.values().append_value(3);
    map.append(true).unwrap();
    map.append(false).unwrap();
    let file = file(vec![("l", Arc::new(list.clone())), ("m", Arc::new(map.finish()))]);
    assert_eq!(
        load(&file, &options(|_| ()), None).unwrap(),
        "l STRUCT<list ARRAY<STRUCT<item INT64>>>, m STRUCT<entries ARRAY<STRUCT<keys STRING, values INT64>>>\n\
         ([(1), (2)])|([(k, 3)])\nNULL|NULL"
    );
    let inferring = options(|o| (o.list_inference, o.map_as_array) = (true, true));
    assert_eq!(
        load(&file, &inferring, None).unwrap(),
        "l ARRAY<INT64>, m ARRAY<STRUCT<keys STRING, values INT64>>\n[1, 2]|[(k, 3)]\n[]|[]"
    );
    let element = Arc::new(Field::new_list_field(list.data_type().clone(), true));
    let nested = ListArray::new(
        element,
        arrow::buffer::OffsetBuffer::from_lengths([1]),
        Arc::new(list.slice(0, 1)),
        None,
    );
    assert_eq!(
        load(self::file(vec![("l", Arc::new(nested))]), &inferring, None).unwrap(),
        "l ARRAY<STRUCT<list ARRAY<STRUCT<item INT64>>>>\n[([(1), (2)])]"
    );
}

#[test]
fn a_schema_picks_columns_by_name() {
    let file = file(vec![
        ("a", Arc::new(Int32Array::from(vec![1]))),
        ("b", Arc::new(TimestampMillisecondArray::from(vec![0]))),
    ]);
    let read = |fields: &[(&str, Type)]| load(&file, &options(|_| ()), Some(&schema(fields)));
    assert_eq!(
        read(&[("B", Type::DateTime), ("c", Type::Bool), ("a", Type::Numeric)]).unwrap(),
        "B DATETIME, c BOOL, a NUMERIC\n1970-01-01 00:00:00|NULL|1"
    );
    assert_fails(read(&[("a", Type::Int64)]), &["column b", "ignoreUnknownValues"]);
    assert_fails(
        read(&[("a", Type::Date), ("b", Type::Timestamp)]),
        &["Column a is INT64", "DATE"],
    );
}

#[test]
fn parts_keep_the_order_of_rows() {
    let file = file(vec![("n", Arc::new(Int64Array::from_iter_values(0..210_000)))]);
    let table = load(file, &options(|_| ()), None).unwrap();
    assert!(table.lines().skip(1).map(|n| n.parse::<i64>().unwrap()).eq(0..210_000));
}

#[test]
fn damage_is_an_error_or_leaves_the_row_count() {
    let whole = file(vec![
        ("n", Arc::new(Int64Array::from_iter_values(0..20))),
        ("s", Arc::new(StringArray::from_iter((0..20).map(|n| (n % 3 > 0).then_some("x"))))),
    ]);
    assert_fails(load(&whole[..whole.len() / 2], &options(|_| ()), None), &["cut off"]);
    let mut random = StdRng::seed_from_u64(3);
    for _ in 0..300 {
        let mut damaged = whole.clone();
        damaged[random.random_range(0..whole.len())] = random.random();
        match load(damaged, &options(|_| ()), None) {
            Ok(table) => assert!(table.lines().count() >= 21, "{table}"),
            Err(error) => assert!(!error.message.contains("Internal"), "{error}"),
        }
    }
}

#[test]
fn a_scan_skips_only_groups_that_cannot_match() {
    use collet_formats::{Input, Selection, Source};
    use collet_types::{CompareOp, Value};
    let path = tempfile::NamedTempFile::new().unwrap();
    let content = file(vec![("n", Arc::new(Int32Array::from_iter_values(0..150_000)))]);
    std::fs::write(&path, content).unwrap();
    let source = Source { input: Input::file(path.path()).unwrap(), options: options(|_| ()) };
    let rows = |op, n| {
        let selection =
            Selection { comparisons: vec![(0, op, Value::Int64(n))], ..Selection::default() };
        let mut rows = 0;
        for mut part in source.scan(&schema(&[("n", Type::Int64)]), &selection, 2).unwrap() {
            while let Some(batch) = part.next_batch().unwrap() {
                rows += batch.num_rows();
            }
        }
        rows
    };
    assert_eq!(rows(CompareOp::Lt, 50_000), 50_000);
    assert_eq!(rows(CompareOp::LtEq, 50_000), 100_000);
    assert_eq!(rows(CompareOp::Eq, 99_999), 50_000);
    assert_eq!(rows(CompareOp::Gt, 149_999), 0);
    assert_eq!(rows(CompareOp::NotEq, 0), 150_000);
}
