SELECT o_clerk, COUNT(*) AS urgent, SUM(l_extendedprice) AS total
FROM orders LEFT JOIN lineitem ON l_orderkey = o_orderkey AND l_shipmode = 'AIR'
WHERE o_orderpriority LIKE '1%'
GROUP BY 1
ORDER BY urgent DESC, o_clerk
LIMIT 10
