"""The stretch of history that a report covers."""

from datetime import datetime

from django.utils import timezone

from audit.search.dates import EXAMPLES, Ambiguous, span_of
from secondkey_common.errors import Malformed

PERIODS = {
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "90d": "Last 90 days",
}


def start_of(since: str) -> datetime:
    try:
        start = span_of(since.strip(), timezone.localtime())[0]
    except Ambiguous as error:
        raise Malformed(str(error)) from None
    except ValueError:
        raise Malformed(f"{since[:40]!r} is not a time. Write it like {EXAMPLES}.") from None
    if not 1971 <= start.year <= 2200:
        raise Malformed(f"{since[:40]!r} is out of range.")
    return start
