SELECT n_name, COUNT(*) AS parts, SUM(ps_availqty) AS stock
FROM (
  SELECT ps_suppkey, ps_availqty FROM partsupp
  QUALIFY RANK() OVER (PARTITION BY ps_partkey ORDER BY ps_supplycost) = 1
) AS best
JOIN supplier ON s_suppkey = ps_suppkey
JOIN nation ON n_nationkey = s_nationkey
GROUP BY 1
ORDER BY 1
