SELECT event_time, event_type, city, url
FROM events
WHERE city = 'City 1234' AND device = 'desktop'
ORDER BY event_time DESC, event_id
LIMIT 100
