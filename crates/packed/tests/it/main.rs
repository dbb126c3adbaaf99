//! Every kernel gives on packed columns what the plain one gives on canonical columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use collet_packed::{
    Arithmetic, Coded, Subset, blend, compare_columns, compare_to_constant, concat, copy, detach,
    dictionary, is_packed, pack, set_rows, take, unpack,
};
use collet_types::{CompareOp, Numeric, StructField, Type, Value, compare, values_to_array};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

fn types() -> Vec<Type> {
    let item = Type::structure([Type::Int64, Type::STRING].map(|ty| StructField::new("", ty)));
    let (list, texts) = (Type::array(item.clone()), Type::array(Type::STRING));
    vec![Type::Int64, Type::Numeric, Type::Bool, Type::Float64, Type::STRING, item, list, texts]
}

/// Numbers have up to `bits` bits, and NUMERIC a multiple of `unit`.
fn value(random: &mut StdRng, ty: &Type, bits: u32, unit: i128) -> Value {
    let number = random.random::<i64>() >> (64 - bits);
    match ty {
        _ if bits.is_multiple_of(2) && random.random_bool(0.1) => Value::Null,
        Type::Int64 => Value::Int64(number),
        Type::Numeric => Value::Numeric(Numeric(i128::from(number) * unit)),
        Type::Bool => Value::Bool(number < 0),
        Type::Float64 => Value::Float64(number as f64),
        Type::Array(element) => {
            let length = *[0, 1, 3, 14].choose(random).unwrap();
            Value::Array((0..length).map(|_| value(random, element, bits, unit)).collect())
        }
        Type::Struct(fields) => {
            Value::Struct(fields.iter().map(|field| value(random, &field.ty, bits, unit)).collect())
        }
        _ => Value::String(number.to_string().repeat(1 + number as usize % 8)),
    }
}

/// The values, and a slice of a packed column that has them.
fn column(random: &mut StdRng, ty: &Type, rows: usize) -> (Vec<Value>, ArrayRef) {
    let bits = *[1, 2, 3, 6, 8, 9, 16, 31, 32, 33, 61, 62, 64].choose(random).unwrap();
    let (unit, skipped) = (10i128.pow(random.random_range(0..=9)), random.random_range(0..70));
    let values: Vec<_> = (0..rows + skipped).map(|_| value(random, ty, bits, unit)).collect();
    let packed = pack(&values_to_array(&values, ty)).unwrap();
    (values[skipped..].to_vec(), packed.slice(skipped, rows))
}

fn values(array: &ArrayRef, ty: &Type) -> Vec<Value> {
    let canonical = unpack(array).unwrap();
    assert_eq!(*canonical.data_type(), ty.arrow_type());
    let all: Vec<_> = (0..array.len()).map(|row| Value::from_array(&canonical, row, ty)).collect();
    assert!(all.iter().enumerate().all(|(row, value)| value.is_null() == array.is_null(row)));
    all
}

fn each_seed(mut check: impl FnMut(&mut StdRng, usize)) {
    for seed in 0..60 {
        println!("seed {seed}");
        check(&mut StdRng::seed_from_u64(seed), [0, 1, 64, 333][seed as usize % 4]);
    }
}

#[test]
fn picking_and_joining_keep_the_values() {
    let mut packed_count = 0;
    each_seed(|random, rows| {
        for ty in &types() {
            let (all, array) = column(random, ty, rows);
            packed_count += usize::from(is_packed(array.data_type()));
            assert_eq!(values(&array, ty), all);
            assert_eq!(values(&detach(&array).unwrap(), ty), all);

            let row = |_| {
                (rows > 0 && random.random_bool(0.9)).then(|| random.random_range(0..rows as u32))
            };
            let picks: UInt32Array = (0..100).map(row).collect();
            let picked =
                picks.iter().map(|row| row.map_or(Value::Null, |it| all[it as usize].clone()));
            let picked: Vec<_> = picked.collect();
            let lazy = dictionary(Arc::new(picks.clone()), &array).unwrap();
            for result in [&lazy, &take(&array, &picks).unwrap(), &copy(&array, &picks).unwrap()] {
                assert_eq!(values(result, ty), picked);
            }
            if let Some(coded) = Coded::of(&lazy) {
                let used = coded.used().unwrap();
                assert_eq!(values(&dictionary(used.codes, &used.values).unwrap(), ty), picked);
            }

            let share = random.random::<f64>();
            let mask: BooleanBuffer = (0..rows + 3).map(|_| random.random_bool(share)).collect();
            let mask = mask.slice(3, rows);
            let kept: Vec<_> =
                set_rows(&mask).iter().map(|row| all[*row as usize].clone()).collect();
            assert!(set_rows(&mask).into_iter().eq(mask.set_indices_u32()));
            assert_eq!(values(&Subset::new(mask).apply(&array).unwrap(), ty), kept);

            let (more, other) = column(random, ty, 50);
            let joined = concat(&[array.clone(), other, lazy]).unwrap();
            assert_eq!(values(&joined, ty), [&all[..], &more, &picked].concat());
            assert_eq!(
                values(&concat(&[array.clone(), array]).unwrap(), ty),
                [all.clone(), all].concat()
            );
        }
    });
    assert!(packed_count > 200);
}

#[test]
fn comparisons_agree_with_the_plain_ones() {
    use CompareOp::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let mut compared = 0;
    each_seed(|random, rows| {
        for ty in &[Type::Int64, Type::Numeric] {
            let [left, right] = [(); 2].map(|()| column(random, ty, rows.max(2)).1);
            let [a, b] = [&left, &right].map(|side| unpack(side).unwrap());
            for op in [Eq, NotEq, Lt, LtEq, Gt, GtEq] {
                let mut check = |fast: Option<BooleanArray>, right: &dyn arrow::array::Datum| {
                    compared += usize::from(fast.is_some());
                    assert!(fast.is_none_or(|fast| fast == compare(op, ty, &a, right).unwrap()));
                };
                check(compare_columns(op, &left, &right), &b);
                for constant in [a.slice(0, 1), b.slice(0, 1)] {
                    check(
                        compare_to_constant(op, &left, &constant),
                        &arrow::array::Scalar::new(constant.clone()),
                    );
                }
            }
        }
    });
    assert!(compared > 1000);
}

#[test]
fn arithmetic_is_exact_or_declined() {
    let exact = |op, a: &Value, b: &Value| match (a, b) {
        (Value::Int64(a), Value::Int64(b)) => Value::Int64(match op {
            Arithmetic::Add => a.strict_add(*b),
            Arithmetic::Subtract => a.strict_sub(*b),
            Arithmetic::Multiply => a.strict_mul(*b),
        }),
        (Value::Numeric(a), Value::Numeric(b)) => Value::Numeric(match op {
            Arithmetic::Add => a.checked_add(*b).unwrap(),
            Arithmetic::Subtract => a.checked_sub(*b).unwrap(),
            Arithmetic::Multiply => a.checked_mul(*b).unwrap(),
        }),
        _ => Value::Null,
    };
    let mut computed = 0;
    each_seed(|random, rows| {
        for ty in &[Type::Int64, Type::Numeric] {
            let [(a, left), (b, right)] = [(); 2].map(|()| column(random, ty, rows.max(1)));
            let constant = arrow::array::Scalar::new(b[0].to_array(ty));
            let same = vec![b[0].clone(); b.len()];
            for op in [Arithmetic::Add, Arithmetic::Subtract, Arithmetic::Multiply] {
                let cases = [
                    (op.apply(&left, &right), &a, &b),
                    (op.apply(&left, &constant), &a, &same),
                    (op.apply(&constant, &left), &same, &a),
                ];
                for (result, a, b) in cases {
                    let Some(result) = result else { continue };
                    assert!(
                        values(&result, ty)
                            .into_iter()
                            .eq(a.iter().zip(b).map(|(a, b)| exact(op, a, b)))
                    );
                    computed += 1;
                }
            }
        }
    });
    assert!(computed > 300);
}

#[test]
fn blending_takes_each_row_from_its_side() {
    each_seed(|random, rows| {
        for ty in &[Type::Int64, Type::Numeric, Type::Float64] {
            let [(a, left), (b, right)] = [(); 2].map(|()| column(random, ty, rows.max(1)));
            let [left, right] = [left, right].map(|side| unpack(&side).unwrap());
            let mask: BooleanBuffer = a.iter().map(|_| random.random_bool(0.5)).collect();
            let constant = arrow::array::Scalar::new(left.slice(0, 1));
            for step in [0, 1] {
                let chosen: &dyn arrow::array::Datum = if step == 0 { &constant } else { &left };
                let expected = mask
                    .iter()
                    .enumerate()
                    .map(|(row, is_set)| if is_set { &a[step * row] } else { &b[row] });
                assert!(values(&blend(&mask, chosen, &right).unwrap(), ty).iter().eq(expected));
            }
        }
    });
}

#[test]
fn the_unpacked_size_counts_an_array_for_each_row_that_picks_it() {
    let elements: ArrayRef = Arc::new(arrow::array::Int8Array::from(vec![1; 1001]));
    let offsets = arrow::buffer::OffsetBuffer::from_lengths([1, 1000]);
    let lists = collet_types::list_array(offsets, elements, None);
    let records = collet_types::struct_array(vec![lists.clone()], None, 2);
    let rows = UInt32Array::from(vec![Some(1), None, Some(1), Some(0), Some(1)]);
    for values in [lists, records] {
        let picked = collet_packed::take(&values, &rows).unwrap();
        for array in [unpack(&picked).unwrap(), picked] {
            assert_eq!(collet_packed::unpacked_bytes(&array), 5 * 4 + 3001 * 8);
            assert_eq!(collet_packed::unpacked_bytes(&array.slice(3, 1)), 4 + 8);
        }
    }
}

#[test]
fn joined_slices_list_their_text_once() {
    let texts: Vec<_> = (0..90).map(|n| Value::String(format!("{n}").repeat(n % 9))).collect();
    let halves = [&texts[..45], &texts[45..]].map(|half| values_to_array(half, &Type::STRING));
    let mut all = concat(&halves).unwrap();
    let buffers = |array: &ArrayRef| array.to_data().buffers().len();
    let before = buffers(&all);
    for _ in 0..3 {
        all = concat(&Vec::from_iter((0..30).map(|part| all.slice(3 * part, 3)))).unwrap();
    }
    all.to_data().validate_full().unwrap();
    assert_eq!((buffers(&all), values(&all, &Type::STRING)), (before, texts));
}
