"""Names go to a stand-in resolver, and only this module's own loopback servers are ever connected to."""

import base64
import gzip
import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import quote

import pytest

from dispatch.values.redaction import has_marker
from sandbox.egress import (
    Credential,
    Denied,
    Door,
    HostPattern,
    Interrupted,
    Request,
    TimedOut,
    Unreachable,
    hosts,
)
from tests.support.certificates import Authority
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database

SECRET = "sk/live+1234 é"


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Name to addresses. Any other name is loopback."""
    known = {}
    monkeypatch.setattr(hosts, "resolve", lambda name: known.get(name, ["127.0.0.1"]))
    return known


@pytest.fixture
def dialled(monkeypatch):
    """The addresses that the door tries. None is really connected to."""
    tried = []

    def refuse(address, _timeout):
        tried.append(address)
        raise ConnectionRefusedError

    monkeypatch.setattr(socket, "create_connection", refuse)
    return tried


@pytest.fixture
def upstream():
    with scripted_upstream() as server:
        server.routes["GET /"] = server.routes["POST /"] = (200, "hello")
        yield server


@contextmanager
def raw_server(serve):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def send(door, url, method="GET", timeout=30, **fields):
    return door.send(Request(method, url, **fields), timeout=timeout)


def token_for(*patterns):
    return Credential(patterns, "Authorization", "Bearer ", SECRET)


@pytest.mark.parametrize(
    "text", ["", "a b:1", "https://a.test", "a.test:0", "a.test:65536", "a.*.test", "*a.test", "a\n"]
)
def test_a_pattern_that_is_not_a_host_and_port_is_refused(text):
    with pytest.raises(ValueError, match="not a host and port"):
        HostPattern.parse(text)


@pytest.mark.parametrize(
    "url",
    [
        "https://other.test/",
        "https://api.test:8443/",
        "http://api.test/",
        "http://api.test:443/",
        "https://api.test.other.test/",
        "https://api.test@other.test/",
        "https://user:password@api.test/",
        "https://cdn.test/",
        "https://notcdn.test/",
        "file:///etc/hostname",
        "api.test",
    ],
)
def test_only_listed_hosts_and_ports_are_tried(url, dialled):
    with pytest.raises(Denied):
        send(Door(["api.test", "*.cdn.test:443"]), url)
    assert dialled == []


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.0.0.1",
        "192.168.1.1",
        "100.64.0.1",
        "::1",
        "fc00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_a_wildcard_must_lead_to_public_addresses_but_an_exact_name_need_not(address, names, dialled):
    names["a.test"] = ["93.184.216.34", address]
    with pytest.raises(Denied, match="private address"):
        send(Door(["*.test:80"]), "http://a.test/")
    assert dialled == []
    with pytest.raises(Unreachable):
        send(Door(["a.test:80"]), "http://a.test/")
    assert dialled[-1] == (address, 80)


@pytest.mark.parametrize("address", ["169.254.0.7", "fe80::7", "::ffff:169.254.0.7", "0.0.0.0", "224.0.0.1"])
def test_link_local_is_never_allowed(address, names, dialled):
    names["a.test"] = [address]
    with pytest.raises(Denied):
        send(Door(["a.test:80"]), "http://a.test/")
    with pytest.raises(Denied):
        Door(["a.test:80"]).tunnel("a.test", 80, timeout=30)
    assert dialled == []


def test_the_address_that_was_checked_is_the_one_connected_to(monkeypatch, dialled):
    answers = iter([["93.184.216.34"], ["127.0.0.1"]])
    monkeypatch.setattr(hosts, "resolve", lambda _: next(answers))
    with pytest.raises(Unreachable):
        send(Door(["*.test:80"]), "http://rebinding.test/")
    assert dialled == [("93.184.216.34", 80)]


def test_a_credential_replaces_the_tools_header_and_the_tool_cannot_choose_the_host(upstream):
    headers = {"authorization": "mine", "Host": "other.test", "Content-Length": "0", "X-Mine": "kept"}
    door = Door([upstream.host], [token_for(upstream.host)], traceparent="00-trace")
    send(door, upstream.url, "POST", headers=headers, body=b"body")
    (seen,) = upstream.seen
    assert [value.encode("latin-1").decode() for value in seen.headers.get_all("Authorization")] == [
        f"Bearer {SECRET}"
    ]
    assert (seen.headers["Host"], seen.headers["X-Mine"], seen.body) == (upstream.host, "kept", b"body")
    assert seen.headers["traceparent"] == "00-trace"


@pytest.mark.parametrize("headers", [{"X": "a\r\nInjected: 1"}, {"X Y": "a"}, {"X": "\ud800"}])
def test_a_header_cannot_carry_another(upstream, headers):
    with pytest.raises(Denied):
        send(Door([upstream.host]), upstream.url, headers=headers)
    assert upstream.seen == []


def test_an_echoed_credential_is_scrubbed_however_it_is_spelt(upstream):
    spellings = [
        SECRET,
        quote(SECRET, safe=""),
        json.dumps(SECRET)[1:-1],
        base64.b64encode(SECRET.encode()).decode(),
    ]
    headers = {"X-Echo": quote(SECRET), "Content-Encoding": "gzip"}
    upstream.routes["GET /"] = (200, gzip.compress("|".join(spellings).encode()), headers)
    response = send(Door([upstream.host], [token_for(upstream.host)]), upstream.url)
    assert response.body.replace(b"=", b"").split(b"|") == [b"[REDACTED:secret]"] * 4
    assert has_marker(response.headers["x-echo"])


def test_an_answer_is_cut_at_the_cap_and_never_inside_a_secret(upstream):
    upstream.routes["GET /"] = (200, b"x" * 95 + SECRET.encode() + b"y" * 1000)
    response = send(Door([upstream.host], [token_for(upstream.host)], max_bytes=100), upstream.url)
    assert (response.body, response.unread_bytes) == (b"x" * 95, 1010)


def test_a_compressed_answer_is_capped_as_it_unpacks(upstream):
    upstream.routes["GET /"] = (200, gzip.compress(bytes(20_000_000)), {"Content-Encoding": "gzip"})
    response = send(Door([upstream.host], max_bytes=100), upstream.url)
    assert (len(response.body), response.unread_bytes) == (100, -1)


def test_each_redirect_is_checked_and_logged_and_takes_no_credential_along(upstream):
    first, second = (f"{name}.test:{upstream.server_port}" for name in ("first", "second"))
    upstream.routes["GET /go"] = (302, {}, {"Location": f"http://{second}/"})
    door = Door([first, second], [token_for(first)])
    assert send(door, f"http://{first}/go?private=1", headers={"Cookie": "mine"}).status == 200
    assert [("Authorization" in seen.headers, "Cookie" in seen.headers) for seen in upstream.seen] == [
        (True, True),
        (False, False),
    ]
    assert [(entry["host"], entry["path"], entry["status"]) for entry in door.log] == [
        (first, "/go", 302),
        (second, "/", 200),
    ]
    narrow = Door([first])
    with pytest.raises(Denied):
        send(narrow, f"http://{first}/go")
    assert narrow.log[-1]["denied"]


def test_redirects_end_and_a_write_follows_none(upstream):
    upstream.routes["GET /"] = upstream.routes["POST /"] = (307, {}, {"Location": "/"})
    assert send(Door([upstream.host]), upstream.url, "POST").status == 307
    assert len(upstream.seen) == 1
    with pytest.raises(Denied, match="more than 5"):
        send(Door([upstream.host]), upstream.url)


def test_an_inspection_may_only_read(upstream):
    door = Door([upstream.host], read_only=True)
    for method, headers in (("POST", {}), ("GET", {"X-HTTP-Method-Override": "DELETE"})):
        with pytest.raises(Denied):
            send(door, upstream.url, method, headers=headers)
    with pytest.raises(Denied):
        door.tunnel("127.0.0.1", upstream.server_port, timeout=30)
    assert (send(door, upstream.url).status, len(upstream.seen), door.sent_write) == (200, 1, False)


@pytest.mark.parametrize(
    ("status", "may_have_changed"), [(200, True), (303, True), (422, False), (503, True)]
)
def test_only_a_definite_refusal_clears_a_write(upstream, status, may_have_changed):
    upstream.routes["POST /"] = (status, {})
    door = Door([upstream.host])
    send(door, upstream.url, "POST")
    assert (door.sent_write, door.may_have_changed) == (True, may_have_changed)


def test_a_write_is_in_doubt_once_it_has_left_and_not_before(upstream, dialled, monkeypatch):
    door = Door([upstream.host])
    with pytest.raises(Unreachable):
        send(door, upstream.url, "POST")
    assert not door.sent_write
    monkeypatch.undo()
    upstream.routes["POST /"] = lambda _: None
    with pytest.raises(Interrupted):
        send(door, upstream.url, "POST")
    assert (door.may_have_changed, len(upstream.seen)) == (True, 1)


def test_a_server_that_drips_cannot_stretch_the_timeout():
    done = threading.Event()

    def drip(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while not done.wait(0.01):
                connection.send(b"x")

    with raw_server(drip) as host, pytest.raises(TimedOut):
        send(Door([host]), f"http://{host}/", timeout=1)
    done.set()


def test_abort_breaks_off_a_request_and_lets_no_other_leave(upstream):
    door, finished = Door([upstream.host]), threading.Event()
    upstream.routes["GET /"] = lambda _: (door.abort(), finished.wait(30), None)[-1]
    with pytest.raises(Interrupted):
        send(door, upstream.url)
    finished.set()
    with pytest.raises(Unreachable):
        send(door, upstream.url, "POST")
    assert len(upstream.seen) == 1


def test_reads_share_a_connection_between_doors_of_one_owner():
    def number_each_connection(listener):
        for number in b"123":
            threading.Thread(target=answer, args=(listener.accept()[0], number), daemon=True).start()

    def answer(connection, number):
        with connection:
            while connection.recv(65536):
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%c" % number)

    with raw_server(number_each_connection) as host:
        requests = [("a", "GET"), ("a", "GET"), ("b", "GET"), ("a", "POST")]
        bodies = [
            send(Door([host], owner=owner), f"http://{host}/", method).body for owner, method in requests
        ]
    assert bodies == [b"1", b"1", b"2", b"3"]


def test_https_checks_the_name_against_the_credentials_authority_and_shows_its_certificate(tmp_path):
    authority = Authority()
    with scripted_upstream(
        authority.server_context("shop.test", tmp_path, asks_for_certificate=True)
    ) as server:
        server.routes["GET /"] = (200, "hello")
        shop, other = (f"{name}.test:{server.server_port}" for name in ("shop", "other"))
        mutual = Credential([shop, other], "", "", None, authority.pem, authority.issue("gateway"))
        assert send(Door([shop], [mutual]), f"https://{shop}/").body == b'"hello"'
        for door, host in ((Door([shop]), shop), (Door([other], [mutual]), other)):
            with pytest.raises(Unreachable, match="not trusted"):
                send(door, f"https://{host}/")
        with pytest.raises(Denied, match="over HTTPS"):
            send(Door([shop], [mutual]), f"http://{shop}/")


def test_an_authority_with_no_key_usage_is_trusted_and_a_refusal_says_why(tmp_path, monkeypatch):
    def as_python_3_13_makes_it(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_python_3_13_makes_it)
    authority = Authority(says_what_it_signs=False)
    with (
        scripted_upstream(authority.server_context("shop.test", tmp_path)) as server,
        scripted_upstream() as plain,
    ):
        server.routes["GET /"] = (200, "hello")

        def get(host, ca=authority.pem):
            return send(Door([host], [Credential([host], "", "", None, ca, None)]), f"https://{host}/")

        assert get(f"shop.test:{server.server_port}").body == b'"hello"'
        with pytest.raises(Unreachable, match=r"not trusted \(Hostname mismatch\)\.$"):
            get(f"other.test:{server.server_port}")
        with pytest.raises(Unreachable, match="unable to get local issuer certificate"):
            get(f"shop.test:{server.server_port}", Authority().pem)
        with pytest.raises(Unreachable, match="the handshake failed"):
            get(f"shop.test:{plain.server_port}")
