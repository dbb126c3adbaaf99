SELECT p.name, SUM(item.quantity) AS units
FROM (SELECT unnest(items) AS item FROM orders WHERE status IN ('delivered', 'shipped'))
JOIN products AS p ON p.product_id = item.product_id
GROUP BY 1
ORDER BY units DESC, p.name
LIMIT 10
