SELECT COUNT(*) AS lapsed
FROM (
  SELECT o_custkey FROM orders WHERE o_orderdate < DATE '1994-01-01'
  EXCEPT DISTINCT
  SELECT o_custkey FROM orders WHERE o_orderdate >= DATE '1997-01-01'
) AS t
