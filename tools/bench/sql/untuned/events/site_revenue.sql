SELECT site_id, COUNT(revenue) AS sales, SUM(revenue) AS takings, AVG(IF(is_bot, NULL, duration_ms)) AS mean_ms
FROM events
GROUP BY 1
HAVING COUNT(*) > 2000
ORDER BY 1
