SELECT r_name, EXTRACT(QUARTER FROM o_orderdate) AS quarter, COUNT(DISTINCT o_custkey) AS buyers, MAX(o_totalprice) AS largest
FROM orders
JOIN customer ON c_custkey = o_custkey
JOIN nation ON n_nationkey = c_nationkey
JOIN region ON r_regionkey = n_regionkey
WHERE o_orderstatus <> 'P'
GROUP BY 1, 2
ORDER BY 1, 2
