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
        tables.run("CREATE VIEW v0 AS SELECT 1 AS x").unwrap();
        let mut create = |n| tables.run(&format!("CREATE VIEW v{n} AS SELECT x FROM d.v{}", n - 1));
        let (depth, error) = (1..).find_map(|n| Some((n, create(n).err()?))).unwrap();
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
