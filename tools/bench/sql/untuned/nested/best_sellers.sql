SELECT p.name, SUM(item.quantity) AS units
FROM orders AS o, UNNEST(o.items) AS item
JOIN products AS p ON p.product_id = item.product_id
WHERE o.status IN ('delivered', 'shipped')
GROUP BY 1
ORDER BY units DESC, p.name
LIMIT 10
