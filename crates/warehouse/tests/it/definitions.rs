//! Definitions under races, as the `ddl` column gives them back, and under random changes.

use collet_definitions::TableDefinition;
use collet_types::DatasetName;
use collet_warehouse::{DdlOperation, Options};
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{Session, seeds};

async fn definition(session: &Session, table: &str) -> TableDefinition {
    let name = DatasetName::new("p", "d").table(table);
    let table = session.warehouse.table(&session.principal, &name).await.unwrap();
    TableDefinition::clone(&table.definition)
}

#[tokio::test(flavor = "multi_thread")]
async fn one_of_several_racing_creations_wins_and_the_rest_skip() {
    let session = Session::open(Options::default()).await;
    let sql = "CREATE TABLE IF NOT EXISTS t AS SELECT x FROM UNNEST(GENERATE_ARRAY(1, 20000)) x";
    let jobs = join_all((0..8).map(|_| session.run(sql))).await;
    let operations =
        jobs.into_iter().map(|job| job.unwrap().query().unwrap().ddl.clone().unwrap().operation);
    assert_eq!(operations.filter(|done| *done == DdlOperation::Create).count(), 1);
    assert_eq!(session.query("SELECT COUNT(*) FROM t").await, [["20000"]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_alterations_all_take_effect() {
    let session = Session::open(Options::default()).await;
    session.run("CREATE TABLE t (x INT64)").await.unwrap();
    let statements: Vec<_> =
        (0..8).map(|n| format!("ALTER TABLE t ADD COLUMN c{n} INT64")).collect();
    for job in join_all(statements.iter().map(|sql| session.run(sql))).await {
        job.unwrap();
    }
    assert_eq!(definition(&session, "t").await.schema.fields.len(), 9);
}

#[tokio::test]
async fn the_ddl_column_recreates_each_kind_of_table() {
    let session = Session::open(Options::default()).await;
    session.run("CREATE TABLE parent (id INT64 PRIMARY KEY NOT ENFORCED)").await.unwrap();
    session.run("ALTER SCHEMA d SET DEFAULT COLLATE 'und:ci'").await.unwrap();
    let partitioned =
        |key| format!("TABLE t (d DATE, s TIMESTAMP, c DATETIME, n INT64) PARTITION BY {key}");
    let keys = [
        "d",
        "DATE_TRUNC(d, MONTH)",
        "DATE(s)",
        "TIMESTAMP_TRUNC(s, HOUR)",
        "DATE(c)",
        "DATETIME_TRUNC(c, YEAR)",
        "_PARTITIONDATE",
        "TIMESTAMP_TRUNC(_PARTITIONTIME, MONTH)",
        "RANGE_BUCKET(n, GENERATE_ARRAY(-5, 100, 7))",
    ];
    let others = [
        "TABLE t (
           id INT64 PRIMARY KEY NOT ENFORCED NOT NULL REFERENCES parent (id) NOT ENFORCED,
           `select` STRING(5) COLLATE '' DEFAULT 'a\"b' NOT NULL OPTIONS (description = 'It\\'s'),
           day DATE DEFAULT CURRENT_DATE,
           lines ARRAY<STRUCT<name STRING NOT NULL, price NUMERIC(5, 2)>> DEFAULT [],
           stay RANGE<DATE>,
           CONSTRAINT named FOREIGN KEY (id) REFERENCES parent (id) NOT ENFORCED
         ) DEFAULT COLLATE 'und:ci' PARTITION BY day CLUSTER BY id, `select`
         OPTIONS (
           expiration_timestamp = '2999-01-01 00:00:00.123', partition_expiration_days = 1 / 3,
           require_partition_filter = TRUE, default_rounding_mode = 'ROUND_HALF_EVEN',
           enable_change_history = TRUE, enable_fine_grained_mutations = TRUE,
           max_staleness = INTERVAL 90 MINUTE, friendly_name = 'T', description = 'One\\ntwo',
           labels = [('a', 'b'), ('c', '')], tags = [('1/env', 'test')]
         )",
        "VIEW t (a OPTIONS (description = 'A'), b) OPTIONS (labels = [('a', 'b')]) AS SELECT 1, 'x'",
        "TABLE t (s STRING) DEFAULT COLLATE ''",
        "MATERIALIZED VIEW t CLUSTER BY id
         OPTIONS (enable_refresh = FALSE, refresh_interval_minutes = 2.5, description = 'M')
         AS SELECT id, COUNT(*) AS n FROM d.parent GROUP BY id",
        "SNAPSHOT TABLE t CLONE parent OPTIONS (description = 'S')",
        "VIEW t AS SELECT id FROM d.parent -- Every one",
    ];
    for creation in keys.map(partitioned).into_iter().chain(others.map(String::from)) {
        let drop = format!("DROP {} t", creation.split(" t ").next().unwrap());
        session.run(&format!("CREATE {creation}")).await.unwrap();
        let before = definition(&session, "t").await;
        let ddl = "SELECT ddl FROM d.INFORMATION_SCHEMA.TABLES WHERE table_name = 't'";
        let ddl = session.query(ddl).await.remove(0).remove(0);
        session.run(&drop).await.unwrap();
        session.run(&ddl).await.unwrap();
        assert_eq!(definition(&session, "t").await, before, "{ddl}");
        session.run(&drop).await.unwrap();
    }
}

/// Few names, so that dropped and renamed ones come back.
#[tokio::test]
async fn rows_follow_their_columns_through_random_alterations() {
    const TYPES: [&str; 4] = ["INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64"];
    struct Column {
        name: String,
        ty: usize,
        cells: Vec<String>,
    }
    for seed in seeds(4) {
        let (mut random, session) =
            (StdRng::seed_from_u64(seed), Session::open(Options::default()).await);
        session.run("CREATE TABLE t (id INT64)").await.unwrap();
        let (mut columns, mut rows) = (Vec::<Column>::new(), 0);
        for _ in 0..40 {
            let [name, other] = [(); 2].map(|()| format!("c{}", random.random_range(0..4)));
            let at = columns.iter().position(|column| column.name == name);
            let (sql, is_allowed) = match (random.random_range(0..4), at) {
                (0, _) => {
                    let mut values = vec![rows.to_string()];
                    for column in &mut columns {
                        values.push(random.random_range(0..1000).to_string());
                        column.cells.extend(values.last().cloned());
                    }
                    rows += 1;
                    (format!("INSERT t VALUES ({})", values.join(", ")), true)
                }
                (_, None) => {
                    let cells = vec!["NULL".into(); rows];
                    columns.push(Column { name: name.clone(), ty: 0, cells });
                    (format!("ALTER TABLE t ADD COLUMN {name} INT64"), true)
                }
                (1, Some(at)) => {
                    columns.remove(at);
                    (format!("ALTER TABLE t DROP COLUMN {name}"), true)
                }
                (2, Some(at)) => {
                    let is_free =
                        name == other || columns.iter().all(|column| column.name != other);
                    if is_free {
                        columns[at].name = other.clone();
                    }
                    (format!("ALTER TABLE t RENAME COLUMN {name} TO {other}"), is_free)
                }
                (_, Some(at)) => {
                    let (from, to) = (columns[at].ty, random.random_range(0..TYPES.len()));
                    let is_wider = from == to || (from < to && TYPES[from] != "BIGNUMERIC");
                    columns[at].ty = if is_wider { to } else { from };
                    (
                        format!("ALTER TABLE t ALTER COLUMN {name} SET DATA TYPE {}", TYPES[to]),
                        is_wider,
                    )
                }
            };
            assert_eq!(session.run(&sql).await.is_ok(), is_allowed, "seed {seed}: {sql}");
            let names: String = columns.iter().map(|column| format!(", {}", column.name)).collect();
            let row = |id: usize| -> Vec<String> {
                let cells = columns.iter().map(|column| column.cells[id].clone());
                [id.to_string()].into_iter().chain(cells).collect()
            };
            let found = session.query(&format!("SELECT id{names} FROM t ORDER BY id")).await;
            assert_eq!(found, (0..rows).map(row).collect::<Vec<_>>(), "seed {seed}: {sql}");
        }
    }
}
