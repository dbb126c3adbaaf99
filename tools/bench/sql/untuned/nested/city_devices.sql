SELECT geo.city, COUNT(*) AS total, COUNTIF(device.category = 'mobile') AS mobile
FROM hits
WHERE event_name <> 'scroll'
GROUP BY 1
ORDER BY total DESC, geo.city
LIMIT 20
