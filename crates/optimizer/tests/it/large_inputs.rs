//! Generated SQL of great size gives plans of a size in proportion.

use collet_plan::Plan;
use itertools::Itertools;

use crate::{on_large_stack, optimized};

fn count(plan: &Plan, test: fn(&Plan) -> bool) -> usize {
    usize::from(test(plan))
        + plan.inputs().into_iter().map(|input| count(input, test)).sum::<usize>()
}

fn check(sql: String, test: fn(&Plan) -> bool, expected: std::ops::RangeInclusive<usize>) {
    on_large_stack(move || {
        let found = count(&optimized(&sql).plan, test);
        assert!(expected.contains(&found), "found {found} such operators");
    });
}

fn is_hash_join(plan: &Plan) -> bool {
    matches!(plan, Plan::Join(join) if !join.keys.is_empty())
}

fn is_filtered_scan(plan: &Plan) -> bool {
    matches!(plan, Plan::Filter { input, .. } if matches!(**input, Plan::Scan(_)))
}

#[test]
fn a_filter_reaches_a_thousand_union_arms() {
    let arms = (0..1000).map(|i| format!("SELECT n_name, {i} i FROM nation")).join(" UNION ALL ");
    check(format!("SELECT i FROM ({arms}) WHERE n_name = 'x'"), is_filtered_scan, 1000..=1000);
}

#[test]
fn a_long_in_list_reaches_both_sides_of_a_join() {
    let sql = format!(
        "SELECT 1 FROM orders JOIN customer ON o_custkey = c_custkey WHERE c_custkey IN ({})",
        (0..10_000).join(", ")
    );
    check(sql, is_filtered_scan, 2..=2);
}

#[test]
fn many_joins_need_no_cross_join() {
    for joins in [10, 50, 100] {
        let tables = (0..=joins).map(|i| format!("orders t{i}")).join(", ");
        let links = (0..joins).map(|i| format!("t{i}.o_custkey = t{}.o_orderkey", i + 1));
        let sql = format!("SELECT 1 FROM {tables} WHERE {}", links.format(" AND "));
        check(sql, is_hash_join, joins..=joins);
    }
}

#[test]
fn chained_definitions_that_are_read_twice_stay_shared() {
    for step in
        ["SELECT k FROM @ UNION ALL SELECT k FROM @", "SELECT a.k FROM @ a JOIN @ b USING (k)"]
    {
        let chain =
            (0..100).map(|i| format!("c{} AS ({})", i + 1, step.replace('@', &format!("c{i}"))));
        let sql = format!(
            "WITH c0 AS (SELECT n_nationkey k FROM nation), {} SELECT k FROM c100",
            chain.format(", ")
        );
        check(sql, |_| true, 100..=1000);
    }
}

#[test]
fn projections_that_double_a_column_are_not_expanded() {
    let doubled = |inner, _| format!("SELECT k + k AS k FROM ({inner})");
    let nested = (0..60).fold("SELECT n_nationkey k FROM nation".to_string(), doubled);
    check(format!("SELECT k FROM ({nested}) WHERE k > 0"), |_| true, 50..=70);
}

#[test]
fn many_correlated_subqueries_share_their_outer_input() {
    let items = (0..40)
        .map(|i| format!("(SELECT COUNT(*) FROM region WHERE r_regionkey + {i} < n_nationkey)"));
    check(format!("SELECT {} FROM nation", items.format(", ")), |_| true, 40..=1000);
}
