SELECT array_to_string(tags, ',') AS list, COUNT(*) AS total
FROM orders
WHERE len(tags) = 2
GROUP BY 1
ORDER BY total DESC, list
LIMIT 10
