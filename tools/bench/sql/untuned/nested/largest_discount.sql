SELECT (SELECT MAX(discount) FROM UNNEST(items)) AS discount, COUNT(DISTINCT customer_id) AS buyers
FROM orders
GROUP BY 1
ORDER BY 1
