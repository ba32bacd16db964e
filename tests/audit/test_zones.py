from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from audit.search import dates

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("today", "2026-11-01T04:00", "2026-11-02T05:00"),  # the clocks go back
        ("2026-03-08", "2026-03-08T05:00", "2026-03-09T04:00"),
        ("2026-11-01 1am", "2026-11-01T05:00", "2026-11-01T07:00"),
        ("2026-11-01 01:59", "2026-11-01T05:59", "2026-11-01T06:00"),
        ("last-month", "2026-10-01T04:00", "2026-11-01T04:00"),
        ("2026-q1", "2026-01-01T05:00", "2026-04-01T04:00"),
        ("24h", "2026-11-01T03:00", "2026-11-01T03:00"),
        ("2026-10-31 UTC", "2026-10-31T00:00", "2026-11-01T00:00"),
        ("today 2am utc", "2026-11-02T02:00", "2026-11-02T03:00"),
        ("2026-10-31T14:05Z", "2026-10-31T14:05", "2026-10-31T14:06"),
        ("2026-10-31 14:05 UTC+01:00", "2026-10-31T13:05", "2026-10-31T13:06"),
    ],
)
def test_a_date_is_in_the_readers_zone_unless_it_names_one(text, start, end):
    now = datetime(2026, 11, 1, 22, tzinfo=ZoneInfo("America/New_York"))
    assert dates.span_of(text, now) == tuple(
        datetime.fromisoformat(each).replace(tzinfo=UTC) for each in (start, end)
    )
