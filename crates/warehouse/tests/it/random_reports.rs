//! Writes random reports on a table of facts, for the rewrites that rest on statistics.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// `huge` overflows, but only where `k` is 6, which no shop has.
pub const TABLES: [(&str, &str); 2] = [
    (
        "facts",
        "SELECT n, NULLIF(MOD(n, 7), 3) AS k, IF(MOD(n, 4) = 0, NULL, CAST(MOD(n, 3) AS STRING)) AS g,
           NULLIF(MOD(n, 11) - 4, 0) AS v, CAST(MOD(n, 13) AS NUMERIC) / 3 AS price,
           MOD(n, 5) / 4 AS weight, IF(MOD(n, 2) = 0, 0.0, -0.0) AS zero,
           IF(MOD(n, 7) = 6, 9000000000000000000, 1) AS huge, DATE '2020-01-01' + MOD(n * 97, 900) AS day
         FROM UNNEST(GENERATE_ARRAY(1, 200000)) AS n",
    ),
    (
        "shops",
        "SELECT * FROM UNNEST([STRUCT(0 AS k, 'a' AS name, 2 AS size), (1, 'a', 1), (1, 'b', 1),
           (2, NULL, 3), (NULL, 'c', 0), (4, 'c', NULL), (5, 'b', 2), (9, 'd', 1)])",
    ),
];

/// A few rows, or none, that the optimizer takes for all.
const FACTS: [&str; 4] = [
    "(SELECT * FROM facts WHERE DIV(50, n) <> 0)",
    "(SELECT * FROM facts WHERE DIV(30, n) <> 0)",
    "(SELECT *, 1 AS one FROM facts WHERE DIV(9, n) <> 0)",
    "(SELECT * FROM facts WHERE DIV(0, n) <> 0)",
];

const CALLS: [&str; 22] = [
    "COUNT(*)",
    "COUNT(f.v)",
    "COUNT(f.n)",
    "COUNTIF(f.v > 1)",
    "COUNTIF(f.v IS NULL)",
    "SUM(f.v), AVG(f.v)",
    "SUM(f.price), AVG(f.price)",
    "SUM(f.weight), AVG(f.weight)",
    "AVG(f.v)",
    "AVG(f.price * (1 - f.v))",
    "SUM(IFNULL(f.v, 7))",
    "SUM(f.huge)",
    "AVG(f.huge)",
    "MAX(f.huge * 2)",
    "SUM(12 / f.v)",
    "MIN(f.g)",
    "MAX(f.day)",
    "LOGICAL_AND(f.v > -3)",
    "COUNT(DISTINCT f.v)",
    "MAX(s.size)",
    "MIN(s.size + f.v)",
    "SUM(s.size)",
];

const KEYS: [&str; 7] = [
    "s.name",
    "s.size",
    "f.g",
    "EXTRACT(YEAR FROM f.day)",
    "DATE_TRUNC(f.day, QUARTER)",
    "IFNULL(f.k, s.size)",
    "IEEE_DIVIDE(1, f.zero)",
];

const CONDITIONS: [&str; 8] = [
    "f.v * s.size < 5",
    "f.huge + s.size * f.huge > 1",
    "f.huge * 2 > 1",
    "s.size <> 0 AND f.v / s.size < 2",
    "f.price * 2 / 3 > 1",
    "DATE_ADD(f.day, INTERVAL s.size MONTH) > '2020-06-01'",
    "(f.g = '1' AND f.v = 2 OR f.g = '1' AND f.k < 2 OR f.v = 1 AND f.g IS NULL)",
    "(f.k = 1 AND f.v > 0 OR f.k = 2 AND f.v < 0)",
];

pub struct Reports(StdRng);

impl Reports {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options.choose(&mut self.0).unwrap()
    }

    fn some(&mut self, options: &[&'static str], least: usize, most: usize) -> Vec<&'static str> {
        let count = self.0.random_range(least..=most);
        options.choose_multiple(&mut self.0, count).copied().collect()
    }

    fn joined(&mut self) -> String {
        let facts = self.pick(&FACTS);
        let on = self.pick(&["", "", "", " AND f.v <> s.size"]);
        let from = match self.pick(&["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN"]) {
            "JOIN" if self.0.random() => {
                format!("{facts} f JOIN shops s USING (k) JOIN shops t ON t.size = s.size")
            }
            join => format!("{facts} f {join} shops s ON f.k = s.k{on}"),
        };
        match self.0.random_ratio(1, 3) {
            true => format!("{from} WHERE {}", self.pick(&CONDITIONS)),
            false => from,
        }
    }

    pub fn totals(&mut self) -> String {
        let (keys, calls) = (self.some(&KEYS, 0, 2), self.some(&CALLS, 1, 2));
        let names = (0..keys.len()).map(|at| format!("key{at}")).collect::<Vec<_>>().join(", ");
        let grouping = match self.pick(&["", "", "ROLLUP", "CUBE", "GROUPING SETS"]) {
            _ if keys.is_empty() => String::new(),
            "" => format!("GROUP BY {names}"),
            sets => format!("GROUP BY {sets} ({names})"),
        };
        let keys: String =
            keys.iter().enumerate().map(|(at, key)| format!("{key} AS key{at}, ")).collect();
        format!("SELECT {keys}{} FROM {} {grouping}", calls.join(", "), self.joined())
    }

    pub fn unmatched(&mut self) -> String {
        let facts = format!("{} f", self.pick(&FACTS));
        let (left, right, tested) = match self.0.random() {
            true => (facts.as_str(), "shops s", self.pick(&["s.k", "s.name", "s.size"])),
            false => ("shops s", facts.as_str(), self.pick(&["f.k", "f.n", "f.v"])),
        };
        let on =
            self.pick(&["f.k = s.k", "f.k IS NOT DISTINCT FROM s.k", "f.k = s.k AND f.v > s.size"]);
        let more = self.pick(&["", " AND IFNULL(s.size, 1) = 1", " OR f.v = 1"]);
        format!(
            "SELECT f.n, s.name FROM {left} LEFT JOIN {right} ON {on} WHERE {tested} IS NULL{more}"
        )
    }

    pub fn read_twice(&mut self) -> String {
        let tests =
            ["k = 1", "k = 2", "k IS NULL", "k > 1 AND total > 0", "g = '1' AND k < 5", "TRUE"];
        let [first, second] = [(); 2].map(|()| self.pick(&tests));
        let last = self.pick(&["", "", "ORDER BY k, g LIMIT 9"]);
        format!(
            "WITH t AS (SELECT k, g, SUM(v) AS total FROM {} GROUP BY k, g {last})
             SELECT * FROM t WHERE {first} UNION ALL SELECT * FROM t WHERE {second}",
            self.pick(&FACTS)
        )
    }

    pub fn with_parameters(&mut self) -> String {
        let row = self.pick(&[
            "(SELECT MAX(size) AS x FROM shops)",
            "(SELECT COUNT(k) - 6 AS x FROM shops)",
            "(SELECT MIN(v) + 4 AS x FROM facts)",
            "(SELECT MIN(size) AS x FROM shops WHERE k > 1)",
            "(SELECT 2 AS x)",
            "(SELECT NULL AS x)",
        ]);
        let from = match self.pick(&["CROSS", "LEFT", "RIGHT", "FULL", ""]) {
            "" => return format!("SELECT k, {row} FROM shops WHERE size >= {row}"),
            "CROSS" => format!("{row} p, shops s"),
            side if self.0.random() => format!("shops s {side} JOIN {row} p ON s.k = p.x"),
            side => format!("{row} p {side} JOIN shops s ON s.k = p.x"),
        };
        let test = self.pick(&["TRUE", "p.x IS NULL", "s.size < p.x", "IFNULL(p.x, 1) = s.size"]);
        format!("SELECT s.k, p.x, p.x + 1 FROM {from} WHERE {test}")
    }

    pub fn compared_with_total(&mut self) -> String {
        let total = self.pick(&["AVG(size) x", "MAX(k) x, MIN(name) y", "SUM(size) - 4 x"]);
        let among = self.pick(&["k > 0", "k > 100", "k = 0"]);
        let test = self.pick(&[
            "n < x * 3",
            "x + 20 >= n AND v < x",
            "n < 9 AND (x IS NULL OR k <> x)",
            "n < 0 AND v > 1 / (x - x)",
            "n BETWEEN x AND x + 5",
            "n < 20 AND IFERROR(v > 1 / (x - 2), TRUE)",
        ]);
        format!(
            "SELECT n, t.* FROM facts, (SELECT {total} FROM shops WHERE {among}) t WHERE {test}"
        )
    }

    pub fn spelled_twice(&mut self) -> String {
        let facts = self.pick(&FACTS);
        let parts = [(); 3].map(|()| {
            let calls = ["SUM(v)", "MAX(k)", "COUNT(*)", "SUM(twice)", "COUNT(DISTINCT g)"];
            let (call, test) = (self.pick(&calls), self.pick(&["k > 0", "k > 0", "k > 1"]));
            let (key, grouping) = match self.pick(&["", "", "k", "v"]) {
                "" => ("NULL", ""),
                key => (key, "GROUP BY 1"),
            };
            let join = self.pick(&["", "", "JOIN shops USING (k)", "LEFT JOIN shops USING (k)"]);
            let rows = format!("(SELECT *, v * 2 AS twice FROM {facts}) {join}");
            format!("SELECT {key}, {call} FROM {rows} WHERE {test} AND MOD(n, 20) < 9 {grouping}")
        });
        parts.join(" UNION ALL ")
    }

    pub fn joined_windows(&mut self) -> String {
        let call = self.pick(&["SUM(v)", "COUNT(*)", "ROW_NUMBER()", "LAG(v)"]);
        let keys = self.pick(&["k", "k, g", "v", "k + 1", "g, v"]);
        let on = self.pick(&["f.k = s.k", "f.v = s.size", "f.k IS NOT DISTINCT FROM s.k"]);
        let (facts, join) = (self.pick(&FACTS), self.pick(&["JOIN", "LEFT JOIN", "RIGHT JOIN"]));
        format!(
            "SELECT n, w, name FROM (SELECT *, {call} OVER (PARTITION BY {keys} ORDER BY n) AS w
             FROM {facts}) f {join} shops s ON {on}"
        )
    }

    /// A statement that changes the shops.
    pub fn change(&mut self) -> String {
        let [k, size] = [(); 2].map(|()| self.pick(&["-1", "0", "1", "2", "5", "9", "NULL"]));
        match self.0.random_range(0..4) {
            0 => format!("DELETE shops WHERE k IS NOT DISTINCT FROM {k}"),
            1 => {
                format!("UPDATE shops SET size = {size} WHERE k IS DISTINCT FROM {k} AND size = 1")
            }
            2 => format!("INSERT shops VALUES ({k}, 'new', {size})"),
            _ => "CREATE OR REPLACE TABLE shops AS SELECT * FROM shops".to_string(),
        }
    }
}
