//! Seeded histories of changes, rollbacks and restarts, compared with tables in a map.

use std::collections::BTreeMap;

use collet_definitions::TableDefinition;
use collet_storage::{Storage, TableSnapshot};
use collet_types::{Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::*;

/// Small enough to evict.
const SMALL_CACHE: usize = 200 << 10;

struct ModelTable {
    width: usize,
    rows: Vec<Row>,
}

type Model = BTreeMap<&'static str, ModelTable>;

fn rows(rng: &mut StdRng, width: usize) -> Vec<Row> {
    let count = if rng.random_bool(0.02) { FILE_ROWS } else { rng.random_range(0..4) };
    let first = rng.random_range(0..1000);
    (first..first + count).map(|value| vec![Value::Int64(value); width]).collect()
}

async fn step(rng: &mut StdRng, storage: &Storage, model: &mut Model, table: &'static str) {
    let Some(state) = model.get_mut(table).filter(|_| !rng.random_bool(0.005)) else {
        create(storage, table, &[Type::Int64], &[]).await;
        model.insert(table, ModelTable { width: 1, rows: vec![] });
        return;
    };
    let (mut transaction, added) = (storage.begin(), rows(rng, state.width));
    append(storage, &mut transaction, table, &added).await;
    // Something else commits while that append is open.
    match rng.random_range(0..200) {
        0 => {
            change(storage, |other| other.drop_table(&name(table))).await;
            model.remove(table);
            return assert!(storage.commit(transaction).await.is_err());
        }
        1 => {
            change(storage, |other| other.truncate(&name(table), None)).await;
            state.rows.clear();
        }
        2..5 => {
            state.width += 1;
            let wider = TableDefinition::table(schema(&vec![Type::Int64; state.width]));
            change(storage, |other| other.update_table(&name(table), wider)).await;
        }
        5..40 => {
            let other = rows(rng, state.width);
            insert(storage, table, &other).await;
            state.rows.extend(other);
        }
        40..60 => return,
        _ => {}
    }
    storage.commit(transaction).await.unwrap();
    state.rows.extend(added);
    state.rows.iter_mut().for_each(|row| row.resize(state.width, Value::Null));
}

#[tokio::test]
async fn storage_agrees_with_the_model() {
    for seed in 0..3 {
        println!("seed {seed}");
        let (mut rng, mut model) = (StdRng::seed_from_u64(seed), Model::new());
        let folder = tempfile::tempdir().unwrap();
        for _restart in 0..4 {
            let storage = Storage::open(folder.path(), SMALL_CACHE).unwrap();
            let mut pinned: Vec<(TableSnapshot, Vec<Row>)> = Vec::new();
            for number in 0..100 {
                if number % 45 == 1 {
                    let (transaction, tables) = (storage.begin(), model.iter());
                    let listed = transaction.tables(&name("").dataset_name()).unwrap();
                    assert!(listed.iter().map(|table| &table.name.table).eq(model.keys()));
                    pinned
                        .extend(tables.map(|(t, at)| (snapshot(&transaction, t), at.rows.clone())));
                }
                let table = *["a", "a", "b"].choose(&mut rng).unwrap();
                step(&mut rng, &storage, &mut model, table).await;
                if number % 20 == 0 {
                    storage.upkeep().await.unwrap();
                }
            }
            for (table, expected) in pinned {
                assert!(scan(&storage, &table).await.unwrap() == expected, "{table:?}");
                assert!(storage.segments().cached_bytes() <= SMALL_CACHE);
            }
        }
        let storage = Storage::open(folder.path(), SMALL_CACHE).unwrap();
        change(&storage, |all| all.drop_dataset(&name("").dataset_name(), true)).await;
        storage.upkeep().await.unwrap();
        assert!(segment_files(folder.path()).is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_appends_all_apply_while_the_table_is_read_and_compacted() {
    const WRITERS: i64 = 4;
    const INSERTS: i64 = 60;
    let storage = Storage::in_memory(SMALL_CACHE).unwrap();
    create(&storage, "t", &[Type::Int64, Type::STRING], &[]).await;
    let row = |n: i64| vec![Value::Int64(n), Value::String(format!("{n:02000}"))];
    let writers = (0..WRITERS).map(|writer| {
        let storage = storage.clone();
        tokio::spawn(async move {
            for n in writer * INSERTS..(writer + 1) * INSERTS {
                insert(&storage, "t", &[row(n)]).await;
                storage.upkeep().await.unwrap();
                let table = snapshot(&storage.begin(), "t");
                assert!(scan(&storage, &table).await.unwrap().contains(&row(n)));
            }
        })
    });
    futures::future::try_join_all(writers).await.unwrap();
    let mut rows = scan(&storage, &snapshot(&storage.begin(), "t")).await.unwrap();
    rows.sort_by(|a, b| a[1].as_str().cmp(&b[1].as_str()));
    assert!(rows.into_iter().eq((0..WRITERS * INSERTS).map(row)));
}
