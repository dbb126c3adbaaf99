//! Constant arguments open short cuts. The same arguments as columns take the general path.

use collet_functions::{Argument, Datum, ResolvedArgument, is_date_part_position, resolve};
use collet_types::{
    DateTime, Interval, MICROS_PER_DAY, TimeZone, Timestamp, Type, Value, values_to_array,
};
use rand::prelude::*;

use crate::run;

const ROWS: usize = 100;
const ZONES: [&str; 4] = ["UTC", "-03:30", "America/Sao_Paulo", "Australia/Lord_Howe"];
const PARTS: [&str; 8] = ["SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "QUARTER", "YEAR"];

type Column = (Type, Vec<Value>);

fn text(text: &str) -> Column {
    (Type::STRING, vec![Value::String(text.into())])
}

fn integer(number: i64) -> Column {
    (Type::Int64, vec![Value::Int64(number)])
}

fn column(ty: Type, random: &mut StdRng, value: impl Fn(&mut StdRng) -> Value) -> Column {
    let row = |_| if random.random_bool(0.1) { Value::Null } else { value(random) };
    (ty, (0..ROWS).map(row).collect())
}

/// An argument of one value is a constant.
fn assert_paths_agree(name: &str, given: &[&Column]) {
    let argument = |(index, (ty, values)): (usize, &&Column)| match values.as_slice() {
        [value] => Argument {
            date_part: value
                .as_str()
                .filter(|_| is_date_part_position(name, index))
                .map(Into::into),
            ..Argument::of_literal(value.clone(), ty.clone())
        },
        _ => Argument::of_type(ty.clone()),
    };
    let call = resolve(name, &given.iter().enumerate().map(argument).collect::<Vec<_>>()).unwrap();
    let datum = |(index, resolved): (usize, &ResolvedArgument)| match (given.get(index), resolved) {
        (Some((ty, values)), _) if values.len() > 1 => Datum::Column(values_to_array(values, ty)),
        (Some((ty, values)), _) => Datum::Constant(values_to_array(values, ty)),
        (None, ResolvedArgument::Default { value, ty }) => Datum::Constant(value.to_array(ty)),
        (None, _) => unreachable!(),
    };
    let args: Vec<_> = call.args.iter().enumerate().map(datum).collect();
    let spread = |arg: &Datum| Datum::Column(arg.clone().into_column(ROWS).unwrap());
    let columns: Vec<_> = args.iter().map(spread).collect();
    for safe in [false, true] {
        let [short, general] = [&args, &columns].map(|args| run(&call, args, ROWS, safe));
        assert!(short == general, "{name} of {given:?}");
    }
}

#[test]
fn of_dates_and_times() {
    let mut random = StdRng::seed_from_u64(1);
    let starts = ["0001-01-01", "1969-12-25", "2017-10-10", "2018-03-25", "9999-12-01"];
    for (start, days) in starts.iter().flat_map(|start| [(start, 1), (start, 30)]) {
        let start = Timestamp::parse(start, &TimeZone::UTC).unwrap().0;
        let micros = |random: &mut StdRng| start + random.random_range(0..days * MICROS_PER_DAY);
        let moments =
            column(Type::Timestamp, &mut random, |r| Value::Timestamp(Timestamp(micros(r))));
        let dates = column(Type::Date, &mut random, |r| Value::Date(DateTime(micros(r)).date()));
        let counts = column(Type::Int64, &mut random, |r| Value::Int64(r.random_range(-40..40)));
        let origin = (Type::Timestamp, vec![Value::Timestamp(Timestamp(start))]);
        for zone in &ZONES.map(text) {
            assert_paths_agree("DATE", &[&moments, zone]);
            assert_paths_agree("DATETIME", &[&moments, zone]);
            for part in &PARTS.map(text) {
                assert_paths_agree("TIMESTAMP_TRUNC", &[&moments, part, zone]);
                assert_paths_agree("$EXTRACT", &[&moments, part, zone]);
            }
            for format in &["%Y-%m", "%A, %F %Z", "%d %p", "%R", "%s", "%E3S"].map(text) {
                assert_paths_agree("FORMAT_TIMESTAMP", &[format, &moments, zone]);
            }
        }
        for (days, micros) in [(0, 900_000_000), (2, 0), (-1, 0), (1, 5)] {
            let step =
                (Type::Interval, vec![Value::Interval(Interval { months: 0, days, micros })]);
            assert_paths_agree("TIMESTAMP_BUCKET", &[&moments, &step]);
            assert_paths_agree("TIMESTAMP_BUCKET", &[&moments, &step, &origin]);
            assert_paths_agree("DATE_BUCKET", &[&dates, &step]);
            assert_paths_agree("$ADD", &[&moments, &step]);
            assert_paths_agree("$SUBTRACT", &[&moments, &step]);
        }
        for part in &PARTS.map(text)[..4] {
            assert_paths_agree("TIMESTAMP_SUB", &[&moments, &counts, part]);
            assert_paths_agree("TIMESTAMP_DIFF", &[&moments, &origin, part]);
        }
        for part in &PARTS.map(text)[3..] {
            assert_paths_agree("DATE_ADD", &[&dates, &counts, part]);
            assert_paths_agree("DATE_TRUNC", &[&dates, part]);
        }
    }
}

#[test]
fn of_strings() {
    let mut random = StdRng::seed_from_u64(1);
    let texts = column(Type::STRING, &mut random, |random| {
        let size = random.random_range(0..40);
        Value::String(
            (0..size).map(|_| *['a', 'a', 'b', 'B', 'é'].choose(random).unwrap()).collect(),
        )
    });
    for needle in &["", "b", "aab", "aéa", "BaaB"].map(text) {
        for name in ["STRPOS", "INSTR", "CONTAINS_SUBSTR"] {
            assert_paths_agree(name, &[&texts, needle]);
        }
        assert_paths_agree("INSTR", &[&texts, needle, &integer(1), &integer(2)]);
    }
    for pattern in &["aab", "(aab)?B", "(?:aab)+.$", "aab|BB", "(?i)aab", "^aab", "("].map(text) {
        assert_paths_agree("REGEXP_CONTAINS", &[&texts, pattern]);
    }
}

#[test]
fn of_integer_division() {
    let mut random = StdRng::seed_from_u64(1);
    for bits in [8, 32, 33, 63] {
        for sign in [1, -1] {
            let draw =
                |r: &mut StdRng| Value::Int64(sign * (r.random::<u64>() >> (64 - bits)) as i64);
            let numbers = column(Type::Int64, &mut random, draw);
            for divisor in &[-3, 0, 1, 2, 7, 100, (1 << 32) - 1, 1 << 32].map(integer) {
                assert_paths_agree("DIV", &[&numbers, divisor]);
                assert_paths_agree("MOD", &[&numbers, divisor]);
            }
        }
    }
}
