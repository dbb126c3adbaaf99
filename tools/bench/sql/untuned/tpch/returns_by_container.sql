SELECT p_container, COUNTIF(l_returnflag = 'R') AS returned, SUM(l_quantity * p_retailprice) AS listed
FROM lineitem JOIN part ON p_partkey = l_partkey
WHERE l_shipdate < DATE '1995-06-01' AND p_size > 10
GROUP BY 1
ORDER BY 1
