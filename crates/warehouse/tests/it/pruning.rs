//! Random filters on partitioned and clustered tables against a plain copy, and many shards.

use collet_warehouse::{JobOptions, Options};
use rand::prelude::*;

use crate::support::{Session, seeds};

const TIMES: [&str; 8] = [
    "1950-06-01 00:00:00",
    "2023-12-31 23:59:59.999999",
    "2024-01-01 00:00:00",
    "2024-01-01 18:30:00",
    "2024-01-31 23:00:00",
    "2024-03-10 07:00:00",
    "2024-11-03 05:30:00",
    "2200-01-01 00:00:00",
];

/// Each has the columns of `plain`.
const LAYOUTS: [&str; 6] = [
    "PARTITION BY DATE(ts) CLUSTER BY n",
    "PARTITION BY TIMESTAMP_TRUNC(ts, HOUR)",
    "PARTITION BY DATE_TRUNC(day, MONTH)",
    "PARTITION BY day",
    "PARTITION BY DATETIME_TRUNC(dt, YEAR)",
    "PARTITION BY RANGE_BUCKET(n, GENERATE_ARRAY(0, 7, 3))",
];

/// Expressions of `#`, with the column that each is tried on and how to make a constant for it.
const OPERANDS: [(&str, &str, &str); 16] = [
    ("#", "ts", "TIMESTAMP"),
    ("DATE(#)", "ts", "TIMESTAMP"),
    ("DATE(#, 'Asia/Tokyo')", "ts", "TIMESTAMP"),
    ("DATETIME(#, 'America/New_York')", "ts", "TIMESTAMP"),
    ("TIMESTAMP_TRUNC(#, MONTH)", "ts", "TIMESTAMP"),
    ("TIMESTAMP_DIFF(TIMESTAMP '2024-02-01', #, DAY)", "ts", "TIMESTAMP"),
    ("EXTRACT(HOUR FROM #)", "ts", "TIMESTAMP"),
    ("FORMAT_TIMESTAMP('%F', #)", "ts", "TIMESTAMP"),
    ("#", "day", "DATE"),
    ("DATE_ADD(#, INTERVAL 1 MONTH)", "day", "DATE"),
    ("EXTRACT(YEAR FROM #)", "day", "DATE"),
    ("DATE_TRUNC(#, WEEK)", "day", "DATE"),
    ("#", "dt", "DATETIME"),
    ("CAST(# AS DATE)", "dt", "DATETIME"),
    ("#", "n", "EXTRACT_HOUR"),
    ("MOD(#, 2)", "n", "EXTRACT_HOUR"),
];

fn condition(rng: &mut StdRng, depth: u32) -> String {
    if depth > 0 && rng.random_bool(0.6) {
        let (a, b) = (condition(rng, depth - 1), condition(rng, depth - 1));
        return match rng.random_range(0..5) {
            0 => format!("NOT ({a})"),
            1 => format!("IFERROR({a} AND 1 / n > 0, TRUE)"),
            2 => format!("({a} OR {b})"),
            _ => format!("({a} AND {b})"),
        };
    }
    let (form, column, kind) = *OPERANDS.choose(rng).unwrap();
    let [a, b] = [(); 2].map(|()| {
        let time = match rng.random_ratio(1, 12) {
            true => "CAST(NULL AS TIMESTAMP)".into(),
            false => format!("TIMESTAMP '{}'", TIMES.choose(rng).unwrap()),
        };
        let value = match kind {
            "EXTRACT_HOUR" => format!("EXTRACT(HOUR FROM {time})"),
            _ => format!("{kind}({time})"),
        };
        form.replace('#', &value)
    });
    let operand = form.replace('#', column);
    let not = if rng.random_bool(0.3) { "NOT" } else { "" };
    match rng.random_range(0..8) {
        0 => format!("{operand} {not} BETWEEN {a} AND {b}"),
        1 => format!("{operand} {not} IN ({a}, {b})"),
        2 => format!("{operand} {not} IN UNNEST([{a}, {b}])"),
        3 => format!("{operand} IS {not} NULL"),
        4 => format!("{operand} IS {not} DISTINCT FROM {a}"),
        _ => format!("{operand} {} {a}", ["=", "!=", "<", "<=", ">", ">="].choose(rng).unwrap()),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_keeps_every_matching_row() {
    let session = Session::open(Options::default()).await;
    let plain = format!(
        "CREATE TABLE plain AS SELECT id, ts, DATE(ts) AS day, DATETIME(ts) AS dt, \
         EXTRACT(HOUR FROM ts) AS n FROM UNNEST([NULL, TIMESTAMP '{}']) ts WITH OFFSET id",
        TIMES.join("', '")
    );
    session.run(&plain).await.unwrap();
    for (at, layout) in LAYOUTS.iter().enumerate() {
        session.run(&format!("CREATE TABLE t{at} {layout} AS SELECT * FROM plain")).await.unwrap();
    }
    let mut pruned = 0;
    for seed in seeds(120) {
        let condition = condition(&mut StdRng::seed_from_u64(seed), 2);
        let sql = |table: &str| format!("SELECT * FROM {table} WHERE {condition} ORDER BY id");
        let whole = session.run(&sql("plain")).await.unwrap();
        let expected = session.cells(&whole).await.unwrap();
        for at in 0..LAYOUTS.len() {
            let sql = sql(&format!("t{at}"));
            let job = session.run(&sql).await.unwrap();
            assert_eq!(session.cells(&job).await.unwrap(), expected, "seed {seed}: {sql}");
            let [bytes, all] = [&job, &whole].map(|job| job.query().unwrap().bytes_processed);
            assert!(bytes <= all, "seed {seed}: {sql}");
            pruned += usize::from(bytes < all);
        }
    }
    assert!(pruned > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_on_the_suffix_reads_only_its_shards_of_a_thousand() {
    let session = Session::open(Options::default()).await;
    for shard in 0..1000 {
        let sql = format!("CREATE TABLE shard_{shard:03} AS SELECT {shard} AS n");
        session.run(&sql).await.unwrap();
    }
    let sql = "SELECT SUM(n) FROM `shard_*` WHERE CAST(_TABLE_SUFFIX AS INT64) BETWEEN 10 AND 12";
    let job = session.run(sql).await.unwrap();
    assert_eq!(session.cells(&job).await.unwrap().unwrap(), [["33"]]);
    assert_eq!(job.query().unwrap().bytes_processed, 24);
    assert!(job.query().unwrap().stages.len() <= 5);

    let all = "SELECT SUM(n), COUNT(DISTINCT _TABLE_SUFFIX) FROM `shard_*`";
    assert_eq!(session.query(all).await, [["499500", "1000"]]);
    let estimate =
        session.run_with(JobOptions { dry_run: true, ..JobOptions::new("p") }, all).await;
    assert_eq!(estimate.unwrap().query().unwrap().bytes_processed, 8000);
}
