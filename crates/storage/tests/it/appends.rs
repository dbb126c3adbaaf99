//! Appends that are gathered into shared commits.

use std::sync::Arc;

use collet_definitions::{Partitioning, TableDefinition};
use collet_storage::{Append, Layout, Storage};
use collet_types::{Result, Type, Value};
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::*;

fn prepare(storage: &Storage, values: &[i64]) -> Append {
    let rows = batch(&schema(&[Type::Int64]), &integers(values.iter().copied()));
    Append::new(storage.begin(), &name("t"), rows).unwrap()
}

/// Each value is its row's id.
fn identified(storage: &Storage, values: &[i64]) -> Append {
    let ids: Vec<_> = values.iter().map(i64::to_string).collect();
    let mut append = prepare(storage, values);
    append.identify(ids.iter().map(|id| Some(id.as_str())));
    append
}

async fn send(storage: &Arc<Storage>, appends: Vec<Append>) -> Vec<Result<()>> {
    let send = |append| async { storage.append(storage.room_for(100).await, append).await };
    join_all(appends.into_iter().map(send)).await
}

async fn send_all(storage: &Arc<Storage>, appends: Vec<Append>) {
    send(storage, appends).await.into_iter().for_each(Result::unwrap);
}

async fn values(storage: &Storage) -> Vec<i64> {
    let rows = scan(storage, &snapshot(&storage.begin(), "t")).await.unwrap();
    let value = |row: &Row| if let Value::Int64(value) = row[0] { value } else { panic!() };
    let mut values: Vec<_> = rows.iter().map(value).collect();
    values.sort_unstable();
    values
}

async fn empty() -> Arc<Storage> {
    let storage = Storage::in_memory(CACHE_BYTES).unwrap();
    create(&storage, "t", &[Type::Int64], &[]).await;
    storage
}

async fn divide(storage: &Storage, interval: i64) {
    let by = Partitioning::Range { column: "c0".into(), start: 0, end: 9000, interval };
    let layout = Layout { partitioning: Some(by), clustering: vec![] };
    let table = storage.begin().table(&name("t")).unwrap();
    let (transaction, alone) = storage.repartition(&table, &layout, async {}).await.unwrap();
    storage.commit_alone(transaction, alone).await.unwrap();
}

#[tokio::test]
async fn appends_that_wait_together_share_a_segment() {
    let storage = empty().await;
    send_all(&storage, (0..20).map(|value| prepare(&storage, &[value])).collect()).await;
    assert_eq!(values(&storage).await, Vec::from_iter(0..20));
    assert_eq!(snapshot(&storage.begin(), "t").blocks().len(), 1);
}

#[tokio::test]
async fn a_bad_append_fails_alone_and_leaves_its_ids_unused() {
    let storage = empty().await;
    divide(&storage, 1).await;
    let groups = [vec![8000], Vec::from_iter(0..4001), vec![8001]];
    let outcomes = send(&storage, groups.iter().map(|it| identified(&storage, it)).collect()).await;
    assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    send_all(&storage, vec![identified(&storage, &[7, 8000])]).await;
    assert_eq!(values(&storage).await, [7, 8000, 8001]);
}

#[tokio::test]
async fn rows_follow_a_renamed_column_and_a_new_layout() {
    let storage = empty().await;
    let first = prepare(&storage, &[1, 11]);
    divide(&storage, 10).await;
    send_all(&storage, vec![first, prepare(&storage, &[2, 12])]).await;
    let table = snapshot(&storage.begin(), "t");
    assert_eq!(table.blocks().len(), 4);
    assert_eq!(values(&storage).await, [1, 2, 11, 12]);

    let storage = empty().await;
    let first = prepare(&storage, &[1]);
    change(&storage, |transaction| {
        let mut renamed = TableDefinition::clone(&transaction.table(&name("t"))?.definition);
        Arc::make_mut(&mut renamed.schema).fields[0].name = "other".into();
        transaction.alter_table(&name("t"), renamed)
    })
    .await;
    send_all(&storage, vec![first, prepare(&storage, &[2]), prepare(&storage, &[3])]).await;
    assert_eq!(values(&storage).await, [1, 2, 3]);
}

#[tokio::test]
async fn no_id_is_doubled_across_groups_and_restarts() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(5));
    let mut sent = std::collections::BTreeSet::new();
    for round in 0..8 {
        let storage = Storage::open(folder.path(), CACHE_BYTES).unwrap();
        if round == 0 {
            create(&storage, "t", &[Type::Int64], &[]).await;
        }
        for _ in 0..3 {
            let append = |_| {
                let ids: Vec<_> = (0..4).map(|_| rng.random_range(0..300)).collect();
                sent.extend(ids.iter().copied());
                identified(&storage, &ids)
            };
            send_all(&storage, (0..5).map(append).collect()).await;
        }
        assert_eq!(values(&storage).await, Vec::from_iter(sent.iter().copied()), "round {round}");
    }
}

#[tokio::test]
async fn a_full_room_makes_others_wait() {
    let storage = empty().await;
    let all = storage.room_for(usize::MAX).await;
    let mut next = Box::pin(storage.room_for(1));
    assert!(futures::poll!(&mut next).is_pending());
    storage.append(all, prepare(&storage, &[1])).await.unwrap();
    next.await;
}
