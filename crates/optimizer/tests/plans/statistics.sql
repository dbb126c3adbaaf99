-- Totals by supplier come before the joins.
SELECT n_name, SUM(l_extendedprice * (1 - l_discount)), AVG(l_quantity), COUNT(*)
FROM lineitem JOIN supplier ON l_suppkey = s_suppkey JOIN nation ON s_nationkey = n_nationkey GROUP BY 1;
-- A sum that might overflow waits for the join.
SELECT s_name, SUM(l_orderkey * l_orderkey) FROM lineitem JOIN supplier ON l_suppkey = s_suppkey GROUP BY 1;
-- The finest level of grouping sets comes first.
SELECT l_shipmode, EXTRACT(YEAR FROM l_shipdate) y, SUM(l_quantity) FROM lineitem GROUP BY ROLLUP(l_shipmode, y);
SELECT SUM(l_tax), AVG(l_tax), COUNT(l_comment), COUNT(*) FROM lineitem GROUP BY l_shipmode;
SELECT COUNT(*), MIN(o_orderdate), MAX(o_comment) FROM orders;
SELECT o_orderkey FROM orders WHERE o_orderdate > (SELECT MAX(o_orderdate) - 7 FROM orders);
-- The product cannot overflow, so it is tested once, before the join.
SELECT o_clerk FROM orders JOIN lineitem ON o_orderkey = l_orderkey WHERE l_quantity * l_extendedprice > 1000000;
SELECT c_name, o_clerk FROM customer LEFT JOIN orders ON c_custkey = o_custkey WHERE o_orderkey IS NULL;
WITH t AS (SELECT o_custkey k, o_orderstatus s, MAX(o_totalprice) m FROM orders GROUP BY 1, 2)
SELECT k FROM t a JOIN t b USING (k) WHERE a.s = 'F' AND a.m > 9 AND b.s = 'P';
SELECT p_name FROM part WHERE p_brand = 'a' AND p_name LIKE '%x%' OR p_brand = 'b' AND p_size < 9;
-- One join feeds both the totals and their grand total.
SELECT ps_partkey FROM partsupp JOIN supplier ON ps_suppkey = s_suppkey WHERE s_nationkey = 1 GROUP BY 1
HAVING SUM(ps_availqty) > (SELECT AVG(ps_supplycost) FROM partsupp JOIN supplier ON ps_suppkey = s_suppkey WHERE s_nationkey = 1);

-- A total over each partition of a large table comes from its groups.
SELECT o_orderkey, o_totalprice / SUM(o_totalprice) OVER (PARTITION BY o_custkey) FROM orders;
