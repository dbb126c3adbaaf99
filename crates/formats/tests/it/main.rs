//! Tests that read files, as a load job does.

mod avro;
mod csv;
mod json;
mod orc;
mod parquet;
mod parts;
mod usual;

use std::io::Write;

use collet_formats::{ReadOptions, Source};
use collet_types::{Field, Result, TableSchema, TimeZone, Type, Value};

fn schema(fields: &[(&str, Type)]) -> TableSchema {
    TableSchema::new(fields.iter().map(|(name, ty)| Field::new(*name, ty)).collect())
}

/// The table as text: its fields, its rows, and how many rows were bad if any were.
fn load(
    content: impl AsRef<[u8]>,
    options: &ReadOptions,
    schema: Option<&TableSchema>,
) -> Result<String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    let source = Source {
        input: collet_formats::Input::file(file.path()).unwrap(),
        options: options.clone(),
    };
    let schema = match schema {
        Some(schema) => schema.clone(),
        None => source.detect()?.schema,
    };
    let fields = schema.fields.iter().map(|field| format!("{} {}", field.name, field.ty()));
    let mut lines = vec![fields.collect::<Vec<_>>().join(", ")];
    let types = schema.types();
    for mut part in source.read(&schema, 3)? {
        while let Some(batch) = part.next_batch()? {
            let batch = schema.conform(batch)?;
            for row in 0..batch.num_rows() {
                let cells = batch.columns().iter().zip(&types).map(|(column, ty)| {
                    Value::from_array(column, row, ty).display(&TimeZone::UTC).to_string()
                });
                lines.push(cells.collect::<Vec<_>>().join("|"));
            }
        }
        let bad = part.bad_records().count;
        lines.extend((bad > 0).then(|| format!("{bad} bad")));
    }
    Ok(lines.join("\n"))
}

#[track_caller]
fn assert_fails(outcome: Result<String>, parts: &[&str]) {
    let message = outcome.unwrap_err().message;
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn assert_damage_loses_no_rows(whole: &[u8], options: &ReadOptions, rows: usize) {
    use rand::{Rng, SeedableRng};
    let mut random = rand::rngs::StdRng::seed_from_u64(3);
    for _ in 0..300 {
        let mut damaged = whole.to_vec();
        damaged[random.random_range(0..whole.len())] = random.random();
        match load(damaged, options, None) {
            Ok(table) => assert!(table.lines().count() > rows, "{table}"),
            Err(error) => assert!(!error.message.contains("Internal"), "{error}"),
        }
    }
}
