-- An equality makes a plain join, and a customer without orders still counts 0.
SELECT c_name, (SELECT COUNT(*) FROM orders WHERE o_custkey = c_custkey) FROM customer;
-- The small outer side is built, so that its keys filter the grouped subquery.
SELECT o_orderkey FROM orders a
WHERE o_clerk = 'x' AND o_totalprice > (SELECT 2 * AVG(o_totalprice) FROM orders WHERE o_custkey = a.o_custkey);
-- Nothing proves that there is one row.
SELECT (SELECT n_name FROM nation WHERE n_nationkey = s_nationkey) FROM supplier;
-- LIMIT does.
SELECT (SELECT o_clerk FROM orders WHERE o_custkey = c_custkey ORDER BY o_orderdate DESC LIMIT 1) FROM customer;
-- An inequality below an aggregate needs the domain.
SELECT (SELECT COUNT(*) FROM nation WHERE n_nationkey < s_nationkey) FROM supplier;
-- Floats and arrays are told apart by the number of their row.
SELECT (SELECT MAX(p_size) FROM UNNEST(parts) k JOIN part ON p_partkey = k WHERE p_size < score) FROM events;
-- A subquery over an array alone stays in the batch.
SELECT (SELECT MAX(k) FROM UNNEST(parts) k) FROM events;
-- Statistics prove that there are no NULLs.
SELECT c_name FROM customer WHERE c_custkey NOT IN (SELECT o_custkey FROM orders);
-- Here they do not.
SELECT c_name FROM customer WHERE c_custkey NOT IN (SELECT custkey FROM events);
SELECT custkey IN (SELECT o_custkey FROM orders) FROM events;
-- In a condition NULL is as good as FALSE.
SELECT code FROM events WHERE score > 1 OR custkey IN (SELECT o_custkey FROM orders);
-- A division sees only the rows of customers that take its arm.
SELECT IF(c_acctbal > 0, (SELECT MAX(1 / o_shippriority) FROM orders WHERE o_custkey = c_custkey), 0) FROM customer;
SELECT ARRAY(SELECT n_name FROM nation WHERE n_regionkey = r_regionkey ORDER BY n_nationkey DESC) FROM region;
SELECT n_regionkey FROM nation EXCEPT DISTINCT SELECT r_regionkey FROM region;
-- Subqueries over arrays need no join at any depth, nor does a join of arrays.
SELECT ARRAY(SELECT (SELECT COUNT(*) FROM UNNEST(parts) b LEFT JOIN UNNEST(parts) c ON b < c
  WHERE EXISTS(SELECT 1 FROM UNNEST(parts) d WHERE d + a IN (SELECT e + custkey FROM UNNEST(parts) e)))
  FROM UNNEST(parts) a WITH OFFSET i ORDER BY i LIMIT 3) FROM events;
