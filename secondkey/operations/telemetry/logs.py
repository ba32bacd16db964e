"""Log lines, plain or JSON, with nothing in them that a call carried.

An exception's message may quote any value, and so may a library's line. A traceback therefore keeps
only its types and frames, and a library's line only its fixed words. Settings import this module.
"""

import json
import logging
import os
import re
import threading
import traceback
from asyncio import CancelledError
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from dispatch.values.detection import mask_detected
from secondkey.operations.telemetry.outages import OncePerOutage
from secondkey_common.variables import Variables, one_of

CALLS = "secondkey.calls"
OWN_PACKAGES = ("accounts", "approvals", "audit", "dispatch", "sandbox", "secondkey", "secondkey_common")
LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
WITHHELD = "[withheld]"

_PLACEHOLDER = re.compile(r"%(?:\((\w+)\))?[-#0 +]*\d*(?:\.\d+)?[a-zA-Z]")
# A line with no arguments may have been formatted already. Values tend to follow one of these marks.
_FIXED_WORDS = re.compile(r"[A-Za-z ,.-]*(?![^\s:])")


class _Given(Variables):
    """Logs go to stderr. [The guide](../guides/telemetry.md#logs) says what they hold, and what they
    withhold."""

    log_format: Annotated[str, one_of("plain", "json")] = "plain"
    """`plain`, or `json` for one object on each line."""
    log_level: Annotated[str, one_of(*LEVELS)] = "WARNING"
    """`DEBUG`, `INFO`, `WARNING`, `ERROR` or `CRITICAL`. `INFO` adds a line for each call that ends."""
    log_unsafe: Annotated[bool, one_of("0", "1")] = False
    """`1` logs what is normally withheld, such as the messages of exceptions. Use it only with test data."""


def configuration() -> dict[str, Any]:
    """Django's LOGGING."""
    given = _Given.read()
    formatter = JsonFormatter if given.log_format == "json" else PlainFormatter
    unsafe = given.log_unsafe
    handler = {
        "class": "logging.StreamHandler",
        "formatter": "line",
        "filters": [OncePerOutage()] if unsafe else [is_wanted, OncePerOutage()],
    }
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": formatter, "unsafe": unsafe}},
        "handlers": {"stderr": handler},
        "root": {"handlers": ["stderr"], "level": given.log_level},
        "loggers": {
            "django.request": {"level": "ERROR"},
            "psycopg.pool": {"level": "ERROR"},  # it warns of every connection that an outage breaks
            # These would log whole addresses, and a notification's address is a secret.
            "apprise": {"propagate": False},
            **{name: {"level": "ERROR"} for name in ("httpx2", "httpcore2", "urllib3")},
        },
    }


def catch_strays() -> None:
    """Warnings and dying threads would otherwise write to stderr for themselves."""
    logging.captureWarnings(True)
    threading.excepthook = lambda fault: logging.getLogger(__name__).error(
        "A thread stopped", exc_info=fault.exc_value
    )


def is_wanted(record: logging.LogRecord) -> bool:
    """Below warnings, libraries narrate their requests and messages."""
    if record.name == "asyncio" and record.exc_info and record.exc_info[0] is CancelledError:
        return False  # Python 3.14 reports each request whose client has left
    return record.levelno >= logging.WARNING or _is_own(record)


class JsonFormatter(logging.Formatter):
    def __init__(self, *, unsafe: bool = False) -> None:
        super().__init__()
        self.unsafe = unsafe

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        message = record.getMessage() if self.unsafe else _safe_message(record)
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": mask_detected(message),
            "source": f"{record.filename}:{record.lineno}",
        }
        if record.name == CALLS:
            fields |= getattr(record, "call", {})
        if error := record.exc_info and record.exc_info[1]:
            lines = traceback.format_exception(error) if self.unsafe else _safe_traceback(error, set())
            fields |= {"exception": type(error).__name__, "traceback": "".join(lines).rstrip()}
        return fields


class PlainFormatter(JsonFormatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        line = " ".join(fields[name] for name in ("time", "level", "logger", "message"))
        line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
        return f"{line}\n{fields['traceback']}" if "traceback" in fields else line


def _is_own(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] in OWN_PACKAGES


def _safe_message(record: logging.LogRecord) -> str:
    if _is_own(record):
        # Later lines are where a database puts the row, and a sandbox its output.
        return record.getMessage().partition("\n")[0]
    if not isinstance(record.msg, str):
        return WITHHELD
    text = record.msg.strip().partition("\n")[0]
    if record.args and (template := _PLACEHOLDER.search(text)):
        return _fixed_words(text[: template.start()], mark="") + _numbers_in(text[template.start() :], record)
    return _fixed_words(text, mark=f" {WITHHELD}").strip()


def _fixed_words(text: str, *, mark: str) -> str:
    found = _FIXED_WORDS.match(text)
    words = found[0] if found else ""
    if words == text:
        return text
    return words.rstrip() + (mark or " " * bool(words))


def _numbers_in(template: str, record: logging.LogRecord) -> str:
    """The template, filled in with only its small numbers: statuses, counts and delays."""
    named = record.args if isinstance(record.args, Mapping) else {}
    in_order = iter(record.args if isinstance(record.args, tuple) else ())

    def fill(placeholder: re.Match[str]) -> str:
        value = named.get(placeholder[1]) if placeholder[1] else next(in_order, None)
        return f"{value:g}" if isinstance(value, int | float) and abs(value) < 1000 else WITHHELD

    return _PLACEHOLDER.sub(fill, template)


def _safe_traceback(error: BaseException, seen: set[int]) -> list[str]:
    seen.add(id(error))
    earlier = [error.__cause__ or (None if error.__suppress_context__ else error.__context__)]
    earlier += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    lines = []
    for cause in earlier:
        if cause is not None and id(cause) not in seen and len(seen) < 50:
            lines += [*_safe_traceback(cause, seen), "\nThat led to:\n\n"]
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    is_numbered = isinstance(error, OSError) and isinstance(error.errno, int) and 0 < error.errno < 1000
    message = os.strerror(error.errno) if is_numbered else WITHHELD  # type: ignore[attr-defined]
    frames = traceback.format_tb(error.__traceback__)
    return [*lines, "Traceback (most recent call last):\n", *frames, f"{name}: {message}\n"]
