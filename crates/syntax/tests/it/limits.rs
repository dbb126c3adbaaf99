//! No input may overflow the stack or panic.

use collet_syntax::{MAX_DEPTH, MAX_LENGTH, parse_script};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::STATEMENTS;

fn outcome(sql: String) -> Result<(), String> {
    let parse = move || parse_script(&sql).map(drop).map_err(|error| error.message);
    std::thread::Builder::new().stack_size(32 << 20).spawn(parse).unwrap().join().unwrap()
}

#[test]
fn nesting_and_chains_are_bounded() {
    for (head, open, core, close) in [
        ("SELECT ", "(", "1", ")"),
        ("SELECT ", "f(", "1", ")"),
        ("SELECT ", "(SELECT ", "1", ")"),
        ("SELECT ", "NOT ", "a", ""),
        ("SELECT ", "", "1", " + 1"),
        ("SELECT ", "", "a", "[0]"),
        ("SELECT ", "", "a", ".b"),
        ("", "(", "SELECT 1", ")"),
        ("FROM ", "(FROM ", "t", ")"),
        ("FROM ", "", "t", " JOIN u ON TRUE"),
        ("FROM ", "", "t", " |> DISTINCT"),
        ("CREATE TABLE t (a ", "STRUCT<a ", "INT64", ">"),
    ] {
        let tail = if head.contains('(') { ")" } else { "" };
        let sql = |n| format!("{head}{}{core}{}{tail}", open.repeat(n), close.repeat(n));
        assert_eq!(outcome(sql(MAX_DEPTH / 4)), Ok(()), "{}", sql(2));
        assert!(outcome(sql(20 * MAX_DEPTH)).unwrap_err().contains("too deeply"), "{}", sql(2));
    }
}

#[test]
fn chains_inside_chains_add_up() {
    let chain = " + 1".repeat(MAX_DEPTH * 2 / 3);
    assert_eq!(outcome(format!("SELECT 1{chain}, 1{chain}")), Ok(()));
    assert!(outcome(format!("SELECT (1{chain}){chain}")).unwrap_err().contains("too deeply"));
}

#[test]
fn flat_forms_have_no_depth() {
    for link in [" AND a", " OR a", ", a", " UNION ALL SELECT a"] {
        assert_eq!(outcome(format!("SELECT a{}", link.repeat(5 * MAX_DEPTH))), Ok(()));
    }
}

#[test]
fn length_is_bounded() {
    assert!(outcome(" ".repeat(MAX_LENGTH + 1)).unwrap_err().contains("too large"));
}

#[test]
fn damaged_statements_give_errors_inside_the_text() {
    let statements: Vec<Vec<char>> = STATEMENTS.split(";\n").map(|s| s.chars().collect()).collect();
    let noise: Vec<char> = "()[]{}<>'\"`\\.,;-@é \n1eb".chars().collect();
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..5_000 {
        let mut chars = statements[random.random_range(0..statements.len())].clone();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(0..=chars.len());
            let end = chars.len().min(start + random.random_range(0..8));
            chars.splice(start..end, [noise[random.random_range(0..noise.len())]]);
        }
        let sql = String::from_iter(chars);
        if let Err(error) = parse_script(&sql) {
            assert!(sql.get(error.span.start as usize..error.span.end as usize).is_some(), "{sql}");
        }
    }
}
