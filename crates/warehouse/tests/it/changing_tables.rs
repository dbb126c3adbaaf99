//! Seeded histories of DML, transactions, compaction, clones, snapshots, repartitioning, UNDROP
//! and restarts. Every table, today, at earlier times and by its changes, must agree with a list
//! of rows.

use std::collections::BTreeMap;

use collet_types::Timestamp;
use collet_warehouse::Options;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use crate::support::{Session, seeds};

const TABLES: [&str; 3] = ["a", "b", "c"];
const PARTITIONINGS: [&str; 5] = [
    "",
    "day",
    "DATE_TRUNC(day, MONTH)",
    "RANGE_BUCKET(k, GENERATE_ARRAY(0, 30, 10))",
    "RANGE_BUCKET(id, GENERATE_ARRAY(0, 100000, 20000))",
];
const CLUSTERINGS: [&str; 3] = ["", "k", "day, note"];
const DAYS: i64 = 3;
const KEYS: i64 = 40;

#[derive(Clone, Copy, Debug)]
struct Row {
    k: Option<i64>,
    /// In steps of twenty days.
    day: i64,
    /// The length of its note.
    note: i64,
}

/// By id.
type Rows = BTreeMap<i64, Row>;

type Test = Box<dyn Fn(i64, &Row) -> bool>;

struct World {
    rng: StdRng,
    session: Session,
    tables: BTreeMap<&'static str, Rows>,
    snapshots: Vec<Rows>,
    /// What a table held at a time.
    past: Vec<(&'static str, Timestamp, Rows)>,
    next_id: i64,
}

/// The row that a statement makes of an id, in SQL and in the model.
fn made_of(id: &str) -> String {
    format!(
        "{id} AS id, NULLIF(MOD({id} * 7, {KEYS}), 0) AS k, \
         DATE_FROM_UNIX_DATE(20 * MOD({id}, {DAYS})) AS day, REPEAT('x', MOD({id}, 5) * 100) AS note"
    )
}

fn made(id: i64) -> Row {
    Row { k: Some(id * 7 % KEYS).filter(|k| *k != 0), day: id % DAYS, note: id % 5 * 100 }
}

fn as_of(time: Timestamp) -> String {
    format!("FOR SYSTEM_TIME AS OF TIMESTAMP_MICROS({})", time.0)
}

impl World {
    async fn run(&self, sql: String) {
        println!("{sql};");
        self.session.run(&sql).await.unwrap();
    }

    fn condition(&mut self) -> (String, Test) {
        let (n, id) = (self.rng.random_range(0..KEYS), self.rng.random_range(0..=self.next_id));
        let day = n % DAYS;
        match self.rng.random_range(0..6) {
            0 => (format!("k < {n}"), Box::new(move |_, row| row.k.is_some_and(|k| k < n))),
            1 => (format!("k = {n}"), Box::new(move |_, row| row.k == Some(n))),
            2 => ("k IS NULL".into(), Box::new(|_, row| row.k.is_none())),
            3 => (
                format!("day = DATE_FROM_UNIX_DATE({})", 20 * day),
                Box::new(move |_, row| row.day == day),
            ),
            4 => (
                format!("id BETWEEN {id} AND {id} + 50"),
                Box::new(move |own, _| (id..=id + 50).contains(&own)),
            ),
            _ => (format!("MOD(id, 7) = {}", n % 7), Box::new(move |id, _| id % 7 == n % 7)),
        }
    }

    fn layout(&mut self) -> [&'static str; 2] {
        [&PARTITIONINGS[..], &CLUSTERINGS].map(|choices| *choices.choose(&mut self.rng).unwrap())
    }

    fn rows(&mut self, table: &'static str) -> &mut Rows {
        self.tables.get_mut(table).unwrap()
    }

    async fn create(&mut self, table: &'static str) {
        let clause =
            |words, by: &str| if by.is_empty() { "".into() } else { format!("{words} {by}") };
        let [partitioning, clustering] = self.layout();
        let layout = [clause("PARTITION BY", partitioning), clause("CLUSTER BY", clustering)];
        let columns = "id INT64, k INT64, day DATE, note STRING";
        let (layout, options) = (layout.join(" "), "OPTIONS (enable_change_history = TRUE)");
        self.run(format!("CREATE TABLE {table} ({columns}) {layout} {options}")).await;
        self.tables.insert(table, Rows::new());
    }

    async fn insert(&mut self, table: &'static str, count: i64) {
        let ids = self.next_id..self.next_id + count;
        self.next_id = ids.end;
        let source = format!("UNNEST(GENERATE_ARRAY({}, {})) n", ids.start, ids.end - 1);
        self.run(format!("INSERT {table} SELECT {} FROM {source}", made_of("n"))).await;
        self.rows(table).extend(ids.map(|id| (id, made(id))));
    }

    async fn update(&mut self, table: &'static str) {
        let (condition, holds) = self.condition();
        let day = format!("DATE_FROM_UNIX_DATE(MOD(UNIX_DATE(day) + 20, {}))", 20 * DAYS);
        let changes = format!("k = MOD(k + 13, {KEYS}), day = {day}, note = note || 'x'");
        self.run(format!("UPDATE {table} SET {changes} WHERE {condition}")).await;
        for (_, row) in self.rows(table).iter_mut().filter(|(id, row)| holds(**id, row)) {
            let k = row.k.map(|k| (k + 13) % KEYS);
            *row = Row { k, day: (row.day + 1) % DAYS, note: row.note + 1 };
        }
    }

    async fn merge(&mut self, table: &'static str) {
        let first = self.rng.random_range(0..=self.next_id);
        self.next_id = self.next_id.max(first + 20);
        let source = format!("UNNEST(GENERATE_ARRAY({first}, {first} + 19)) n");
        self.run(format!(
            "MERGE {table} t USING (SELECT {} FROM {source}) s ON t.id = s.id \
             WHEN MATCHED AND t.k > 30 THEN DELETE WHEN MATCHED THEN UPDATE SET k = 35 \
             WHEN NOT MATCHED THEN INSERT ROW",
            made_of("n")
        ))
        .await;
        let rows = self.rows(table);
        for id in first..first + 20 {
            match rows.get(&id).copied() {
                Some(row) if row.k > Some(30) => rows.remove(&id),
                Some(row) => rows.insert(id, Row { k: Some(35), ..row }),
                None => rows.insert(id, made(id)),
            };
        }
    }

    /// From another table as it is or as it was.
    async fn clone_into(&mut self, table: &'static str) {
        let others = self.past.iter().filter(|(source, ..)| *source != table);
        let Some((source, time, then)) = others.choose(&mut self.rng).cloned() else { return };
        let (when, rows) = match self.rng.random_bool(0.5) {
            true => (as_of(time), then),
            false => (String::new(), self.tables[source].clone()),
        };
        self.run(format!("DROP TABLE {table}")).await;
        self.run(format!("CREATE TABLE {table} CLONE {source} {when}")).await;
        self.tables.insert(table, rows);
    }

    /// Moves rows to another table and deletes some that it has just added, or rolls that back.
    async fn transact(&mut self, from: &'static str) {
        let to = TABLES.into_iter().filter(|to| *to != from).choose(&mut self.rng).unwrap();
        let ((moved, moves), (dropped, drops)) = (self.condition(), self.condition());
        let commits = self.rng.random_bool(0.7);
        self.run(format!(
            "BEGIN TRANSACTION; \
             DELETE {to} WHERE id IN (SELECT id FROM {from} WHERE {moved}); \
             INSERT {to} SELECT * FROM {from} WHERE {moved}; DELETE {from} WHERE {moved}; \
             DELETE {to} WHERE {dropped}; {}",
            if commits { "COMMIT" } else { "ROLLBACK" }
        ))
        .await;
        if commits {
            let rows: Rows = self.rows(from).extract_if(.., |id, row| moves(*id, row)).collect();
            self.rows(to).extend(rows);
            self.rows(to).retain(|id, row| !drops(*id, row));
        }
        self.check(to, &self.tables[to].clone()).await;
    }

    /// Its changes since it was made add up to its rows.
    async fn check_changes(&self, table: &'static str) {
        let sql = format!(
            "SELECT id, LENGTH(note), SUM(IF(_CHANGE_TYPE = 'DELETE', -1, 1)) AS copies \
             FROM CHANGES(TABLE {table}, NULL, NULL) GROUP BY 1, 2 HAVING copies != 0 ORDER BY id"
        );
        let rows = self.tables[table].iter().map(|(id, row)| [*id, row.note, 1]);
        let expected: Vec<_> = rows.map(|row| row.map(|cell| cell.to_string()).to_vec()).collect();
        assert!(self.session.query(&sql).await == expected, "{sql}");
    }

    async fn step(&mut self) {
        let table = *TABLES.choose(&mut self.rng).unwrap();
        match self.rng.random_range(0..100) {
            0..8 => self.transact(table).await,
            8..20 => {
                for _ in 0..3 {
                    self.insert(table, 4).await;
                }
            }
            // Enough for files.
            20..26 => self.insert(table, 1800).await,
            26..28 => {
                self.run("DROP SCHEMA d CASCADE".into()).await;
                self.run("UNDROP SCHEMA d".into()).await;
            }
            28..42 => self.update(table).await,
            42..56 => {
                let (condition, holds) = self.condition();
                self.run(format!("DELETE {table} WHERE {condition}")).await;
                self.rows(table).retain(|id, row| !holds(*id, row));
            }
            56..68 => self.merge(table).await,
            68..70 => {
                self.run(format!("TRUNCATE TABLE {table}")).await;
                self.rows(table).clear();
            }
            70..84 => {
                println!("-- upkeep");
                self.session.warehouse.upkeep().await.unwrap();
            }
            84..92 => {
                let [by, clustering] = self.layout().map(|by| format!("NULLIF('{by}', '')"));
                self.run(format!("CALL COLLET.REPARTITION('d.{table}', {by}, {clustering})")).await;
            }
            92..97 => self.clone_into(table).await,
            _ => {
                let name = format!("s{}", self.snapshots.len());
                self.run(format!("CREATE SNAPSHOT TABLE {name} CLONE {table}")).await;
                self.snapshots.push(self.tables[table].clone());
            }
        }
        self.past.push((table, Timestamp::now(), self.tables[table].clone()));
        self.check(table, &self.tables[table].clone()).await;
        let (table, time, rows) = self.past.choose(&mut self.rng).unwrap().clone();
        self.check(&format!("{table} {}", as_of(time)), &rows).await;
    }

    /// Compares the rows that a random condition keeps, or all of them and their size.
    async fn check(&mut self, source: &str, rows: &Rows) {
        let is_whole = self.rng.random_bool(0.5);
        let (condition, holds) = if is_whole {
            ("TRUE".into(), Box::new(|_, _: &Row| true) as Test)
        } else {
            self.condition()
        };
        let sql = format!(
            "SELECT id, IFNULL(k, -1), UNIX_DATE(day), LENGTH(note) FROM {source} \
             WHERE {condition} ORDER BY id"
        );
        let kept = rows.iter().filter(|(id, row)| holds(**id, row));
        let cells = kept.map(|(id, row)| [*id, row.k.unwrap_or(-1), 20 * row.day, row.note]);
        let expected: Vec<_> = cells.map(|row| row.map(|cell| cell.to_string()).to_vec()).collect();
        let job = self.session.run(&sql).await.unwrap();
        let found = self.session.cells(&job).await.unwrap().unwrap();
        assert!(found == expected, "{sql}: {} rows for {}", found.len(), expected.len());
        let statistics = job.query().unwrap();
        if is_whole && statistics.bytes_processed > 0 {
            let size = |row: &Row| 18 + row.note + row.k.map_or(0, |_| 8);
            let expected = rows.values().map(size).sum::<i64>() as u64;
            assert_eq!(statistics.bytes_processed, expected, "{sql}");
        }
    }

    async fn check_all(&mut self) {
        for (table, rows) in self.tables.clone() {
            self.check(table, &rows).await;
            self.check_changes(table).await;
        }
        for (number, rows) in self.snapshots.clone().iter().enumerate() {
            self.check(&format!("s{number}"), rows).await;
        }
    }
}

#[tokio::test]
async fn tables_and_their_pasts_agree_with_the_model() {
    for seed in seeds(3) {
        println!("-- seed {seed}");
        let folder = tempfile::tempdir().unwrap();
        let options = Options { data_dir: Some(folder.path().into()), ..Options::default() };
        let (rng, session) = (StdRng::seed_from_u64(seed), Session::open(options.clone()).await);
        let (tables, snapshots, past) = Default::default();
        let mut world = World { rng, session, tables, snapshots, past, next_id: 0 };
        for table in TABLES {
            world.create(table).await;
        }
        for _ in 0..3 {
            for _ in 0..35 {
                world.step().await;
            }
            println!("-- restart");
            world.session = world.session.restart(options.clone()).await;
            world.check_all().await;
        }
    }
}
