"""Seeded queries on the events table, as a dashboard with filters would send them."""

import random
from datetime import date, timedelta

# Both engines run the same text. All but the last pick a span of time.
PANELS = [
    "SELECT COUNT(*), SUM(bytes_sent), AVG(duration_ms) FROM events"
    " WHERE {span} AND country = '{country}'",
    "SELECT device, COUNT(*), AVG(duration_ms) FROM events"
    " WHERE {span} AND NOT is_bot GROUP BY device ORDER BY device",
    "SELECT country, COUNT(*), SUM(revenue) FROM events"
    " WHERE {span} AND event_type = 'purchase' GROUP BY country ORDER BY country",
    "SELECT site_id, COUNT(*) AS errors FROM events WHERE {span} AND status >= 400"
    " GROUP BY site_id ORDER BY errors DESC, site_id LIMIT 10",
    "SELECT CAST(event_time AS DATE) AS day, COUNT(*), MAX(duration_ms) FROM events"
    " WHERE {span} AND device = '{device}' GROUP BY day ORDER BY day",
    "SELECT browser, os, COUNT(*) FROM events"
    " WHERE site_id = {site} GROUP BY browser, os ORDER BY browser, os",
]
DAYS = 90


def dashboard_queries(count: int) -> list[str]:
    rng = random.Random(1)

    def fill(panel: str) -> str:
        length = rng.choice([1, 7, 30, DAYS])
        first = date(2025, 1, 1) + timedelta(rng.randint(0, DAYS - length))
        return panel.format(
            span=f"event_time >= TIMESTAMP '{first}'"
            f" AND event_time < TIMESTAMP '{first + timedelta(length)}'",
            country=rng.choice(["US", "IN", "DE", "GB", "BR", "FR", "JP", "CA"]),
            device=rng.choice(["mobile", "desktop", "tablet", "tv"]),
            site=rng.randint(1, 100),
        )

    return [fill(PANELS[number % len(PANELS)]) for number in range(count)]
