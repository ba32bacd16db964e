"""Dates as people write them in a query. Each names a span, in the reader's zone unless it gives its own."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

Span = tuple[datetime, datetime]  # from its start up to, but not including, its end

EXAMPLES = "2026-10-31, 2026-10, 2026-Q4, 2026-10-31 14:00, today, last-quarter or 7d"
_UNITS = {"m": 60, "h": 3600, "d": 86400, "w": 604800, "mo": 30 * 86400, "y": 365 * 86400}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:t(\d\d)(:\d\d)?(:\d\d)?(\.\d{3})?(z|[-+]\d\d:\d\d)?)?", re.ASCII)
# A day and a time as people write them, and as the pages show them.
_SPOKEN = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d|today|yesterday)(?:t|\s+)(?P<hour>\d{1,2})(?P<rest>(?::\d\d){0,2}(?:\.\d{3})?)"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:utc|gmt|z)?\s*(?:(?P<hours>[-+]\d\d):?(?P<minutes>\d\d))?",
    re.ASCII,
)


class Ambiguous(ValueError):
    """It has two readings, which the message names."""


def age(text: str) -> timedelta | None:
    match = re.fullmatch(r"([0-9]{1,4})(mo|[mhdwy])", text.lower())
    return match and timedelta(seconds=int(match[1]) * _UNITS[match[2]])


def span_of(text: str, now: datetime) -> Span:
    """Raises ValueError if it is no date. `now` is in the reader's zone. An age, like 7d, is an instant."""
    if re.fullmatch("[0-9]{1,4}M", text):
        raise Ambiguous(f"{text} is ambiguous. Write {text[:-1]}m for minutes or {text[:-1]}mo for months.")
    text = text.lower()
    try:
        if (ago := age(text)) is not None:
            return now.astimezone(UTC) - ago, now.astimezone(UTC) - ago
        if in_utc := re.fullmatch(r"(.*?[\s\dm.])(?:utc|gmt|z)", text):
            text, now = in_utc[1].rstrip(), now.astimezone(UTC)
        start, end = _relative(text, now) or _calendar(_in_iso(text, now), now.tzinfo)
        return start.astimezone(UTC), end.astimezone(UTC)
    except OverflowError as error:
        raise ValueError(text) from error


def _relative(text: str, now: datetime) -> Span | None:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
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
    return _months(today.year, ((today.month - 1) // length - back) * length, length, now.tzinfo)


def _in_iso(text: str, now: datetime) -> str:
    if not (match := _SPOKEN.fullmatch(text)):
        return re.sub(r"\s+(?=q)", "-", text)
    day, hour = match["day"], int(match["hour"])
    if span := _relative(day, now):
        day = span[0].date().isoformat()
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(text)
        hour = hour % 12 + 12 * (match["half"] == "p")
    offset = f"{match['hours']}:{match['minutes']}" if match["hours"] else ""
    return f"{day}t{hour:02}{match['rest']}{offset}"


def _calendar(text: str, zone: tzinfo | None) -> Span:
    if match := re.fullmatch(r"([0-9]{4})(?:-(0[1-9]|1[0-2])|-q([1-4]))?", text):
        if match[3]:
            return _months(int(match[1]), (int(match[3]) - 1) * 3, 3, zone)
        return _months(int(match[1]), int(match[2] or 1) - 1, 1 if match[2] else 12, zone)
    if not (match := _MOMENT.fullmatch(text)):
        raise ValueError(text)
    start = datetime.fromisoformat(text.upper())
    start = start if start.tzinfo else start.replace(tzinfo=zone)
    precision = sum(part is not None for part in match.groups()[1:5])
    if precision > 1:  # a day or an hour is as long as the clock makes it, and a minute is not
        start = start.astimezone(UTC)
    return start, start + timedelta(seconds=(86400, 3600, 60, 1, 0.001)[precision])


def _months(year: int, first: int, count: int, zone: tzinfo | None) -> Span:
    def start(month: int) -> datetime:
        return datetime(year + month // 12, month % 12 + 1, 1, tzinfo=zone)

    return start(first), start(first + count)
