//! The modifiers against a plain reading of their definition.

use arrow::compute::SortOptions;
use collet_functions::aggregate::Modifiers;
use collet_types::{Type, Value, compare_values, values_to_array};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{Call, assert_alike, random};

const GROUPS: usize = 5;

/// The argument, the HAVING key and the order key.
type Row = [Value; 3];

fn expected(mut rows: Vec<&Row>, modifiers: &Modifiers, ignore_nulls: bool) -> Value {
    if let Some((ty, max)) = &modifiers.having {
        rows.retain(|row| !row[1].is_null());
        let keys = rows.iter().map(|row| &row[1]);
        let least = keys.clone().min_by(|a, b| compare_values(ty, a, b));
        let is_nan = matches!(least, Some(Value::Float64(key)) if key.is_nan());
        let extreme =
            if *max && !is_nan { keys.max_by(|a, b| compare_values(ty, a, b)) } else { least };
        let extreme = extreme.cloned();
        rows.retain(|row| Some(&row[1]) == extreme.as_ref());
    }
    rows.retain(|row| !(ignore_nulls && row[0].is_null()));
    let mut seen = Vec::new();
    rows.retain(|row| {
        let is_new = !modifiers.distinct || !seen.contains(&row[0]);
        seen.extend((modifiers.distinct && is_new).then(|| row[0].clone()));
        is_new
    });
    if let [(ty, options)] = &modifiers.order[..] {
        rows.sort_by(|a, b| {
            let ordering = compare_values(ty, &a[2], &b[2]);
            if options.descending { ordering.reverse() } else { ordering }
        });
    }
    rows.truncate(modifiers.limit.map_or(usize::MAX, |limit| limit as usize));
    let values: Vec<_> = rows.iter().map(|row| row[0].clone()).collect();
    if values.is_empty() { Value::Null } else { Value::Array(values) }
}

fn check(seed: u64, row_count: usize, having_type: &Type, always_limit: bool) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut call = Call::new("ARRAY_AGG", &[Type::STRING], &[]).unwrap();
    let (distinct, descending, ignore_nulls) = rng.random();
    let order_type = if distinct { Type::STRING } else { Type::Float64 };
    let order = (order_type.clone(), SortOptions::new(descending, !descending));
    call.binding.ignore_nulls = Some(ignore_nulls);
    call.modifiers = Modifiers {
        distinct,
        having: rng.random_bool(0.5).then(|| (having_type.clone(), rng.random())),
        order: Vec::from_iter(rng.random_bool(0.7).then_some(order)),
        limit: (always_limit || rng.random()).then(|| rng.random_range(0..4)),
    };
    let row = |rng: &mut StdRng| {
        let value = random(rng, &Type::STRING);
        let key = if distinct { value.clone() } else { random(rng, &order_type) };
        (rng.random_range(0..GROUPS), [value, random(rng, having_type), key])
    };
    let (groups, rows): (Vec<_>, Vec<Row>) = (0..row_count).map(|_| row(&mut rng)).unzip();
    let types = [&Type::STRING, having_type, &order_type];
    let used = [true, call.modifiers.having.is_some(), !call.modifiers.order.is_empty()];

    let mut merged = call.accumulator();
    let part_rows = row_count * 9 / 10;
    for (rows, groups) in rows.chunks(part_rows).zip(groups.chunks(part_rows)) {
        let mut partial = call.accumulator();
        for (rows, groups) in rows.chunks(part_rows / 12).zip(groups.chunks(part_rows / 12)) {
            let column = |index: usize| {
                values_to_array(
                    &Vec::from_iter(rows.iter().map(|row| row[index].clone())),
                    types[index],
                )
            };
            let args: Vec<_> = (0..3).filter(|&index| used[index]).map(column).collect();
            partial.update(&args, groups, GROUPS).unwrap();
        }
        let state = partial.state(0..GROUPS).unwrap();
        merged.merge(&state, &Vec::from_iter(0..GROUPS), GROUPS).unwrap();
    }
    let expected = (0..GROUPS).map(|group| {
        let members = rows.iter().zip(&groups).filter(|(_, of)| **of == group);
        expected(members.map(|(row, _)| row).collect(), &call.modifiers, ignore_nulls)
    });
    assert_alike(
        &call.results(merged.as_mut(), GROUPS).unwrap(),
        &expected.collect::<Vec<_>>(),
        &format!("seed {seed}, {:?}", call.modifiers),
    );
}

#[test]
fn modifiers_apply_in_their_order() {
    (0..300).for_each(|seed| check(seed, 60, &Type::Float64, false));
}

#[test]
fn rows_dropped_along_the_way_are_not_missed() {
    (0..4).for_each(|seed| check(seed, 90_000, &Type::Int64, true));
}
