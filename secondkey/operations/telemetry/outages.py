"""A log filter that lets one line through for an outage, however many calls and jobs meet it."""

import logging
import math
import threading

# An outage is over once nothing has met it for this long.
QUIET_SECONDS = 60

# By name, because settings import this module and these libraries are slow to import.
PARTS = {
    "django.db.utils.OperationalError": "database",
    "django.db.utils.InterfaceError": "database",
    "kombu.exceptions.OperationalError": "broker",
    "redis.exceptions.ConnectionError": "broker",
    "redis.exceptions.TimeoutError": "broker",
}


class OncePerOutage(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._met_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name == "django.request" and getattr(record, "status_code", None) == 503:
            return False  # Django's line for each refusal, which names no cause
        part = _part_that_failed(record)
        if part is None:
            return True
        with self._lock:
            earlier, self._met_at[part] = self._met_at.get(part, -math.inf), record.created
        return record.created - earlier > QUIET_SECONDS


def _part_that_failed(record: logging.LogRecord) -> str | None:
    values = [
        *(record.args if isinstance(record.args, tuple) else ()),
        record.exc_info and record.exc_info[1],
    ]
    kinds = (kind for value in values if isinstance(value, Exception) for kind in type(value).__mro__)
    return next(filter(None, (PARTS.get(f"{kind.__module__}.{kind.__name__}") for kind in kinds)), None)
