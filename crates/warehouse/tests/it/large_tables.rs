//! Random queries give the same rows with and without optimization on a nested table of many
//! batches, which lies in both kinds of segment and is scanned in parallel.

use std::path::Path;

use collet_warehouse::Options;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Session, seeds};

/// The rows of each insert. The short ones stay inline, and the others become Parquet files.
const INSERTS: [(u32, u32); 5] =
    [(1, 30_000), (30_001, 30_040), (30_041, 66_000), (66_001, 66_003), (66_004, 66_100)];

const COLUMNS: &str = "n, NULLIF(MOD(n, 97), 5) AS k,
    IF(MOD(n, 11) = 0, NULL, STRUCT(NULLIF(MOD(n, 13), 2) AS x, CONCAT('tag ', MOD(n, 7)) AS tag)) AS s,
    ARRAY(SELECT AS STRUCT MOD(n * i, 5) AS v, IF(i = 2, NULL, CAST(i AS STRING)) AS name
          FROM UNNEST(GENERATE_ARRAY(1, MOD(n, 4))) AS i) AS items";

/// Each keeps the columns, and `items` a function of `n`. `?` is a digit.
const STEPS: [&str; 16] = [
    "WHERE n BETWEEN 2999? AND 3004? OR n > 6599?",
    "WHERE k IS NULL OR s.x > ?",
    "WHERE s.tag <> 'tag ?' AND IF(k = 0, TRUE, DIV(90, k) > ?)",
    "WHERE s IS NULL OR ARRAY_LENGTH(items) = 2",
    "AS t |> WHERE EXISTS(SELECT 1 FROM t.items WHERE v < ? AND name IS NULL)",
    "AS t |> WHERE k NOT IN (SELECT k FROM picks WHERE x > ? AND k IS NOT NULL)",
    "AS t |> SET k = (SELECT MAX(picks.k) FROM picks WHERE picks.x = t.s.x)",
    "JOIN picks USING (k) |> WHERE x < 1? |> SELECT n, k, s, items",
    "AS t |> FULL JOIN picks ON t.k = picks.k AND t.s.x < ? |> SELECT n, x AS k, s, items",
    "AS t |> LEFT JOIN facts AS f ON f.n = t.n + ? AND f.k < 40 |> SELECT t.n, t.k, f.s, t.items",
    "AS t |> LEFT JOIN t.items AS item ON item.v < ? |> SELECT n, item.v AS k, s, t.items",
    "SET k = SUM(s.x) OVER (PARTITION BY k ORDER BY n RANGE 20? PRECEDING)",
    "AGGREGATE MIN(n) AS n, ANY_VALUE(items HAVING MIN n) AS items GROUP BY k, s \
     |> SELECT n, k, s, items",
    "ORDER BY k DESC, n, s IS NULL, s.x, s.tag |> LIMIT 900? OFFSET ?",
    "UNION ALL (FROM facts |> WHERE s.x = ?)",
    "AS t |> WHERE EXISTS(SELECT 1 FROM UNNEST(GENERATE_ARRAY(?, 99, 2)) AS e WHERE e = t.k)",
];

/// Each reads other leaves.
const ENDINGS: [&str; 5] = [
    "SELECT n, k, s, items",
    "SELECT k, s.tag",
    "SELECT n, s IS NULL, (SELECT SUM(v) FROM UNNEST(items))",
    "CROSS JOIN UNNEST(items) AS item WITH OFFSET AS at_ |> SELECT n, at_, item.name",
    "AGGREGATE COUNT(DISTINCT k), SUM(s.x), MAX(items[SAFE_OFFSET(1)].v) GROUP BY s.tag",
];

/// Gives the number of rows, and a checksum that does not depend on their order.
fn query(seed: u64) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let mut steps = vec![STEPS[seed as usize % STEPS.len()], STEPS.choose(&mut random).unwrap()];
    steps.push(ENDINGS.choose(&mut random).unwrap());
    let digit = |c| if c == '?' { random.random_range('0'..='9') } else { c };
    let steps: String = steps.join(" |> ").chars().map(digit).collect();
    format!(
        "SELECT COUNT(*), SUM(FARM_FINGERPRINT(TO_JSON_STRING(r)) >> 24) FROM (FROM facts |> {steps}) r"
    )
}

async fn open(folder: &Path, optimize: bool) -> Session {
    Session::open(Options { data_dir: Some(folder.into()), optimize, ..Options::default() }).await
}

/// Opens the warehouse anew, so that the first reads come from its files.
async fn answers(folder: &Path, optimize: bool) -> Vec<Vec<Vec<String>>> {
    let (session, mut answers) = (open(folder, optimize).await, Vec::new());
    for seed in seeds(STEPS.len() as u64) {
        answers.push(session.query(&query(seed)).await);
    }
    session.warehouse.close().await.unwrap();
    answers
}

#[tokio::test]
async fn optimizing_changes_no_answer() {
    let folder = tempfile::tempdir().unwrap();
    let session = open(folder.path(), true).await;
    for (first, last) in INSERTS {
        let verb = if first == 1 { "CREATE TABLE facts AS" } else { "INSERT facts" };
        let rows = format!("SELECT {COLUMNS} FROM UNNEST(GENERATE_ARRAY({first}, {last})) AS n");
        session.run(&format!("{verb} {rows}")).await.unwrap();
    }
    let picks = "CREATE TABLE picks AS SELECT NULLIF(k, 9) AS k, MOD(k, 13) AS x \
                 FROM UNNEST(GENERATE_ARRAY(0, 120, 3)) AS k";
    session.run(picks).await.unwrap();
    session.warehouse.close().await.unwrap();
    drop(session);
    assert!(folder.path().join("segments").read_dir().unwrap().count() >= 2);

    let (plain, optimized) =
        (answers(folder.path(), false).await, answers(folder.path(), true).await);
    for (seed, (plain, optimized)) in seeds(STEPS.len() as u64).zip(plain.iter().zip(&optimized)) {
        assert_eq!(plain, optimized, "seed {seed}: {}", query(seed));
    }
}
