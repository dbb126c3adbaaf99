SELECT p.value.string_value AS term, COUNT(DISTINCT user_id) AS users
FROM (SELECT user_id, unnest(event_params) AS p FROM hits)
WHERE p.key = 'search_term'
GROUP BY 1
ORDER BY users DESC, term
LIMIT 10
