//! The builder of STRING arrays, and the casts that take short cuts, against plainer ways.

use arrow::array::{Array, AsArray, StringViewArray};
use arrow::datatypes::StringViewType;
use collet_types::{
    Date, MICROS_PER_HOUR, Native, TimeZone, Timestamp, Type, ViewBuilder, cast_array,
    float_to_int64, format_float,
};
use rand::prelude::*;

use crate::rng;

#[test]
fn builds_what_arrow_builds() {
    let mut rng = rng();
    let mut text = |size| -> Option<String> {
        let text =
            (0..size % 90).map(|_| *['a', 'Z', '0', 'É'].choose(&mut rng).unwrap()).collect();
        rng.random_bool(0.9).then_some(text)
    };
    let source: StringViewArray = (0..2000).map(&mut text).collect();
    let mut shared = ViewBuilder::<StringViewType>::sharing(0, source.data_buffers());
    let mut upper = ViewBuilder::<StringViewType>::in_ascii_case(0, true);
    for (row, text) in source.iter().enumerate() {
        match (text, row % 3) {
            (None, _) => shared.push_null(),
            (Some(text), 0) => shared.share(text),
            (Some(text), 1) => shared.share(&String::from(text)),
            (Some(text), _) => shared.copy(text),
        }
        match text {
            Some(text) => upper.copy(text),
            None => upper.push_null(),
        }
    }
    assert_eq!(shared.finish(), source);
    let expected: StringViewArray =
        source.iter().map(|text| text.map(str::to_ascii_uppercase)).collect();
    assert_eq!(upper.finish(), expected);
}

#[test]
fn a_column_of_floats_is_cast_as_each_one_is() {
    let mut rng = rng();
    let float = |_| {
        let digits = rng.random::<i64>() >> rng.random_range(0..64);
        format!("{digits}e{}", rng.random_range(-22..6)).parse::<f64>().unwrap()
    };
    let floats: Vec<f64> = (0..5000).map(float).chain([0.5f64.next_down(), -0.5, 1e-4]).collect();
    let array = f64::array(floats.clone(), None);
    let texts = cast_array(&array, &Type::Float64, &Type::STRING, false, &TimeZone::UTC).unwrap();
    for (float, text) in floats.iter().zip(texts.as_string_view()) {
        assert_eq!(text.unwrap(), format_float(*float));
        assert!(float.abs() > 9e18 || float_to_int64(*float) == Ok(float.round() as i64));
    }
}

#[test]
fn a_column_of_timestamps_is_cast_as_each_one_is() {
    let mut rng = rng();
    for zone in ["UTC", "+14", "-11", "America/New_York"].map(|name| TimeZone::parse(name).unwrap())
    {
        let spring = Timestamp::parse("2024-03-05", &zone).unwrap().0;
        for first in [Timestamp::MIN.0, spring, Timestamp::MAX.0 - 300 * MICROS_PER_HOUR] {
            for hours in [10, 300] {
                let moment = |_| first + rng.random_range(0..hours * MICROS_PER_HOUR);
                let array = Timestamp::array((0..200).map(moment).collect(), None);
                let dates = cast_array(&array, &Type::Timestamp, &Type::Date, true, &zone).unwrap();
                for row in 0..array.len() {
                    let expected = Timestamp::at(&array, row).to_datetime(&zone).ok();
                    let actual = dates.is_valid(row).then(|| Date::at(&dates, row));
                    assert_eq!(actual, expected.map(|local| local.date()));
                }
            }
        }
    }
}
