"""Dates as people write them in a query. Each names a span, in UTC unless it gives an offset."""

import re
from datetime import UTC, datetime, timedelta

Span = tuple[datetime, datetime]  # from its start up to, but not including, its end

EXAMPLES = "2026-10-31, 2026-10, 2026-Q4, 2026-10-31T14:00, today, last-quarter or 7d"
_UNITS = {"m": 60, "h": 3600, "d": 86400, "w": 604800}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:t(\d\d)(:\d\d)?(:\d\d)?(\.\d{3})?(z|[-+]\d\d:\d\d)?)?", re.ASCII)


def age(text: str) -> timedelta | None:
    match = re.fullmatch(r"([0-9]{1,4})([mhdw])", text.lower())
    return match and timedelta(seconds=int(match[1]) * _UNITS[match[2]])


def span_of(text: str, now: datetime) -> Span:
    """Raises ValueError if it is no date. An age, like 7d, is the instant that long ago."""
    text = text.lower()
    if (ago := age(text)) is not None:
        return now - ago, now - ago
    try:
        return _relative(text, now) or _calendar(text)
    except OverflowError as error:
        raise ValueError(text) from error


def _relative(text: str, now: datetime) -> Span | None:
    today = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if text in ("today", "yesterday"):
        start = today - timedelta(days=text == "yesterday")
        return start, start + timedelta(days=1)
    if not (match := re.fullmatch("(this|last)-(week|month|quarter|year)", text)):
        return None
    back = match[1] == "last"
    if match[2] == "week":
        start = today - timedelta(days=today.weekday(), weeks=back)
        return start, start + timedelta(weeks=1)
    length = _MONTHS[match[2]]
    return _months(today.year, ((today.month - 1) // length - back) * length, length)


def _calendar(text: str) -> Span:
    if match := re.fullmatch(r"([0-9]{4})(?:-(0[1-9]|1[0-2])|-q([1-4]))?", text):
        if match[3]:
            return _months(int(match[1]), (int(match[3]) - 1) * 3, 3)
        return _months(int(match[1]), int(match[2] or 1) - 1, 1 if match[2] else 12)
    if not (match := _MOMENT.fullmatch(text)):
        raise ValueError(text)
    start = datetime.fromisoformat(text.upper())
    start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
    precision = sum(part is not None for part in match.groups()[1:5])
    return start, start + timedelta(seconds=(86400, 3600, 60, 1, 0.001)[precision])


def _months(year: int, first: int, count: int) -> Span:
    def start(month: int) -> datetime:
        return datetime(year + month // 12, month % 12 + 1, 1, tzinfo=UTC)

    return start(first), start(first + count)
