//! Random joins of arrays give the same rows inside the batch as they do with the engine's joins.

use collet_warehouse::Options;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Session, seeds};

const KINDS: [&str; 4] = ["INNER", "LEFT", "RIGHT", "FULL"];
/// `L` and `R` stand for the two inputs.
const CONDITIONS: [&str; 9] = [
    "L.v = R.v",
    "R.v + 1 = L.v",
    "L.v IS NOT DISTINCT FROM R.v",
    "L.v = R.v AND L.i < R.i",
    "L.v = R.v - n AND MOD(L.i, 2) = MOD(R.i, 2)",
    "L.v != 0 AND DIV(6, L.v) = R.v",
    "L.s = R.s AND R.v != 3 AND DIV(L.i, R.v - 3) > 0",
    "L.i = R.i AND R.v IN UNNEST(a)",
    "L.i = R.i AND EXISTS(SELECT 1 FROM UNNEST(b) AS e WHERE e = L.v + R.v)",
];

fn array(rng: &mut StdRng) -> String {
    let length = *[0, 1, 3, 20, 30].choose(rng).unwrap();
    let element = |_| match rng.random_range(0..10) {
        9 => "NULL".to_owned(),
        value => value.to_string(),
    };
    format!("ARRAY<INT64>[{}]", (0..length).map(element).collect::<Vec<_>>().join(", "))
}

/// `TABLE` stands where a table of one row can be joined in.
fn query(rng: &mut StdRng) -> String {
    let rows: Vec<_> = (0..5)
        .map(|n| format!("STRUCT({n} AS n, {} AS a, {} AS b)", array(rng), array(rng)))
        .collect();
    let input = |rng: &mut StdRng, name: &str| {
        let array = ["a", "b", "[1, 2, n]", "[0, 3]"].choose(rng).unwrap();
        format!(
            "(SELECT v, i, CAST(v AS STRING) AS s, [v] AS l FROM TABLE UNNEST({array}) AS v WITH OFFSET AS i) AS {name}"
        )
    };
    let mut from = input(rng, "p");
    for (left, right) in [("p", "q"), (*["p", "q"].choose(rng).unwrap(), "r")] {
        let condition = CONDITIONS.choose(rng).unwrap();
        let condition =
            condition.replace("L.", &format!("{left}.")).replace("R.", &format!("{right}."));
        from +=
            &format!(" {} JOIN {} ON {condition}", KINDS.choose(rng).unwrap(), input(rng, right));
    }
    let filter = ["TRUE", "p.v = r.v", "p.i = q.i", "q.v IS NULL"].choose(rng).unwrap();
    format!(
        "SELECT ARRAY(SELECT TO_JSON_STRING((p.i, q.s, r.l, r.i)) FROM {from} WHERE {filter} ORDER BY 1) \
         FROM UNNEST([{}]) ORDER BY n",
        rows.join(", ")
    )
}

#[tokio::test]
async fn joins_in_a_batch_agree_with_the_engines() {
    let session = Session::open(Options::default()).await;
    session.run("CREATE TABLE one AS SELECT 1 AS unit").await.unwrap();
    for seed in seeds(40) {
        let sql = query(&mut StdRng::seed_from_u64(seed));
        let in_batch = session.query(&sql.replace("TABLE", "")).await;
        assert_eq!(
            in_batch,
            session.query(&sql.replace("TABLE", "one,")).await,
            "seed {seed}: {sql}"
        );
    }
}
