SELECT o_custkey, o_orderkey, spent
FROM (
  SELECT o_custkey, o_orderkey, SUM(o_totalprice) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) AS spent
  FROM orders
) AS t
ORDER BY spent DESC, o_orderkey
LIMIT 25
