SELECT e.browser, COUNT(*) AS hits, MAX(s.total) AS heaviest
FROM events AS e
JOIN (SELECT session_id, SUM(bytes_sent) AS total FROM events GROUP BY 1) AS s USING (session_id)
WHERE s.total > 6000000 AND e.event_type = 'click'
GROUP BY 1
ORDER BY 1
