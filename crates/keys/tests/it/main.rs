//! A table numbers random keys as a plain list does, however they are packed and hashed.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use collet_keys::{KeyTable, hash_rows};
use collet_packed::pack;
use collet_types::{Numeric, Timestamp, Type, Value, values_to_array};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

fn value(ty: &Type, number: i64) -> Value {
    match ty {
        _ if number == 3 => Value::Null,
        Type::Int64 => Value::Int64(number - 2),
        Type::Timestamp => Value::Timestamp(Timestamp(number << 40)),
        Type::Numeric => Value::Numeric(Numeric(i128::from(number) * 5_000_000)),
        Type::Bool => Value::Bool(number % 2 == 0),
        Type::Array(element) => Value::Array(vec![value(element, number)]),
        _ => Value::String(format!("{}{number}", "long ".repeat(number as usize % 5))),
    }
}

#[test]
fn keys_are_numbered_as_in_a_list() {
    let all = [
        Type::Int64,
        Type::Timestamp,
        Type::Numeric,
        Type::Bool,
        Type::STRING,
        Type::array(Type::Int64),
    ];
    for seed in 0..120 {
        let random = &mut StdRng::seed_from_u64(seed);
        let types: Vec<_> =
            (0..1 + seed % 3).map(|_| all.choose(random).unwrap().clone()).collect();
        let collides = seed % 4 == 0 && types.len() > 1;
        let mut table = KeyTable::new(types.iter().map(Type::arrow_type).collect());
        let (mut known, mut batch): (HashMap<String, usize>, Vec<ArrayRef>) = Default::default();
        let mut rows: Vec<Vec<Value>> = Vec::new();
        for round in 0..6 {
            // Batches come in pairs that share their dictionaries.
            if round % 2 == 0 {
                let spread = *[3, 8, if collides { 5 } else { 3000 }].choose(random).unwrap();
                let row =
                    |_| types.iter().map(|ty| value(ty, random.random_range(0..spread))).collect();
                rows = (0..400).map(row).collect();
                if seed % 5 == 0 {
                    rows.sort_by_key(|row| format!("{row:?}"));
                }
                let column = |(at, ty)| {
                    let array = values_to_array(
                        &Vec::from_iter(rows.iter().map(|row: &Vec<Value>| Value::clone(&row[at]))),
                        ty,
                    );
                    if random.random_bool(0.8) { pack(&array).unwrap() } else { array }
                };
                batch = types.iter().enumerate().map(column).collect();
            }
            let half: Vec<_> = batch.iter().map(|it| it.slice(round % 2 * 200, 200)).collect();
            let names = rows[round % 2 * 200..][..200].iter().map(|row| format!("{row:?}"));
            // Integers must keep their part in the hash, so only other columns collide.
            let integers = half
                .iter()
                .zip(&types)
                .filter(|(_, ty)| matches!(ty, Type::Int64 | Type::Timestamp | Type::Bool));
            let integers: Vec<_> = integers.map(|(column, _)| column.clone()).collect();
            let weak = || hash_rows(&integers, 200).unwrap();
            for (name, number) in names.zip(table.insert(&half, collides.then(weak)).unwrap()) {
                let next = known.len();
                assert!(collides || number <= next, "seed {seed}");
                assert_eq!(*known.entry(name).or_insert(number), number, "seed {seed}");
            }
            assert_eq!(table.count(), known.len(), "seed {seed}");
        }
        let (columns, hashes) = table.drain().unwrap();
        assert!(collides || hashes == hash_rows(&columns, known.len()).unwrap(), "seed {seed}");
        for (name, number) in known {
            let row = columns.iter().zip(&types).map(|(it, ty)| Value::from_array(it, number, ty));
            assert_eq!(format!("{:?}", Vec::from_iter(row)), name, "seed {seed}");
        }
    }
}
