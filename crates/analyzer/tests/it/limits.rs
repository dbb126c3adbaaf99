//! Statements that are very deep or wide are analyzed, or refused with their limit.

use itertools::Itertools;

use crate::tables::Tables;

/// The stack that the parser asks for.
fn with_query_stack(test: fn()) {
    std::thread::Builder::new().stack_size(32 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn the_deepest_trees_fit_the_stack() {
    with_query_stack(|| {
        let nest = |open: &str, core: &str, close: &str, depth| {
            format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
        };
        for sql in [
            format!("SELECT id{} FROM t GROUP BY id", " + 1".repeat(990)),
            format!("SELECT {} FROM t", nest("NULLIF(", "id", ", 1)", 450)),
            nest("SELECT * FROM (", "SELECT 1 AS x", ")", 300),
            nest("SELECT (", "SELECT 1", ")", 300),
        ] {
            Tables::new().run(&sql).unwrap();
        }
    });
}

#[test]
fn views_nest_only_so_deep() {
    with_query_stack(|| {
        let mut tables = Tables::new();
        tables.add_view("v0", "SELECT 1 AS x");
        let mut read = |n| {
            tables.add_view(&format!("v{n}"), &format!("SELECT x FROM d.v{}", n - 1));
            tables.run(&format!("SELECT x FROM v{n}"))
        };
        let (depth, error) = (1..).find_map(|n| Some((n, read(n).err()?))).unwrap();
        assert_eq!(depth, 16);
        assert!(error.message.starts_with("Too many nested views"), "{error}");
    });
}

#[test]
fn with_names_add_to_the_depth_of_their_readers() {
    with_query_stack(|| {
        let chain = |length: usize| {
            let (open, close) = ("SELECT * FROM (".repeat(9), ")".repeat(9));
            let links =
                (1..=length).map(|n| format!("c{n} AS ({open}SELECT * FROM c{}{close})", n - 1));
            let links = links.format(", ");
            Tables::new().run(&format!("WITH c0 AS (SELECT 1), {links} SELECT * FROM c{length}"))
        };
        chain(490).unwrap();
        assert!(chain(510).unwrap_err().message.ends_with("5000 nested operations"));
    });
}

/// Functions `f0` to `f{count}`, each of whose bodies is `body` with the one before in place of `g`.
fn function_chain(count: usize, parameter: &str, body: &str) -> String {
    let link = |n: usize| {
        let body = body.replace('g', &format!("f{}", n - 1));
        format!("CREATE TEMP FUNCTION f{n}(x {parameter}) AS ({body});")
    };
    let links = (1..=count).map(link).join("\n");
    format!("CREATE TEMP FUNCTION f0(x {parameter}) AS (x); {links} SELECT f{count}(id) FROM t")
}

#[test]
fn functions_cannot_double_without_end() {
    for parameter in ["INT64", "ANY TYPE"] {
        Tables::new().run(&function_chain(8, parameter, "g(x) + g(x)")).unwrap();
        let error = Tables::new().run(&function_chain(60, parameter, "g(x) + g(x)")).unwrap_err();
        assert!(error.message.ends_with("more than 4194304 bytes of SQL"), "{error}");
    }
    let doubling = function_chain(60, "ANY TYPE", "g(x + 1) + g(x + 2)");
    let aggregating = doubling.replace("TEMP", "TEMP AGGREGATE").replace("AS (x)", "AS (SUM(x))");
    let error = Tables::new().run(&aggregating).unwrap_err();
    assert!(error.message.contains("more than 250 aggregates"), "{error}");
    // An argument is not copied for each of its uses.
    Tables::new().run(&function_chain(40, "ANY TYPE", "g(x + x)")).unwrap();
}

#[test]
fn functions_nest_only_so_deep() {
    with_query_stack(|| {
        let long_body = format!("g(x){}", " + 1".repeat(400));
        Tables::new().run(&function_chain(2, "ANY TYPE", &long_body)).unwrap();
        for sql in
            [function_chain(3, "ANY TYPE", &long_body), function_chain(2000, "ANY TYPE", "g(x)")]
        {
            let error = Tables::new().run(&sql).unwrap_err();
            assert!(error.message.starts_with("Too many nested function calls"), "{error}");
        }
    });
}

#[test]
fn the_longest_pipes_fit_the_stack() {
    with_query_stack(|| {
        for operator in ["SET id = id + 1", "WITH w AS (SELECT 1)", "UNION ALL (FROM t)"] {
            Tables::new().run(&format!("FROM t{}", format!(" |> {operator}").repeat(980))).unwrap();
        }
    });
}

#[test]
fn structs_cannot_double_without_end() {
    let doubled = (0..20)
        .fold("SELECT 1 AS s".to_owned(), |inner, _| format!("SELECT (s, s) AS s FROM ({inner})"));
    let error = Tables::new().run(&doubled).unwrap_err();
    assert!(error.message.starts_with("A STRUCT can have at most 100000 fields"), "{error}");
}

#[test]
fn wide_statements_are_flat() {
    let rows = (0..5000).map(|n| format!("({n}, 'n{n}', {n}.25)")).join(", ");
    Tables::new().run(&format!("INSERT t VALUES {rows}")).unwrap();
    let union = (0..5000).map(|n| format!("SELECT {n}, NULL")).join(" UNION ALL ");
    Tables::new().run(&union).unwrap();
    let cube = (0..13).map(|n| format!("id + {n}")).join(", ");
    let error = Tables::new().run(&format!("SELECT 1 FROM t GROUP BY CUBE({cube})")).unwrap_err();
    assert!(error.message.starts_with("At most 4096 grouping sets"), "{error}");
}
