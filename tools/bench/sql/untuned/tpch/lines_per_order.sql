SELECT lines, modes, COUNT(*) AS total
FROM (SELECT l_orderkey, COUNT(*) AS lines, COUNT(DISTINCT l_shipmode) AS modes FROM lineitem GROUP BY 1) AS t
GROUP BY 1, 2
ORDER BY 1, 2
