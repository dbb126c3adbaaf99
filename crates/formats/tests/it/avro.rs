//! Avro files that Collet wrote itself.

use arrow::array::RecordBatch;
use collet_formats::{
    AvroCodec, AvroEncoder, AvroFile, AvroOptions, AvroStyle, Format, ReadOptions,
};
use collet_types::{Numeric, Type, Value, values_to_array};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{load, schema};

#[test]
fn rows_come_back_and_damage_loses_none() {
    let mut random = StdRng::seed_from_u64(5);
    let options = ReadOptions::new(Format::Avro(AvroOptions::default()));
    let table = schema(&[("i", Type::Int64), ("n", Type::Numeric)]);
    for codec in [AvroCodec::Null, AvroCodec::Deflate, AvroCodec::Snappy, AvroCodec::Zstandard] {
        let numbers: Vec<i64> = (0..64).map(|shift| random.random::<i64>() >> shift).collect();
        let column = |value: fn(i64) -> Value, ty| {
            values_to_array(&numbers.iter().map(|&n| value(n)).collect::<Vec<_>>(), ty)
        };
        let columns = vec![
            column(Value::Int64, &Type::Int64),
            column(|n| Value::Numeric(Numeric(i128::from(n) * 1_000_000_000)), &Type::Numeric),
        ];
        let batch = RecordBatch::try_new(table.arrow_schema(), columns).unwrap();
        let encoder = AvroEncoder::new(&table, AvroStyle::Extract { logical_types: true }).unwrap();
        let file = AvroFile::new(encoder, codec);
        let whole = [file.header(), file.blocks(&batch).unwrap()].concat();
        let rows: String = numbers.iter().map(|n| format!("\n{n}|{n}")).collect();
        assert_eq!(load(&whole, &options, None).unwrap(), format!("i INT64, n NUMERIC{rows}"));
        crate::assert_damage_loses_no_rows(&whole, &options, 64);
    }
}
