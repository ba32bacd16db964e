"""Stalled uploads and waiting requests leave room for ordinary calls, and for votes."""

import resource
import socket
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from django.test import Client, override_settings

from accounts.models import User
from secondkey.asgi import load
from secondkey.runtime import limits
from secondkey.runtime.senders import Sender
from tests.support.processes import Instance
from tests.support.waiting import eventually


def sent(url, path, *headers, body=b"", method="POST"):
    """An open connection that has sent this much of a request."""
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port), timeout=60)
    head = "\r\n".join([f"{method} {path} HTTP/1.1", f"Host: {address.netloc}", *headers, "", ""])
    connection.sendall(head.encode() + body)
    return connection


def stalled(url, path, *headers):
    return sent(url, path, "Content-Length: 20000", *headers, body=b" " * 19_999)


def key_of(client):
    return f"Authorization: Bearer {client.bearer}"


def status(connection):
    return int(connection.recv(4096).split()[1])


@override_settings(MAX_REQUEST_BYTES=20_000)
def test_large_bodies_share_a_bounded_space_and_small_ones_still_pass(cast):
    large = {"tool": "x" * 19_000}
    with ExitStack() as stack:
        for _ in range(16):
            stack.enter_context(stalled(cast.agent.url, "/api/v1/calls", key_of(cast.agent)))
        eventually(lambda: load.body_bytes.total() == 16 * 19_999)

        assert [cast.agent.post("/calls", body).status_code for body in (large, {"tool": "x"})] == [503, 200]

    eventually(lambda: load.body_bytes.total() == 0)
    assert cast.agent.post("/calls", large).status_code == 200
    assert cast.agent.post("/calls", content=iter([b" " * 15_000] * 2)).status_code == 413


@override_settings(MAX_REQUEST_BYTES=20_000)
def test_uploads_with_no_key_take_no_room_from_those_with_one(cast):
    url, chunk = cast.agent.url, b"4000\r\n" + b" " * 0x4000
    with ExitStack() as stack:
        keyless = [
            sent(url, "/api/v1/calls", "Content-Length: 20000"),
            sent(url, "/api/v1/turns", "Transfer-Encoding: chunked", body=chunk),
            stalled(url, "/api/v1/calls", "Authorization: Bearer ska_wrong"),
            stalled(url, "/mcp"),
        ]
        assert [status(stack.enter_context(each)) for each in keyless] == [401] * 4
        for _ in range(16):
            stack.enter_context(stalled(url, "/accounts/login/"))
        eventually(lambda: load.body_bytes == Counter({Sender.STRANGER: 2 * 19_999}))

        assert cast.agent.post("/calls", {"tool": "x" * 19_000}).status_code == 200
        stack.enter_context(stalled(url, "/api/v1/approvals/x/approve", key_of(cast.reviewer)))
        browser = Client()
        browser.force_login(User.objects.filter(tenant=cast.tenant).first())
        stack.enter_context(stalled(url, "/settings/", f"Cookie: sessionid={browser.session.session_key}"))
        eventually(lambda: load.body_bytes[Sender.KNOWN] == 2 * 19_999)


@pytest.mark.parametrize("deadline", ["SILENT_SECONDS", "BODY_SECONDS"])
def test_a_stalled_body_gets_408_and_a_long_poll_does_not(cast, shop, monkeypatch, deadline):
    cast.guard(shop)
    held = cast.agent.refund(1)
    monkeypatch.setattr(limits, deadline, 0.2)

    for path in ("/api/v1/calls", "/mcp", "/accounts/login/"):
        with stalled(cast.agent.url, path, key_of(cast.agent)) as upload:
            assert status(upload) == 408
    with sent(
        cast.agent.url, f"/api/v1/calls/{held['id']}?wait=0.5", key_of(cast.agent), method="GET"
    ) as poll:
        assert status(poll) < 300
    eventually(lambda: load.body_bytes.total() == 0)


def test_a_connection_that_stalls_outside_a_request_is_closed(cast, monkeypatch):
    monkeypatch.setattr("secondkey.runtime.server.IDLE_SECONDS", 0)
    address = urlsplit(cast.agent.url)
    with (
        socket.create_connection((address.hostname, address.port), timeout=30) as in_headers,
        sent(cast.agent.url, "/api/v1/calls", "Content-Length: 20000") as refused,
    ):
        in_headers.sendall(b"POST /api")
        assert status(refused) == 401
        refused.sendall(b" ")

        assert in_headers.makefile("rb").read() == b""
        assert b"HTTP" not in refused.makefile("rb").read()


@pytest.mark.no_database
def test_long_polls_beyond_the_file_limit_get_503_and_leave_room_for_a_vote(shop, tmp_path):
    limits.raise_file_limit()
    with Instance(tmp_path) as instance, ExitStack() as stack:
        instance.guard(shop)
        instance.serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024)))
        held = instance.agent.refund(1)
        path, key = f"/api/v1/calls/{held['id']}?wait=120", key_of(instance.agent)
        polls = [stack.enter_context(sent(instance.url, path, key, method="GET")) for _ in range(1100)]

        assert instance.reviewer.approve(held).status_code == 200
        answers = Counter(map(status, polls))
        assert set(answers) == {200, 503}
        assert answers[200] > 256  # so the soft limit was raised
