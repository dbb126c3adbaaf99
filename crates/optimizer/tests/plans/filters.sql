-- Constants fold, but an error waits for a row.
SELECT IF(n_nationkey > 2 + 3, 1 / 0, 2 * 2) FROM nation WHERE TRUE AND NOT n_name <> UPPER('x');
-- What all alternatives share becomes a join key, and each table gets its part of the rest.
SELECT 1 FROM orders, customer
WHERE (o_custkey = c_custkey AND o_clerk = 'a' AND c_mktsegment = 'x')
   OR (o_custkey = c_custkey AND o_clerk = 'b' AND c_mktsegment = 'y');
SELECT 1 FROM orders JOIN lineitem ON o_orderkey = l_orderkey WHERE o_orderkey < 100;
SELECT c_name FROM customer LEFT JOIN orders ON o_custkey = c_custkey WHERE o_clerk = 'a';
SELECT c_name FROM customer LEFT JOIN orders ON o_custkey = c_custkey AND o_clerk = 'a' WHERE o_orderkey IS NULL;
-- The cast stays above the join, and a copy that cannot fail goes below.
SELECT 1 FROM events JOIN customer ON custkey = c_custkey WHERE CAST(code AS INT64) > 5;
-- Cheap and selective first, but the division overtakes nothing.
SELECT 1 FROM part WHERE p_name LIKE '%a%' AND p_size <> 7 AND 1 / (p_size - 7) > 0 AND p_partkey = 3;
SELECT r FROM (SELECT RAND() r, n_name FROM nation) WHERE r < 0.5 AND n_name = 'x';
SELECT * FROM (SELECT o_clerk, COUNT(*) n FROM orders GROUP BY 1) WHERE o_clerk = 'a' AND n > 1;
SELECT * FROM (SELECT o_clerk, o_custkey, RANK() OVER (PARTITION BY o_clerk ORDER BY o_orderdate) r FROM orders)
WHERE o_clerk = 'a' AND o_custkey = 1;
SELECT o_clerk FROM orders JOIN customer ON o_custkey = c_custkey WHERE 1 = 0;
