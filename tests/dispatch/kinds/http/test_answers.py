"""What an upstream's answer, or its silence, is taken to mean."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dispatch.catalog.kind import Success
from dispatch.kinds.results import KEPT_BYTES
from tests.support.catalogs import open_session
from tests.support.ports import free_port

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize(
    ("status", "no_effect", "transient"),
    [
        (400, True, False),
        (401, True, False),
        (412, True, False),
        (408, False, True),
        (429, True, True),
        (303, False, False),
        (500, False, True),
        (501, False, False),
        (503, False, True),
    ],
)
def test_only_a_refusal_says_that_a_write_had_no_effect(tool, upstream, status, no_effect, transient):
    upstream.routes["POST /t"] = status, {}
    write = open_session(tool({"method": "POST", "url": "@/t"}), {}).run(None, "k")
    read = open_session(tool({"method": "POST", "url": "@/t"}, effect="read"), {}).run(None, "k")
    assert (write.no_effect, write.transient) == (no_effect, transient)
    assert (read.no_effect, read.transient) == (True, transient)
    assert str(status) in write.message


def test_a_refusal_after_a_redirect_does_not_prove_that_a_write_had_no_effect(tool, upstream):
    upstream.routes["GET /t"] = 302, {}, {"Location": "/gone"}
    assert not open_session(tool({"url": "@/t"}), {}).run(None, "k").no_effect


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("-1", None)]
)
def test_retry_after_is_read_as_seconds_or_a_date(tool, upstream, header, seconds):
    upstream.routes["GET /t"] = 429, {}, {"Retry-After": header}
    assert open_session(tool({"url": "@/t"}, effect="read"), {}).run(None, "k").retry_after == seconds


def test_empty_success_failure_and_unreachable_are_told_apart(tool, upstream):
    upstream.routes |= {"POST /empty": (204, b""), "POST /broken": (500, {}), "POST /cut": None}
    urls = ["@/empty", "@/broken", "@/cut", f"http://127.0.0.1:{free_port()}/"]
    empty, broken, cut, unreachable = (
        open_session(tool({"method": "POST", "url": url}), {}).run(None, "k") for url in urls
    )
    assert empty == Success()
    assert [each.no_effect for each in (broken, cut, unreachable)] == [False, False, True]
    assert "failed" in broken.message
    assert "broke" in cut.message
    assert "could not be reached" in unreachable.message
    assert "127.0.0.1" not in unreachable.message


@pytest.fixture
def stalled(upstream):
    """Is set once a request to /t has arrived. That request is not answered."""
    arrived, release = threading.Event(), threading.Event()
    upstream.routes["GET /t"] = upstream.routes["POST /t"] = lambda _: (arrived.set(), release.wait(60))[0]
    yield arrived
    release.set()


def test_a_write_that_times_out_may_have_happened(tool, stalled):
    failure = open_session(tool({"method": "POST", "url": "@/t"}, timeout="500ms"), {}).run(None, "k")
    assert (failure.code, failure.no_effect) == ("timeout", False)


def test_stopping_a_read_breaks_it_off_and_sends_no_other(tool, upstream, stalled):
    session = open_session(tool({"url": "@/t"}, effect="read", timeout="5m"), {})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(session.run, None, "k")
        assert stalled.wait(30)
        session.stop()
        assert running.result(30).no_effect
    session.run(None, "k")
    assert len(upstream.seen) == 1


def test_a_refusal_gives_its_reason_without_addresses_or_redacted_fields(tool, upstream):
    reason = {"error": f"no stock at {upstream.url}/x, 10.0.0.7:5432 or db.internal", "pin": "pin-9911"}
    upstream.routes["POST /t"] = 422, reason
    message = open_session(tool({"method": "POST", "url": "@/t"}, redact=["pin"]), {}).run(None, "k").message
    assert "no stock" in message
    assert not any(part in message for part in ("127.0.0.1", "10.0.0.7", "db.internal", "9911"))


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, b"oops at line 3"),
        (400, b"Traceback (most recent call last): oops"),
        (404, b"<html>oops</html>"),
    ],
)
def test_traces_and_error_pages_go_only_to_the_diagnostics(tool, upstream, status, body):
    upstream.routes["POST /t"] = status, body
    session = open_session(tool({"method": "POST", "url": "@/t"}), {})
    assert "oops" not in session.run(None, "k").message
    assert "oops" in session.diagnostics


def test_reading_stops_at_a_cap_that_leaves_more_than_the_model_is_shown(tool, upstream):
    upstream.routes["GET /t"] = 200, b"x" * (KEPT_BYTES + 5000), {"Content-Type": "text/plain"}
    result = open_session(tool({"url": "@/t"}, effect="read", max_result="1KB"), {}).run(None, "k")
    assert (len(result.value), result.unread_bytes) == (KEPT_BYTES, 5000)


def test_a_body_is_read_by_its_type(tool, upstream):
    session = open_session(tool({"url": "@/t"}, effect="read"), {})

    def read(body, media_type):
        upstream.routes["GET /t"] = 200, body, {"Content-Type": media_type}
        return session.run(None, "k")

    assert read("café".encode("latin-1"), "text/plain; charset=iso-8859-1").value == "café"
    assert read(b'\xef\xbb\xbf{"a": 1}', "text/html").value == {"a": 1}
    assert read('{"a": "é"}'.encode("utf-16"), "application/json").value == {"a": "é"}
    assert read(b'{"a": 1}', "application/octet-stream").value == {"a": 1}
    assert read(b"{}\n{}\n", "application/x-ndjson").value == "{}\n{}\n"
    for file in (b"\x89PNG\r\n\x1a\n", b"%PDF-1.7 all ASCII", b"PK\x03\x04"):
        assert read(file, "application/octet-stream").attachments[0].data == file
    assert read(b"{", "application/problem+json").unusable


def test_a_refusal_in_xml_is_told_to_the_model(tool, upstream):
    upstream.routes["GET /t"] = 404, b"<Error>NoSuchKey</Error>", {"Content-Type": "application/xml"}
    assert "NoSuchKey" in open_session(tool({"url": "@/t"}, effect="read"), {}).run(None, "k").message
