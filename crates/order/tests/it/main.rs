//! Orders and cuts agree with a plain stable sort on Arrow's comparators.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Int64Array, StringViewArray, make_comparator,
};
use arrow::compute::SortOptions;
use collet_order::{Cut, Key, into_ranges, order_groups, order_rows, rows_before};
use collet_packed::pack;
use collet_types::struct_array;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

fn column(rng: &mut StdRng, rows: usize) -> ArrayRef {
    let (spread, nulls) = (*[1, 3, 300, i64::MAX].choose(rng).unwrap(), rng.random_bool(0.5));
    let has_extremes = rng.random_bool(0.3);
    let number = |_| match rng.random_range(0..10) {
        0 if nulls => None,
        1 if has_extremes => [i64::MIN, i64::MAX].choose(rng).copied(),
        _ => Some(rng.random_range(-spread..spread)),
    };
    let numbers: Vec<_> = (0..rows + 3).map(number).collect();
    let each = || numbers.iter().copied();
    let text = |n: i64| {
        "\0a long prefix"[..n.rem_euclid(15) as usize].to_owned()
            + &"é\0".repeat((n / 15).rem_euclid(9) as usize)
    };
    let column: ArrayRef = match rng.random_range(0..6) {
        0 => Arc::new(BooleanArray::from_iter(each().map(|n| Some(n? > 0)))),
        1 => Arc::new(StringViewArray::from_iter(each().map(|n| n.map(text)))),
        2 => {
            let units = each().map(|n| Some(i128::from(n?) * 1000));
            Arc::new(Decimal128Array::from_iter(units).with_precision_and_scale(38, 9).unwrap())
        }
        3 => {
            let nulls = Some(each().map(|n| n != Some(0)).collect());
            struct_array(vec![Arc::new(Int64Array::from_iter(each()))], nulls, rows + 3)
        }
        _ => Arc::new(Int64Array::from_iter(each())),
    };
    column.slice(3, rows)
}

/// The keys, perhaps packed, and as they were.
fn keys(rng: &mut StdRng, rows: usize) -> (Vec<Key>, Vec<Key>) {
    let key = |_| {
        let (plain, options) = (column(rng, rows), SortOptions::new(rng.random(), rng.random()));
        (
            (if rng.random() { pack(&plain).unwrap() } else { plain.clone() }, options),
            (plain, options),
        )
    };
    (0..1 + rows % 3).map(key).unzip()
}

fn comparator(keys: &[Key]) -> impl Fn(u32, u32) -> Ordering {
    let each = keys.iter().map(|(key, options)| make_comparator(key, key, *options).unwrap());
    let each: Vec<_> = each.collect();
    move |a, b| each.iter().fold(Ordering::Equal, |all, it| all.then(it(a as usize, b as usize)))
}

fn expected(keys: &[Key], mut rows: Vec<u32>, cut: Option<Cut>) -> Vec<u32> {
    let compare = comparator(keys);
    rows.sort_by(|a, b| compare(*a, *b));
    let mut kept = Vec::new();
    for (earlier, tied) in rows.chunk_by(|a, b| compare(*a, *b).is_eq()).enumerate() {
        match cut {
            Some(Cut::RowNumber(most)) => kept.extend(tied.iter().take(most - kept.len())),
            Some(Cut::Rank(most)) if kept.len() >= most => break,
            Some(Cut::DenseRank(most)) if earlier >= most => break,
            _ => kept.extend(tied),
        }
    }
    kept
}

#[test]
fn orders_agree_with_a_stable_sort() {
    for seed in 0..600 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let rows = rng.random_range(0..if seed % 15 == 0 { 6000 } else { 150 });
        let (keys, plain) = keys(rng, rows);
        let most = *[0, 1, 1, 2, 5, 20, usize::MAX].choose(rng).unwrap();
        let cuts = [Cut::RowNumber, Cut::Rank, Cut::DenseRank].map(|cut| Some(cut(most)));
        let cut = cuts.get(rng.random_range(0..5)).copied().flatten();
        let all = || 0..rows as u32;
        let found = order_rows(&keys, rows, cut).unwrap();
        assert!(found == expected(&plain, all().collect(), cut), "seed {seed}");

        let count = *[1, 4, 40].choose(rng).unwrap();
        let groups: Vec<u32> = all().map(|_| rng.random_range(0..count)).collect();
        let found = order_groups(&keys, &groups, count as usize, cut).unwrap();
        assert_eq!(found.offsets.len(), count as usize + 1);
        for (group, ends) in (0..).zip(found.offsets.windows(2)) {
            let members = all().filter(|row| groups[*row as usize] == group).collect();
            assert!(found.rows[ends[0]..ends[1]] == expected(&plain, members, cut), "seed {seed}");
        }
    }
}

#[test]
fn ranges_sorted_apart_are_in_order() {
    for seed in 0..300 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let rows = rng.random_range(1..300);
        let (keys, plain) = keys(rng, rows);
        let ranges = into_ranges(&keys[0], rng.random_range(1..9)).unwrap();
        let sorted =
            |ends: &[usize]| expected(&plain, ranges.rows[ends[0]..ends[1]].to_vec(), None);
        let all = expected(&plain, (0..rows as u32).collect(), None);
        assert!(ranges.offsets.windows(2).flat_map(sorted).eq(all), "seed {seed}");
    }
}

#[test]
fn rows_before_a_bound_compare_as_less() {
    for seed in 0..1000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let rows = rng.random_range(1..150);
        let (keys, plain) = keys(rng, rows);
        let (row, or_tied, compare) = (rng.random_range(0..rows), rng.random(), comparator(&plain));
        let bound: Vec<_> = plain.iter().map(|(key, _)| key.slice(row, 1)).collect();
        let places = (0..rows as u32).map(|other| compare(other, row as u32));
        let expected = places.map(|place| place.is_lt() || or_tied && place.is_eq());
        assert!(rows_before(&keys, &bound, or_tied).unwrap().iter().eq(expected), "seed {seed}");
    }
}
