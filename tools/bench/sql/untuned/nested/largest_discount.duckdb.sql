SELECT list_max([item.discount FOR item IN items]) AS discount, COUNT(DISTINCT customer_id) AS buyers
FROM orders
GROUP BY 1
ORDER BY 1
