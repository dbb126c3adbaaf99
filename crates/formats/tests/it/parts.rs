//! Text that is read in any number of parts gives what one part gives, as does detecting on the way.

use collet_formats::{CsvOptions, Format, Input, Part, ReadOptions, Source};
use collet_types::{Result, TableSchema, Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::{gzip, schema};

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    schema: String,
    notes: Vec<collet_formats::Note>,
    rows: Vec<Vec<Value>>,
    bad_rows: u64,
    first_bad_rows: Vec<String>,
}

/// The outcome, and how many parts gave it.
fn load(source: &Source, given: &TableSchema, threads: usize) -> Result<(Outcome, usize)> {
    let mut source = source.clone();
    (source.options.least_part_bytes, source.options.detection_threads) = (1, threads);
    let (mut notes, mut schema) = (Vec::new(), given.clone());
    if source.options.autodetect {
        let detected = source.detect()?;
        (schema, notes) = (detected.schema, detected.notes);
    }
    let parts = source.read(&schema, threads)?;
    let count = parts.len();
    Ok((Outcome { notes, ..read(&schema, parts)? }, count))
}

/// The outcome of one pass under a guessed schema, if the guess holds.
fn load_guessing(source: &Source, random: &mut StdRng) -> Option<Outcome> {
    let mut source = source.clone();
    source.options.least_part_bytes = 1;
    source.options.sample_bytes = random.random_range(0..=source.input.size / 2);
    let schema = source.guess_schema()?;
    let (parts, detection) = source.read_detecting(&schema, random.random_range(1..5)).ok()?;
    let outcome = read(&schema, parts).ok()?;
    let whole = detection.finish()?;
    assert_eq!(whole.schema, source.detect().unwrap().schema);
    (whole.schema == schema).then_some(Outcome { notes: whole.notes, ..outcome })
}

fn read(schema: &TableSchema, parts: Vec<Box<dyn Part>>) -> Result<Outcome> {
    let types = schema.types();
    let mut outcome = Outcome { schema: format!("{schema:?}"), ..Outcome::default() };
    // Last to first, so that a later fault is met before an earlier one.
    for mut part in parts.into_iter().rev() {
        let mut rows = Vec::new();
        while let Some(batch) = part.next_batch()? {
            rows.extend((0..batch.num_rows()).map(|row| {
                let columns = batch.columns().iter().zip(&types);
                columns.map(|(column, ty)| Value::from_array(column, row, ty)).collect::<Vec<_>>()
            }));
        }
        let bad = part.bad_records();
        outcome.rows.splice(..0, rows);
        outcome.bad_rows += bad.count;
        outcome.first_bad_rows.splice(..0, bad.examples.into_iter().map(|error| error.message));
    }
    outcome.first_bad_rows.truncate(5);
    Ok(outcome)
}

/// Files are made of `top`, then mostly `usual` lines with a few `odd` ones.
fn compare(
    format: impl Fn(&mut StdRng) -> Format,
    given: &TableSchema,
    top: &str,
    usual: &[&str],
    odd: &[&[u8]],
) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut loaded_in_parts, mut failed, mut guessed) = (0, 0, 0);
    for seed in 0..200 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut bytes = [["", "\u{feff}"].choose(random).unwrap(), top].concat().into_bytes();
        for _ in 0..random.random_range(0..25) {
            let usual = usual.choose(random).unwrap().as_bytes();
            bytes.extend(if random.random_ratio(1, 8) {
                odd.choose(random).unwrap()
            } else {
                usual
            });
            bytes.extend(["\n", "\n", "\r\n", "\r", "\n\n"].choose(random).unwrap().bytes());
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        std::fs::write(&file, if seed % 20 == 0 { gzip(&text) } else { bytes }).unwrap();
        let options = ReadOptions {
            autodetect: random.random(),
            max_bad_records: *[0, 2, 100].choose(random).unwrap(),
            ..ReadOptions::new(format(random))
        };
        let source = Source { input: Input::file(file.path()).unwrap(), options };
        let one = load(&source, given, 1).map(|(outcome, _)| outcome);
        let several = load(&source, given, random.random_range(2..12));
        loaded_in_parts += usize::from(matches!(several, Ok((_, 2..))));
        failed += usize::from(several.is_err());
        assert_eq!(several.map(|(outcome, _)| outcome), one, "seed {seed}: {text:?}");
        if let Some(outcome) = load_guessing(&source, random).filter(|_| source.options.autodetect)
        {
            guessed += 1;
            assert_eq!(Ok(outcome), one, "seed {seed}: {text:?}");
        }
    }
    assert!(guessed > 5, "{guessed}");
    assert!(loaded_in_parts > 40 && failed > 10, "{loaded_in_parts} and {failed}");
}

#[test]
fn csv_in_parts_is_read_as_in_one() {
    let format = |random: &mut StdRng| {
        Format::Csv(CsvOptions {
            skip_leading_rows: [None, Some(2), Some(2)][random.random_range(0..3)],
            allow_quoted_newlines: random.random(),
            ..CsvOptions::default()
        })
    };
    compare(
        format,
        &schema(&[("n", Type::Int64), ("s", Type::STRING)]),
        "A title\nn,s\n",
        &["1,é𝄞", "22,\"a\"\"b\"", "3,5\" disk", "4,\"x\n5,y\n\"", "-5,", "6, \"p\r\nq\" "],
        &[
            b"x,y",
            b"1.5,z",
            b"007,z",
            b"1",
            b"1,2,3",
            b"1,\"a\"b",
            b"1,\"",
            b",",
            b"1,\xff",
            b"\xef\xbb\xbf1,a",
        ],
    );
}

/// Lines that fit inside quotes and outside them leave a cut to a walk from the top.
#[test]
fn csv_with_misleading_quotes_is_read_as_in_one() {
    compare(
        |_| Format::Csv(CsvOptions { allow_quoted_newlines: true, ..CsvOptions::default() }),
        &schema(&[("n", Type::Int64), ("s", Type::STRING)]),
        "",
        &["1,a", "2,b", "3,\"\n4,c\n5,\"\"\n6,\""],
        &[b"7,\"", b"8,\"d\"", b"x,y"],
    );
}

#[test]
fn json_in_parts_is_read_as_in_one() {
    let record = Type::structure([collet_types::StructField::new("p", Type::Float64)]);
    compare(
        |_| Format::JsonLines,
        &schema(&[("n", Type::Int64), ("s", Type::STRING), ("o", Type::array(record))]),
        "",
        &[
            r#"{"n": 1, "s": "é"}"#,
            r#"{"o": [{"p": 1}, {}], "N": 2}"#,
            r#"{"O": [{"P": 1.5}]}"#,
            "{}",
        ],
        &[
            br#"{"n": 2.5, "late": "2020-01-02"}"#,
            br#"{"n": "007"}"#,
            br#"{"s": "x", "o": [{"p": 1}, {"p": "1,5"}]}"#,
            br#"{"o": {"p": 1}, "after": 1}"#,
            br#"{"s": {"x": 1}}"#,
            br#"{"n": 1, "s"#,
            b"\xff",
        ],
    );
}
