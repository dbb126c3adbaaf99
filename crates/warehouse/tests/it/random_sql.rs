//! Writes random queries of joins, subqueries and aggregates. Each has one right answer and no error.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// Names and rows. Every relation that a query makes also has the columns `a`, `b` and `c`.
pub const TABLES: [(&str, &str); 4] = [
    (
        "t0",
        "SELECT * FROM UNNEST([STRUCT(0 AS a, 1 AS b, 0 AS c), (1, 1, 1), (1, 1, 1), (2, NULL, 2), (NULL, 0, 3), (3, 2, 1)])",
    ),
    (
        "t1",
        "SELECT * FROM UNNEST([STRUCT(1 AS a, 0 AS b, 1 AS c), (2, 2, 0), (NULL, NULL, 2), (2, 3, 4)])",
    ),
    ("t2", "SELECT * FROM UNNEST([STRUCT(0 AS a, 3 AS b, 2 AS c), (1, 2, 2), (3, 1, 0)])"),
    (
        "wide",
        "SELECT NULLIF(MOD(c, 4), 3) AS a, MOD(c, 3) AS b, c FROM UNNEST(GENERATE_ARRAY(1, 1500)) AS c",
    ),
];

/// Five rows that the optimizer takes for many, so that it builds the other side of a join.
const SEEMS_LARGE: &str = "(SELECT * FROM wide WHERE DIV(5, c) <> 0)";

pub fn query(seed: u64) -> String {
    Writer { random: StdRng::seed_from_u64(seed), names: 0, definitions: Vec::new(), budget: 7 }
        .select(&[])
}

struct Writer {
    random: StdRng,
    names: usize,
    /// The WITH names in scope.
    definitions: Vec<String>,
    /// How many more nested queries there may be.
    budget: usize,
}

impl Writer {
    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options.choose(&mut self.random).unwrap()
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// A number below `plain`, or, at the cost of one nested query, below `plain + nested`.
    fn choose(&mut self, plain: u32, nested: u32) -> u32 {
        let choice = self.random.random_range(0..plain + if self.budget > 0 { nested } else { 0 });
        self.budget -= usize::from(choice >= plain);
        choice
    }

    /// `scope` holds the aliases in reach, the nearest last.
    fn select(&mut self, outer: &[String]) -> String {
        match self.choose(8, 2) {
            8 => {
                let operator = self.pick(&[
                    "UNION ALL",
                    "UNION DISTINCT",
                    "INTERSECT DISTINCT",
                    "EXCEPT DISTINCT",
                ]);
                format!("({}) {operator} ({})", self.select(outer), self.select(outer))
            }
            9 => {
                let (name, definition) = (self.name("w"), self.select(&[]));
                self.definitions.push(name.clone());
                let body = self.select(outer);
                self.definitions.pop();
                format!("WITH {name} AS ({definition}) SELECT * FROM ({body})")
            }
            shape => {
                let (from, scope) = self.rows(outer);
                let [a, b, c] = [(); 3].map(|()| self.value(&scope));
                let own = self.column(&scope[outer.len()..]);
                match shape {
                    0 => format!(
                        "SELECT {own} a, {} b, {} c {from} GROUP BY 1",
                        self.aggregate(&b),
                        self.aggregate(&c)
                    ),
                    1 => format!(
                        "SELECT {} a, {} b, COUNT(*) c {from}",
                        self.aggregate(&a),
                        self.aggregate(&b)
                    ),
                    2 => format!(
                        "SELECT {a} a, {b} b, RANK() OVER (PARTITION BY {own} ORDER BY {own} + {c}) c {from}"
                    ),
                    3 => format!(
                        "SELECT {a} a, {b} b, {c} c {from} ORDER BY 1 DESC, 2, 3 LIMIT {}",
                        self.pick(&["0", "1", "3", "2 OFFSET 1"])
                    ),
                    4 => format!("SELECT DISTINCT {a} a, {b} b, {c} c {from}"),
                    _ => format!("SELECT {a} a, {b} b, {c} c {from}"),
                }
            }
        }
    }

    fn aggregate(&mut self, argument: &str) -> String {
        format!("{}{argument})", self.pick(&["SUM(", "MIN(", "MAX(", "COUNT(", "COUNT(DISTINCT "]))
    }

    /// FROM and WHERE, and the scope within them.
    fn rows(&mut self, outer: &[String]) -> (String, Vec<String>) {
        let mut scope = outer.to_vec();
        let mut text = format!("FROM {}", self.relation(outer, &mut scope));
        let joins = if outer.is_empty() { self.choose(3, 1) } else { self.choose(3, 0) / 2 };
        for _ in 0..joins {
            let left = self.column(&scope[outer.len()..]);
            let kind = self.pick(&["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL"]);
            let relation = match kind {
                "INNER" | "LEFT" if self.random.random_ratio(1, 6) => {
                    scope.push(self.name("r"));
                    format!(
                        "UNNEST([STRUCT({left} AS a, 1 AS b, 2 AS c), (2, {left}, 0)]) {}",
                        scope[scope.len() - 1]
                    )
                }
                _ => self.relation(outer, &mut scope),
            };
            let right = self.column(&scope[scope.len() - 1..]);
            text += &format!(" {kind} JOIN {relation} ON {left} = {right}");
            if self.random.random_ratio(1, 3) {
                text += &format!(" AND {}", self.condition(&scope));
            }
        }
        let mut conditions: Vec<_> =
            (0..self.choose(4, 0).div_ceil(2)).map(|_| self.condition(&scope)).collect();
        if !outer.is_empty() && self.random.random() {
            let correlation =
                format!("{} = {}", self.column(&scope[outer.len()..]), self.column(outer));
            conditions.insert(self.random.random_range(0..=conditions.len()), correlation);
        }
        if !conditions.is_empty() {
            text += &format!(" WHERE {}", conditions.join(" AND "));
        }
        (text, scope)
    }

    fn relation(&mut self, outer: &[String], scope: &mut Vec<String>) -> String {
        let source = match self.choose(4, 2) {
            0 | 1 if !self.definitions.is_empty() => {
                self.definitions.choose(&mut self.random).unwrap().clone()
            }
            0..4 => self.pick(&["t0", "t0", "t1", "t1", "t2", SEEMS_LARGE]).to_string(),
            _ => format!("({})", self.select(outer)),
        };
        scope.push(self.name("r"));
        format!("{source} {}", scope[scope.len() - 1])
    }

    fn column(&mut self, scope: &[String]) -> String {
        let nearer =
            self.random.random_range(0..scope.len()).max(self.random.random_range(0..scope.len()));
        format!("{}.{}", scope[nearer], self.pick(&["a", "b", "c"]))
    }

    fn value(&mut self, scope: &[String]) -> String {
        let column = self.column(scope);
        match self.choose(24, 4) {
            0 => format!("({column} + 1)"),
            1 => format!("IFNULL({column}, 1)"),
            2 => format!("IF({}, {column}, 2)", self.condition(scope)),
            24 | 25 => {
                let (from, inner) = self.rows(scope);
                let argument = self.value(&inner);
                format!("(SELECT {} {from})", self.aggregate(&argument))
            }
            26 => match self.random.random() {
                true => format!("(SELECT a FROM ({}) ORDER BY b, a LIMIT 1)", self.select(scope)),
                false => format!(
                    "ARRAY(SELECT a FROM ({}) ORDER BY b DESC, a)[SAFE_OFFSET(1)]",
                    self.select(scope)
                ),
            },
            27 => {
                let divided =
                    format!("(SELECT MAX(DIV(a, {column})) FROM ({}))", self.select(scope));
                match self.random.random() {
                    true => format!("IF({column} <> 0, {divided}, 0)"),
                    false => format!("IFERROR({divided}, -1)"),
                }
            }
            _ => column,
        }
    }

    fn condition(&mut self, scope: &[String]) -> String {
        let not = self.pick(&["", "NOT "]);
        let (x, y) = (self.column(scope), self.column(scope));
        let op = self.pick(&["=", "<>", "<", ">=", "<=", "IS DISTINCT FROM"]);
        match self.choose(10, 5) {
            0 => format!("{x} IS {not}NULL"),
            1 => format!("{x} {not}IN (1, 2)"),
            2 => format!("{not}({} OR {})", self.condition(scope), self.condition(scope)),
            3 => format!("({x} = 1 AND {y} < 2 OR {x} {op} 1 AND {y} >= 2)"),
            4 => format!("IF({x} = 0, TRUE, DIV(6, {x}) > 2)"),
            5 => format!("{x} IS NOT NULL AND {x} <> 0 AND DIV(3, {x}) {op} {y}"),
            6 | 7 => format!("{x} {op} {}", self.pick(&["1", "2"])),
            10 | 11 => format!("{not}EXISTS ({})", self.select(scope)),
            12 | 13 => format!("{x} {not}IN (SELECT a FROM ({}))", self.select(scope)),
            14 => format!("({x}, {y}) {not}IN (SELECT (a, b) FROM ({}))", self.select(scope)),
            _ => format!("{x} {op} {}", self.value(scope)),
        }
    }
}
