SELECT client.place.city FROM (SELECT * FROM events) WHERE client.agent = 'x';
SELECT client.place, client.place.city FROM events;
-- A cheap definition is repeated, a costly one is shared, and an unread one is dropped.
WITH cheap AS (SELECT * FROM nation), unread AS (SELECT 1 / 0),
  costly AS (SELECT o_custkey k, COUNT(*) n, MAX(o_clerk) clerk FROM orders GROUP BY 1)
SELECT 1 FROM cheap a, cheap b, costly c, costly d
WHERE a.n_nationkey = c.k AND b.n_regionkey = d.k AND c.n = d.n;
WITH random AS (SELECT RAND() r FROM region) SELECT a.r, b.r FROM random a, random b;
SELECT c_name FROM customer LEFT JOIN (SELECT o_custkey, COUNT(*) n FROM orders GROUP BY 1) ON o_custkey = c_custkey;
SELECT o_clerk FROM (SELECT o_clerk, RANK() OVER (ORDER BY o_orderdate) FROM orders);
SELECT UPPER(o_clerk) FROM (SELECT o_clerk FROM orders ORDER BY o_orderdate) LIMIT 3;
SELECT o_clerk FROM orders UNION ALL SELECT c_name FROM customer LIMIT 3 OFFSET 2;
SELECT COUNT(o_clerk) FROM (SELECT o_clerk FROM orders ORDER BY o_orderdate);
SELECT ARRAY_AGG(n_name) FROM (SELECT n_name FROM nation ORDER BY n_regionkey);
SELECT o_clerk, COUNT(DISTINCT o_custkey) FROM orders GROUP BY 1;
SELECT o_custkey, o_custkey - 1, 'x', COUNT(*) FROM orders GROUP BY 1, 2, 3;
SELECT SUM(l_tax * l_quantity), MAX(l_tax * l_quantity + 1) FROM lineitem;
-- Not where it runs only on some rows.
SELECT IF(l_tax > 0, 1 / l_tax, 0), IF(l_tax < 0, 1 / l_tax, 0) FROM lineitem;
