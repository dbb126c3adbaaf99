//! A load that guesses its schema from the start of its file ends as one that detects first.

use std::path::Path;

use collet_formats::{CsvOptions, Format, ReadOptions};
use collet_types::DatasetName;
use collet_warehouse::{
    Destination, JobOptions, LoadFile, LoadRequest, Options, Statistics, WriteDisposition,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Session, seeds};

/// For each kind of column, a usual value and then odd ones, as JSON.
const COLUMNS: [&[&str]; 5] = [
    &["1", "2.5", "\"007\"", "\"x\"", "null", "12345678901234567890"],
    &["\"2024-01-31\"", "\"2024-01-31 12:00:00\"", "\"31/01/2024\""],
    &["null", "1", "true", "[1]"],
    &["true", "1", "\"no\""],
    &["\"text\"", "5", "1,\"late\":2"],
];

fn random_file(is_csv: bool, random: &mut StdRng) -> String {
    let mut file = String::from(if is_csv { "c0,c1,c2,c3,c4\n" } else { "" });
    for _ in 0..20 {
        let cells = COLUMNS.iter().enumerate().map(|(index, values)| {
            let value =
                if random.random_ratio(1, 40) { values.choose(random).unwrap() } else { values[0] };
            if is_csv { value.replace("null", "") } else { format!("\"c{index}\":{value}") }
        });
        let row = cells.collect::<Vec<_>>().join(",");
        file += &if is_csv { format!("{row}\n") } else { format!("{{{row}}}\n") };
    }
    file
}

/// The job's error and statistics, and what the table then holds.
async fn load(path: &Path, options: ReadOptions, write: WriteDisposition, exists: bool) -> String {
    let session = Session::open(Options::default()).await;
    if exists {
        session.run("CREATE TABLE t AS SELECT 'old' AS c0").await.unwrap();
    }
    let mut destination = Destination::new(DatasetName::new("p", "d").table("t"), write);
    destination.updates.addition = write == WriteDisposition::Append;
    let request =
        LoadRequest { options, schema: None, destination, create_dataset: false, session: None };
    let file = LoadFile::Local(path.into());
    let started =
        session.warehouse.start_load(&session.principal, JobOptions::new("p"), request, file);
    let job = started.await.unwrap().done().await;
    let Statistics::Load(statistics) = &job.statistics else { panic!("it is no load") };
    let columns = session
        .query("SELECT column_name, data_type FROM d.INFORMATION_SCHEMA.COLUMNS ORDER BY 1")
        .await;
    let rows = match columns.is_empty() {
        true => Vec::new(),
        false => session.query("SELECT TO_JSON_STRING(t) FROM t ORDER BY 1").await,
    };
    format!("{:?} {statistics:?} {columns:?} {rows:?}", job.error)
}

#[tokio::test]
async fn a_guess_changes_no_outcome() {
    let (file, mut loaded) = (tempfile::NamedTempFile::new().unwrap(), 0);
    for seed in seeds(40) {
        let random = &mut StdRng::seed_from_u64(seed);
        let is_csv = random.random();
        let text = random_file(is_csv, random);
        std::fs::write(&file, &text).unwrap();
        let format = if is_csv { Format::Csv(CsvOptions::default()) } else { Format::JsonLines };
        let (max_bad_records, exists) = (random.random_range(0..2), random.random());
        let write =
            if random.random() { WriteDisposition::Append } else { WriteDisposition::Truncate };
        let options = |sample_bytes| ReadOptions {
            autodetect: true,
            max_bad_records,
            least_part_bytes: 1,
            sample_bytes,
            ..ReadOptions::new(format.clone())
        };
        let in_two_passes = load(file.path(), options(u64::MAX), write, exists).await;
        loaded += usize::from(in_two_passes.starts_with("None"));
        assert_eq!(
            load(file.path(), options(100), write, exists).await,
            in_two_passes,
            "seed {seed}: {text}"
        );
    }
    assert!(loaded > 20, "{loaded}");
}
