//! Random `MERGE` statements, against their definition carried out row by row.

use collet_warehouse::{Dml, Options};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Session, seeds};

/// A key and a value.
type Row = [Option<i64>; 2];
const NULLS: Row = [None; 2];

/// SQL, and what it gives for a row of the target and one of the source.
type Term<T> = (&'static str, fn(Row, Row) -> T);

const ON: &[Term<bool>] = &[
    ("t.k = s.k", |t, s| t[0].is_some() && t[0] == s[0]),
    ("t.k IS NOT DISTINCT FROM s.k", |t, s| t[0] == s[0]),
    ("t.k = s.k AND t.v > 1", |t, s| t[0].is_some() && t[0] == s[0] && t[1] > Some(1)),
    ("t.k = s.k AND s.v > 1", |t, s| t[0].is_some() && t[0] == s[0] && s[1] > Some(1)),
    ("t.k > s.k + 4", |t, s| t[0].zip(s[0]).is_some_and(|(t, s)| t > s + 4)),
    ("FALSE", |_, _| false),
];

const CONDITIONS: &[Term<bool>] = &[
    ("", |_, _| true),
    ("AND t.v > 1", |t, _| t[1] > Some(1)),
    ("AND t.v IS NULL", |t, _| t[1].is_none()),
    ("AND s.v IS NULL", |_, s| s[1].is_none()),
    ("AND s.v != 0 AND 4 / s.v > 1.5", |_, s| matches!(s[1], Some(1 | 2))),
    ("AND t.v > 0 AND s.k > 1", |t, s| t[1] > Some(0) && s[0] > Some(1)),
    ("AND t.v IN (SELECT 1 UNION ALL SELECT 2)", |t, _| matches!(t[1], Some(1 | 2))),
];

/// `None` deletes the row.
const CHANGES: &[Term<Option<Row>>] = &[
    ("DELETE", |_, _| None),
    ("UPDATE SET v = s.v", |t, s| Some([t[0], s[1]])),
    ("UPDATE SET k = t.v, v = t.k", |t, _| Some([t[1], t[0]])),
];

const INSERTS: &[Term<Option<Row>>] =
    &[("INSERT ROW", |_, s| Some(s)), ("INSERT (v) VALUES (s.k)", |_, s| Some([None, s[0]]))];

const MATCHED: &str = "MATCHED";
const SOURCE_ONLY: &str = "NOT MATCHED";
const TARGET_ONLY: &str = "NOT MATCHED BY SOURCE";

struct Clause {
    rows: &'static str,
    condition: Term<bool>,
    action: Term<Option<Row>>,
}

fn random_clause(random: &mut StdRng) -> Clause {
    let (rows, hidden, actions) =
        *[(MATCHED, "none", CHANGES), (SOURCE_ONLY, "t.", INSERTS), (TARGET_ONLY, "s.", CHANGES)]
            .choose(random)
            .unwrap();
    loop {
        let (condition, action) =
            (*CONDITIONS.choose(random).unwrap(), *actions.choose(random).unwrap());
        if !condition.0.contains(hidden) && !action.0.contains(hidden) {
            return Clause { rows, condition, action };
        }
    }
}

/// `None` if a row of the target is matched twice where that is an error.
fn model(
    target: &[Row],
    source: &[Row],
    on: Term<bool>,
    clauses: &[Clause],
) -> Option<(Vec<Row>, Dml)> {
    let outcome = |rows, t, s| {
        let taken = clauses.iter().find(|clause| clause.rows == rows && clause.condition.1(t, s));
        taken.map(|clause| clause.action.1(t, s))
    };
    let updates =
        clauses.iter().any(|clause| clause.rows == MATCHED && clause.action.0 != "DELETE");
    let (mut after, mut counts) = (Vec::new(), Dml::default());
    for &t in target {
        let partners: Vec<_> = source.iter().filter(|&&s| on.1(t, s)).collect();
        let outcomes: Vec<_> = match partners.is_empty() {
            true => outcome(TARGET_ONLY, t, NULLS).into_iter().collect(),
            false => partners.iter().filter_map(|&&s| outcome(MATCHED, t, s)).collect(),
        };
        match outcomes[..] {
            [_, _, ..] if updates => return None,
            [] => after.push(t),
            [None, ..] => counts.deleted += 1,
            [Some(new), ..] => {
                counts.updated += 1;
                after.push(new);
            }
        }
    }
    for &s in source.iter().filter(|&&s| !target.iter().any(|&t| on.1(t, s))) {
        let new = outcome(SOURCE_ONLY, NULLS, s).flatten();
        counts.inserted += u64::from(new.is_some());
        after.extend(new);
    }
    after.sort();
    Some((after, counts))
}

fn random_rows(random: &mut StdRng) -> Vec<Row> {
    let count = random.random_range(0..7);
    let mut cell = |end| random.random_bool(0.85).then(|| random.random_range(0..end));
    let mut rows: Vec<_> = (0..count).map(|_| [cell(8), cell(4)]).collect();
    rows.sort();
    rows
}

fn texts(rows: &[Row]) -> Vec<[String; 2]> {
    let text = |cell: Option<i64>| cell.map_or("NULL".into(), |value| value.to_string());
    rows.iter().map(|row| row.map(text)).collect()
}

fn select(rows: &[Row]) -> String {
    let rows: Vec<_> = texts(rows).iter().map(|[k, v]| format!("({k}, {v})")).collect();
    format!("SELECT * FROM UNNEST(ARRAY<STRUCT<k INT64, v INT64>>[{}])", rows.join(", "))
}

#[tokio::test]
async fn merge_does_what_its_definition_says() {
    let session = Session::open(Options::default()).await;
    for seed in seeds(150) {
        let random = &mut StdRng::seed_from_u64(seed);
        let (target, source) = (random_rows(random), random_rows(random));
        let on = *ON.choose(random).unwrap();
        let clauses: Vec<_> =
            (0..random.random_range(1..5)).map(|_| random_clause(random)).collect();
        let mut sql = format!("MERGE t USING ({}) s ON {}", select(&source), on.0);
        for Clause { rows, condition, action } in &clauses {
            sql += &format!("\nWHEN {rows} {} THEN {}", condition.0, action.0);
        }
        session.run(&format!("CREATE OR REPLACE TABLE t AS {}", select(&target))).await.unwrap();
        let context = format!("seed {seed}, on {target:?}:\n{sql}");
        let expected = match (session.run(&sql).await, model(&target, &source, on, &clauses)) {
            (Ok(job), Some((rows, counts))) => {
                assert_eq!(job.query().unwrap().dml, Some(counts), "{context}");
                rows
            }
            (Err(error), None) if error.message.contains("at most one source row") => target,
            (actual, expected) => panic!("{context}\ngave {:?}, not {expected:?}", actual.err()),
        };
        let actual = session.query("SELECT * FROM t ORDER BY k, v").await;
        assert_eq!(actual, texts(&expected), "{context}");
    }
}
