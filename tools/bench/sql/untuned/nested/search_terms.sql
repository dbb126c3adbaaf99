SELECT p.value.string_value AS term, COUNT(DISTINCT user_id) AS users
FROM hits, UNNEST(event_params) AS p
WHERE p.key = 'search_term'
GROUP BY 1
ORDER BY users DESC, term
LIMIT 10
