-- Small tables meet first, whatever the order in the text.
SELECT n_name, l_quantity FROM lineitem, region, supplier, nation
WHERE l_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'x';
-- Two columns that are one key, so each line has one partner.
SELECT 1 FROM lineitem JOIN partsupp ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey;
-- Two bounds that are one month.
SELECT 1 FROM orders WHERE o_orderdate >= '1995-01-01' AND o_orderdate < '1995-02-01';
-- Tables that only a third one links can still meet.
SELECT 1 FROM lineitem, part, partsupp WHERE l_partkey = p_partkey AND l_partkey = ps_partkey AND p_size = 1;
-- A selective semi join comes first.
SELECT 1 FROM orders JOIN lineitem ON o_orderkey = l_orderkey
WHERE o_custkey IN (SELECT c_custkey FROM customer WHERE c_name = 'x');
-- A costly one comes last.
SELECT 1 FROM orders JOIN customer ON o_custkey = c_custkey
WHERE c_name = 'x' AND EXISTS (SELECT 1 FROM lineitem WHERE l_orderkey = o_orderkey);
-- An inner join passes a left join.
SELECT o_clerk FROM customer LEFT JOIN orders ON o_custkey = c_custkey JOIN nation ON c_nationkey = n_nationkey
WHERE n_name = 'x';
SELECT 1 FROM customer FULL JOIN orders ON o_custkey = c_custkey;
SELECT 1 FROM events a JOIN events b ON a.code = b.code OR (b.code IS NULL AND a.code IS NULL);
-- A key that can fail.
SELECT 1 FROM events JOIN customer ON CAST(code AS INT64) = c_custkey;
SELECT 1 FROM events LEFT JOIN customer ON score > 0 AND CAST(code AS INT64) = c_custkey;
-- One that follows a condition on both sides gets a copy that cannot fail, if there are many pairs.
SELECT 1 FROM orders a JOIN orders b ON a.o_clerk = b.o_clerk AND DIV(9, a.o_orderkey) = b.o_orderkey;
-- The orders are counted before the join.
SELECT c_name, COUNT(o_orderkey) FROM customer LEFT JOIN orders ON o_custkey = c_custkey GROUP BY 1;
