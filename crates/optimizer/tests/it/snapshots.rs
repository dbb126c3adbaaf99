//! Compares the plans of the queries in `tests/plans/*.sql` with the `.plan` files beside them.
//! `UPDATE_EXPECT=1` rewrites those.

use std::path::Path;

use expect_test::expect_file;

use crate::{analyzed, on_large_stack, optimized};

#[test]
fn plans_are_as_recorded() {
    on_large_stack(|| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plans");
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|extension| extension == "sql") {
                let queries = std::fs::read_to_string(&path).unwrap();
                let plans: Vec<_> = queries.split_terminator(";\n").map(snapshot).collect();
                expect_file![path.with_extension("plan")].assert_eq(&plans.join("\n"));
            }
        }
    });
}

fn snapshot(sql: &str) -> String {
    collet_optimizer::make_executable(analyzed(sql)).unwrap();
    let plan = optimized(sql).plan;
    let rows = collet_optimizer::estimate_rows(&plan);
    format!("{}\n=> about {rows:.0} rows\n{}", sql.trim(), without_ids(&plan.to_string()))
}

/// Ids shift whenever any pass takes one more.
fn without_ids(plan: &str) -> String {
    let mut pieces = plan.split(['#', '@']);
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()));
    let text: String = std::iter::once(first).chain(rest).collect();
    text.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}
