SELECT l_shipinstruct, SUM(ps_supplycost * l_quantity) AS cost, MIN(l_receiptdate) AS earliest
FROM lineitem JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey
WHERE l_tax >= 0.04
GROUP BY 1
ORDER BY 1
