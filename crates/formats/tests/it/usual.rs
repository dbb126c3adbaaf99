//! The short cuts for usual spellings give what the full parsers give.

use collet_formats::{CsvOptions, Format, JsonRows, ReadOptions, Spelling};
use collet_types::{TimeZone, Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::{load, schema};

fn mutated(text: &str, alphabet: &str, random: &mut StdRng) -> String {
    let (mut text, alphabet): (Vec<_>, Vec<_>) =
        (text.chars().collect(), alphabet.chars().collect());
    for _ in 0..random.random_range(0..3) {
        let (at, other) = (random.random_range(0..text.len()), *alphabet.choose(random).unwrap());
        match random.random_range(0..6) {
            0 => text.insert(at, other),
            1 => _ = text.remove(at),
            _ => text[at] = other,
        }
    }
    text.into_iter().collect()
}

/// A leading space keeps a value from the short cuts.
#[test]
fn values_are_read_as_with_padding() {
    let random = &mut StdRng::seed_from_u64(1);
    let zone = TimeZone::parse("America/New_York").unwrap();
    let spelling = Spelling::new(zone, [None; 4]).unwrap();
    let options = ReadOptions {
        spelling,
        max_bad_records: 1000,
        ..ReadOptions::new(Format::Csv(CsvOptions::default()))
    };
    for (ty, text) in [
        (Type::Int64, "-9223372036854775808"),
        (Type::Float64, "12.5e3"),
        (Type::Bool, "false"),
        (Type::Date, "2024-02-29"),
        (Type::Date, "0001-12-31"),
        (Type::Timestamp, "2024-03-10"),
        (Type::Timestamp, "2024-03-10 02:30:50"),
        (Type::Timestamp, "9998-12-31T23:59:59Z"),
    ] {
        let texts: Vec<_> = (0..400).map(|_| mutated(text, "00123456789-:.TZ +", random)).collect();
        let fields = schema(&[("v", ty)]);
        let read = |pad: &str| {
            let file: String = texts.iter().map(|text| format!("{pad}{text}\n")).collect();
            load(file, &options, Some(&fields)).unwrap()
        };
        assert_eq!(read(""), read(" "));
        assert!(read("").lines().count() > 100);
    }
}

/// A leading tab keeps an object from the short cut.
#[test]
fn objects_are_read_as_with_padding() {
    let random = &mut StdRng::seed_from_u64(2);
    let fields = schema(&[("a", Type::STRING), ("b", Type::STRING), ("c", Type::Json)]);
    let read = |json: &str| {
        let mut rows = JsonRows::new(&fields, true).unwrap();
        rows.push(json).ok()?;
        let (batch, _) = rows.finish().unwrap();
        let columns = batch.columns().iter().zip(fields.types());
        Some(columns.map(|(column, ty)| Value::from_array(column, 0, &ty)).collect::<Vec<_>>())
    };
    let objects = [
        r#"{"a":-10.5,"b":"a longer text, é","c":{"x":[1,"]"]}}"#,
        r#"{ "a" : true , "b" : "q\"\n", "c" : null, "d": 0 }"#,
        r#"{"\u0061":1e5,"b":false,"c":[],"":""}"#,
    ];
    let mut valid = 0;
    for _ in 0..5000 {
        let json = mutated(objects.choose(random).unwrap(), "\"\\{}[],: \t\u{1}01-.eEn¢", random);
        let row = read(&json);
        valid += usize::from(row.is_some());
        assert_eq!(row, read(&format!("\t{json}")), "{json}");
    }
    assert!((1000..4500).contains(&valid), "{valid}");
}
