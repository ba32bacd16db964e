import json
import logging

import pytest
from django.core.exceptions import ImproperlyConfigured

from secondkey.operations.telemetry import logs

pytestmark = pytest.mark.no_database

PAYLOAD = "marigold"


def record(name, message, *args, error=None, level=logging.ERROR):
    return logging.LogRecord(
        name, level, "file.py", 7, message, args, error and (type(error), error, error.__traceback__)
    )


def raised():
    try:
        try:
            raise KeyError(PAYLOAD)
        except KeyError as error:
            error.add_note(PAYLOAD)
            raise ExceptionGroup(PAYLOAD, [FileNotFoundError(2, PAYLOAD, PAYLOAD)]) from error
    except ExceptionGroup as group:
        return group


@pytest.mark.parametrize("formatter", [logs.JsonFormatter, logs.PlainFormatter])
def test_a_traceback_keeps_its_types_and_frames_and_no_message(formatter):
    fault = record("dispatch.calls.pipeline", "A fault in %s", "call_1", error=raised())
    line = formatter().format(fault)
    assert PAYLOAD not in line
    assert all(part in line for part in ("A fault in call_1", "KeyError", "in raised", "No such file"))
    assert PAYLOAD in formatter(unsafe=True).format(fault)


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        (
            ("celery.app.trace", "Task %(name)s raised: %(exc)s", {"name": "x", "exc": PAYLOAD}),
            "Task [withheld] raised: [withheld]",
        ),
        (("httpx2", 'HTTP Request: %s "%d"', f"http://x/?{PAYLOAD}", 502), 'HTTP Request [withheld] "502"'),
        (("mcp.server", f"Failed to validate: input_value='{PAYLOAD}'"), "Failed to validate [withheld]"),
        (
            ("asyncio", f"Task exception was never retrieved\nfuture: {PAYLOAD}"),
            "Task exception was never retrieved",
        ),
        (("uvicorn.error", ValueError(PAYLOAD)), "[withheld]"),
        (
            ("dispatch.scheduling.leases", "Not renewed: %s", f"duplicate key\nDETAIL: {PAYLOAD}"),
            "Not renewed: duplicate key",
        ),
        (
            ("dispatch.scheduling.queue", "No broker: %s", f"redis://:{PAYLOAD}@host"),
            "No broker: redis://:[REDACTED:secret]@host",
        ),
    ],
)
def test_a_line_keeps_only_what_is_safe(written, kept):
    assert json.loads(logs.JsonFormatter().format(record(*written)))["message"] == kept


def test_a_plain_line_cannot_steer_the_terminal():
    assert logs.PlainFormatter().format(record("secondkey.api", "%s", "a\x1b[2J\rb")).endswith(r"a\x1b[2J\rb")


def test_libraries_are_heard_only_from_warnings_up():
    heard = [
        ("celery", logging.INFO),
        ("celery", logging.WARNING),
        ("dispatch.scheduling.queue", logging.DEBUG),
    ]
    assert [logs.is_wanted(record(name, "", level=level)) for name, level in heard] == [False, True, True]


@pytest.mark.parametrize("name", ["SECONDKEY_LOG_FORMAT", "SECONDKEY_LOG_LEVEL", "SECONDKEY_LOG_UNSAFE"])
def test_a_bad_setting_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "loud")
    with pytest.raises(ImproperlyConfigured, match=name):
        logs.configuration()
