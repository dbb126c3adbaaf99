//! A reader that stays keeps its own version of a table, and none of the later ones.

use std::sync::Arc;
use std::time::Duration;

use collet_catalog::HistoryLimits;
use collet_storage::{Storage, TableSnapshot};
use collet_types::Type;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::*;

#[tokio::test]
async fn versions_that_no_reader_sees_leave_memory_and_disk() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path(), CACHE_BYTES).unwrap();
    let rows = integers(0..FILE_ROWS);
    let reader = create(&storage, "t", &[Type::Int64], &rows).await;
    insert(&storage, "t", &rows).await;
    let between = Arc::downgrade(&storage.begin().table(&name("t")).unwrap());
    for _ in 0..8 {
        insert(&storage, "t", &rows).await;
    }
    storage.upkeep().await.unwrap();
    assert!(between.upgrade().is_none());
    assert_eq!(segment_files(folder.path()).len(), 2, "the reader's, and the merged one");
    assert!(scan(&storage, &reader).await.unwrap() == rows);
    drop(reader);
    storage.upkeep().await.unwrap();
    assert_eq!(segment_files(folder.path()).len(), 1);
}

#[tokio::test]
async fn readers_that_come_and_go_each_keep_their_rows() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
    // With no cache, a file that went too soon is missed.
    let storage = Storage::open(folder.path(), 0).unwrap();
    let mut rows = integers(0..FILE_ROWS);
    create(&storage, "t", &[Type::Int64], &rows).await;
    drop(storage);
    let storage = Storage::open(folder.path(), 0).unwrap();
    let mut readers = vec![(storage.begin(), rows.clone())];
    for step in 0..40 {
        match rng.random_range(0..4) {
            0 => readers.push((storage.begin(), rows.clone())),
            1 if readers.len() > 1 => {
                let (reader, seen) = readers.remove(rng.random_range(1..readers.len()));
                assert!(scan(&storage, &snapshot(&reader, "t")).await.unwrap() == seen);
            }
            _ => {
                rows = integers(step..step + FILE_ROWS);
                create(&storage, "t", &[Type::Int64], &rows).await;
            }
        }
        storage.upkeep().await.unwrap();
        assert!(segment_files(folder.path()).len() <= readers.len() + 1, "step {step}");
    }
    for (reader, seen) in readers {
        assert!(scan(&storage, &snapshot(&reader, "t")).await.unwrap() == seen);
    }
    storage.upkeep().await.unwrap();
    assert_eq!(segment_files(folder.path()).len(), 1);
}

#[tokio::test]
async fn the_past_under_an_old_name_keeps_segments_that_are_newer_than_its_reader() {
    let folder = tempfile::tempdir().unwrap();
    let (storage, rows) = (Storage::open(folder.path(), 0).unwrap(), integers(0..FILE_ROWS));
    let dataset = name("t").dataset_name();
    change(&storage, |it| it.create_dataset(&dataset, Default::default())).await;
    create(&storage, "t", &[Type::Int64], &rows).await;
    let then = storage.begin().base();
    change(&storage, |it| it.rename_table(&name("t"), &name("u"))).await;
    let reader = storage.begin();
    for _ in 0..8 {
        insert(&storage, "u", &rows).await;
    }
    storage.upkeep().await.unwrap();
    let past = reader.table_as_of(&name("t"), Some(then)).unwrap();
    let past = TableSnapshot::of(&reader, &past).unwrap();
    let none = HistoryLimits { max_window: Some(Duration::ZERO), max_bytes: None };
    storage.catalog().limit_history(none);
    change(&storage, |it| it.drop_table(&name("u"))).await;
    storage.upkeep().await.unwrap();
    assert!(scan(&storage, &past).await.unwrap() == rows);
}
