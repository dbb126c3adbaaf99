SELECT title, status, COUNT(*) AS hits, COUNT(DISTINCT ip) AS addresses
FROM events
WHERE status BETWEEN 400 AND 599
GROUP BY 1, 2
ORDER BY hits DESC, title, status
LIMIT 30
