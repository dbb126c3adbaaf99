SELECT event_type, next_type, COUNT(*) AS moves
FROM (
  SELECT event_type, LEAD(event_type) OVER (PARTITION BY session_id ORDER BY event_time, event_id) AS next_type
  FROM events
  WHERE country = 'US'
) AS t
GROUP BY 1, 2
ORDER BY 1, 2
