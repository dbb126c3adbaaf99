//! The rewrites that rest on statistics change no answer and no bill, and raise no new error.

use collet_warehouse::Options;

use crate::random_reports::{Reports, TABLES};
use crate::support::{Session, seeds};

/// The same tables, with and without the optimizer.
struct Pair {
    plain: Session,
    optimized: Session,
}

impl Pair {
    async fn open(tables: &[(&str, &str)]) -> Self {
        let open = |optimize| Session::open(Options { optimize, ..Options::default() });
        let pair = Self { plain: open(false).await, optimized: open(true).await };
        for (name, rows) in tables {
            pair.change(&format!("CREATE TABLE {name} AS {rows}")).await;
        }
        pair
    }

    async fn change(&self, sql: &str) {
        self.plain.run(sql).await.unwrap();
        self.optimized.run(sql).await.unwrap();
    }

    /// Returns the steps of the optimized plan, unless the query fails as it is written.
    async fn compare(&self, sql: &str) -> Option<String> {
        let plain = match self.plain.run(sql).await {
            Ok(job) => job,
            Err(error) if error.message.to_lowercase().contains("overflow") => return None,
            Err(error) => panic!("{sql}\ngave {error}"),
        };
        let optimized = self.optimized.run(sql).await;
        let optimized = optimized.unwrap_or_else(|error| panic!("{sql}\ngave {error}"));
        let expected = self.plain.sorted_cells(&plain).await;
        assert_eq!(self.optimized.sorted_cells(&optimized).await, expected, "{sql}");
        let steps = optimized.query()?.stages.iter().flat_map(|stage| &stage.steps);
        Some(steps.map(|(_, text)| format!("{text}\n")).collect())
    }
}

#[tokio::test]
async fn random_reports_keep_their_answers() {
    type Family = (fn(&mut Reports) -> String, u64, fn(&str) -> bool);
    // Each with its number of queries, and a sign that its rewrite has been applied.
    let families: [Family; 7] = [
        (Reports::totals, 80, |plan| plan.contains("part#")),
        (Reports::unmatched, 20, |plan| plan.contains("Join Anti")),
        (Reports::read_twice, 20, |plan| plan.contains(" IN (")),
        (Reports::with_parameters, 40, |plan| !plan.contains("Join")),
        (Reports::compared_with_total, 20, |plan| {
            plan.lines().any(|step| step.starts_with("Filter") && step.contains("$DIVIDE"))
        }),
        (Reports::spelled_twice, 40, |plan| plan.contains("Shared")),
        (Reports::joined_windows, 30, |plan| plan.contains("Window")),
    ];
    let pair = Pair::open(&TABLES).await;
    for (family, (write, count, is_rewritten)) in families.into_iter().enumerate() {
        let mut rewritten = 0;
        for seed in seeds(count) {
            let plan = pair.compare(&write(&mut Reports::new(seed))).await;
            rewritten += usize::from(plan.is_some_and(|plan| is_rewritten(&plan)));
        }
        assert!(rewritten > 0, "no query of family {family} was rewritten");
    }
}

#[tokio::test]
async fn totals_from_statistics_follow_changes() {
    let pair = Pair::open(&TABLES[1..]).await;
    let totals = "SELECT COUNT(*), COUNT(k), COUNT(size), MIN(k), MAX(k), MAX(size) FROM shops";
    assert!(!pair.compare(totals).await.unwrap().contains("Scan"));
    for seed in seeds(40) {
        pair.change(&Reports::new(seed).change()).await;
        pair.compare(totals).await.unwrap();
    }
}

#[tokio::test]
async fn totals_from_statistics_are_billed_for_their_columns() {
    let Pair { optimized, .. } = Pair::open(&[("t", "SELECT n FROM UNNEST([1, 2, 3]) AS n")]).await;
    for (call, bytes) in [("COUNT(*)", 0), ("COUNT(n)", 24), ("MAX(n)", 24)] {
        let job = optimized.run(&format!("SELECT {call} FROM t")).await.unwrap();
        assert_eq!(job.query().unwrap().bytes_processed, bytes, "{call}");
    }
}

#[tokio::test]
async fn totals_leave_out_the_rows_that_a_policy_hides() {
    let Pair { optimized, .. } = Pair::open(&[("t", "SELECT n FROM UNNEST([1, 2, 3]) AS n")]).await;
    let policy =
        "CREATE ROW ACCESS POLICY p ON t GRANT TO ('allAuthenticatedUsers') FILTER USING (n = 2)";
    optimized.run(policy).await.unwrap();
    assert_eq!(optimized.query("SELECT COUNT(*), MIN(n), MAX(n) FROM t").await, [["1", "2", "2"]]);
}
