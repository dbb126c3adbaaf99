//! The shapes and values of the trees that valid SQL gives.

use collet_syntax::ast::{Expr, ExprKind, FromItem, FromKind, Literal, QueryBody, ValueSet};
use collet_syntax::{parse_expression, parse_query, parse_script};

use crate::STATEMENTS;

/// The expression with every operator and call in prefix form.
fn shape(expr: &Expr, sql: &str) -> String {
    let (head, operands): (String, Vec<&Expr>) = match &expr.kind {
        ExprKind::Unary { op, expr } => (format!("{op:?}"), vec![expr]),
        ExprKind::Binary { op, left, right } => (format!("{op:?}"), vec![left, right]),
        ExprKind::And(operands) => ("And".into(), operands.iter().collect()),
        ExprKind::Or(operands) => ("Or".into(), operands.iter().collect()),
        ExprKind::Between { expr, low, high, .. } => ("Between".into(), vec![expr, low, high]),
        ExprKind::Call(call) => {
            (call.name.to_string(), call.args.iter().map(|a| &a.value).collect())
        }
        _ => return expr.span.text(sql).to_owned(),
    };
    let operands: Vec<String> = operands.into_iter().map(|operand| shape(operand, sql)).collect();
    format!("{head}({})", operands.join(", "))
}

fn from_shape(item: &FromItem) -> String {
    match &item.kind {
        FromKind::Path { path, .. } => {
            path.parts.iter().map(|part| part.name.as_str()).collect::<Vec<_>>().join("/")
        }
        FromKind::Join { left, join } => {
            format!("({} {:?} {})", from_shape(left), join.kind, from_shape(&join.right))
        }
        FromKind::Subquery(_) => "subquery".into(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_grammar_is_accepted() {
    assert_eq!(parse_script(STATEMENTS).unwrap().len(), STATEMENTS.matches(";\n").count());
}

#[test]
fn operators_bind_as_documented() {
    for (sql, expected) in [
        ("a - b - c * d", "Subtract(Subtract(a, b), Multiply(c, d))"),
        ("a + b || c", "Add(a, Concat(b, c))"),
        ("a | b ^ c & d >> e", "BitOr(a, BitXor(b, BitAnd(c, ShiftRight(d, e))))"),
        ("-a.b * -1", "Multiply(Minus(a.b), -1)"),
        ("a-1.5", "Subtract(a, 1.5)"),
        ("a OR NOT b = c AND d AND e OR f", "Or(a, And(Not(Eq(b, c)), d, e), f)"),
        ("a BETWEEN b AND c + 1 AND d", "And(Between(a, b, Add(c, 1)), d)"),
        ("(x).f(1).(SAFE.g)()", "SAFE.g(f(x, 1))"),
        ("((SELECT 1) + 2)", "Add((SELECT 1), 2)"),
    ] {
        assert_eq!(shape(&parse_expression(sql).unwrap(), sql), expected);
    }
}

#[test]
fn literals_have_their_values() {
    for (sql, expected) in [
        ("-9223372036854775808", Literal::Int(i64::MIN)),
        ("-0xAb", Literal::Int(-171)),
        (".5e1", Literal::Float { value: 5.0, text: ".5e1".into() }),
        (r"'\101\x41\u00e9\n\''", Literal::String("AAé\n'".into())),
        (r#"r'\n\'' /* and */ """a"b""""#, Literal::String(r#"\n\'a"b"#.into())),
        ("'''a\r\nb'''", Literal::String("a\nb".into())),
        (r"B'\xffé'", Literal::Bytes(vec![0xff, 0xc3, 0xa9])),
    ] {
        assert_eq!(parse_expression(sql).unwrap().kind, ExprKind::Literal(expected));
    }
}

#[test]
fn tables_and_joins_nest_as_written() {
    for (sql, expected) in [
        ("my-project-12.d.1t", "my-project-12/d/1t"),
        ("p-1.`d.t`", "p-1/d/t"),
        ("`example.com:p.d.t`", "example.com:p/d/t"),
        ("p.region-us.select", "p/region-us/select"),
        ("a, b LEFT JOIN c ON x", "((a Comma b) Left c)"),
        ("a JOIN b LEFT JOIN c ON x ON y", "(a Inner (b Left c))"),
        ("((SELECT 1) a CROSS JOIN b)", "(subquery Cross b)"),
        ("((SELECT 1) UNION ALL (SELECT 2))", "subquery"),
    ] {
        let QueryBody::From(item) = parse_query(&format!("FROM {sql}")).unwrap().body else {
            panic!("{sql}")
        };
        assert_eq!(from_shape(&item), expected);
    }
}

#[test]
fn in_tells_a_query_from_a_list() {
    let set = |sql| match parse_expression(sql).unwrap().kind {
        ExprKind::In { set, .. } => set,
        other => panic!("{other:?}"),
    };
    assert!(matches!(set("a IN ((SELECT 1))"), ValueSet::Query(_)));
    assert!(matches!(set("a IN ((SELECT 1), 2)"), ValueSet::List(_)));
}
