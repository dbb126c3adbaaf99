SELECT bytes_sent // 100000 AS size, COUNT(*) AS hits, MIN(duration_ms) AS best, MAX(duration_ms) AS worst
FROM events
WHERE os NOT IN ('linux', 'other') OR status <> 200
GROUP BY 1
ORDER BY 1
