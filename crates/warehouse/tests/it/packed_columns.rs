//! A stored table, whose columns are packed and read in parallel, answers as the query that made it.

use collet_warehouse::Options;

use crate::support::Session;

/// Two blocks, with other dictionaries, widths and scales in each.
const ROWS: &str = "SELECT n, DIV(n, 5) AS run, NULLIF(MOD(h, 7), 3) AS small,
      MOD(h, 100) * IF(n < 122880, 1, 1000) AS wide,
      CAST(MOD(h, 1000) AS NUMERIC) / IF(n < 122880, 100, 8) AS price,
      NULLIF(CONCAT('kind number ', MOD(h, 5) + DIV(n, 122880)), 'kind number 2') AS kind,
      IF(MOD(n, 3) = 0, 'x', CAST(MOD(h, 3000) AS STRING)) AS code,
      IF(MOD(n, 2) = 0, [], [STRUCT(MOD(h, 3) AS v, IF(h > 0, 'a', NULL) AS name), (1, 'b')]) AS items
    FROM (SELECT n, FARM_FINGERPRINT(CAST(n AS STRING)) AS h FROM UNNEST(GENERATE_ARRAY(0, 134999)) n)";

const QUERIES: [&str; 13] = [
    "AGGREGATE COUNT(*) GROUP BY CASE WHEN small < 0 THEN 'low' WHEN wide > 9 THEN NULL ELSE 'other' END",
    "AGGREGATE SUM(price * (1 - price) + wide), AVG(small), MIN(price), MAX(wide), COUNT(kind)",
    "WHERE price BETWEEN 0.125 AND 7.005 AND small != 2 |> AGGREGATE SUM(price), COUNT(*) GROUP BY small > 0",
    "AGGREGATE COUNTIF(wide > small), SUM(IF(kind = 'kind number 1', wide, 1)) GROUP BY kind, small",
    "AGGREGATE COUNT(DISTINCT wide), SUM(DISTINCT price), COUNT(DISTINCT code), COUNT(*) GROUP BY kind",
    "AGGREGATE SUM(price), MAX(kind) GROUP BY run",
    "AGGREGATE COUNT(DISTINCT small), MIN(code) GROUP BY MOD(n * 7, 100003), kind IS NULL",
    "WHERE code != 'x' |> AGGREGATE SUM(CAST(code AS INT64)), MAX(IFNULL(UPPER(kind), 'none'))",
    "AGGREGATE COUNT(*) GROUP BY SAFE_CAST(code AS INT64), FORMAT('%T', kind), kind IN ('kind number 0', NULL)",
    "WHERE wide > 90 |> SELECT n, items, ARRAY_LENGTH(items), kind IS DISTINCT FROM 'kind number 1'",
    "WHERE small > 0 |> JOIN UNNEST(items) AS item |> AGGREGATE SUM(item.v * price) GROUP BY item.name",
    "WHERE small < 0 |> AGGREGATE COUNT(*) GROUP BY (SELECT v FROM UNNEST(items) WHERE name = 'a')",
    "WHERE EXISTS(SELECT 1 FROM UNNEST(items) WHERE v = small) |> AGGREGATE COUNT(*) GROUP BY items",
];

#[tokio::test]
async fn stored_rows_answer_as_generated_ones() {
    let session = Session::open(Options::default()).await;
    session.run(&format!("CREATE TABLE t AS {ROWS}")).await.unwrap();
    for query in QUERIES {
        let checksum = async |rows: &str| {
            let checksum = "COUNT(*), BIT_XOR(FARM_FINGERPRINT(TO_JSON_STRING(r)))";
            session.query(&format!("SELECT {checksum} FROM (FROM {rows} |> {query}) r")).await
        };
        let stored = checksum("t").await;
        assert_ne!(stored[0][0], "0", "{query}");
        assert_eq!(stored, checksum(&format!("({ROWS})")).await, "{query}");
    }
    let failure = session.run("SELECT SUM(CAST(code AS INT64)) FROM t").await.unwrap_err();
    assert!(failure.message.contains("Bad int64 value: x"), "{failure}");
}
