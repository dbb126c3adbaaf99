SELECT os, COUNT(*) AS hits, SUM(LENGTH(url)) AS characters
FROM events
WHERE STRPOS(url, 'utm_campaign=') > 0 AND referrer IS NULL
GROUP BY 1
ORDER BY 1
