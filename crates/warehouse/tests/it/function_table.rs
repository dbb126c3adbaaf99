//! Keeps the table of functions in `docs/sql.md` true. `UPDATE_EXPECT=1` rewrites it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{env, fs};

use collet_functions::{Body, all_functions};

const HEADER: &str = "| Kind | Functions |\n| --- | --- |\n";

fn table() -> String {
    let mut rows = BTreeMap::<String, BTreeSet<&str>>::new();
    for function in all_functions().filter(|function| !function.name.starts_with('$')) {
        let kind = match function.body {
            Body::Scalar(_) => format!("Scalar, {}", &function.name[..1]),
            Body::Aggregate(_) => "Aggregate".into(),
            Body::Window(_) => "Window".into(),
        };
        rows.entry(kind).or_default().insert(function.name);
    }
    for (kind, names) in collet_analyzer::special_forms() {
        rows.entry(kind.to_string()).or_default().extend(names);
    }
    let row = |(kind, names): (String, BTreeSet<_>)| {
        format!("| {kind} | `{}` |\n", Vec::from_iter(names).join("` `"))
    };
    HEADER.to_owned() + &rows.into_iter().map(row).collect::<String>()
}

#[test]
fn the_manual_lists_every_function() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/sql.md");
    let page = fs::read_to_string(&path).unwrap();
    let (prose, _) = page.split_once(HEADER).expect("the page ends with the table");
    let fresh = prose.to_owned() + &table();
    if env::var_os("UPDATE_EXPECT").is_some() {
        fs::write(path, fresh).unwrap();
    } else {
        assert!(page == fresh, "docs/sql.md is stale: run this test with UPDATE_EXPECT=1");
    }
}
