"""The hook's own HTTP, against answers as proxies give them."""

import socket
import ssl
import threading

import pytest
from secondkey_hook.errors import HookError
from secondkey_hook.wire import Connection

from tests.support.certificates import Authority
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database


def answered(raw):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as client:
                client.recv(10_000)
                client.sendall(raw)

        threading.Thread(target=serve, daemon=True).start()
        connection = Connection(f"http://127.0.0.1:{server.getsockname()[1]}")
        try:
            return connection.request("GET", "/", {}, b"", 30)
        finally:
            connection.close()


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 2\r\n\r\n{}",
        b"Transfer-Encoding: Chunked\r\n\r\n1;a\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
        b"\r\n{}",
    ],
)
def test_a_body_ends_in_any_of_the_three_ways(rest):
    assert answered(b"HTTP/1.1 202 Accepted\r\n" + rest) == (202, b"{}")


@pytest.mark.parametrize("raw", [b"", b"SSH-2.0\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}"])
def test_what_is_not_a_whole_answer_is_an_error(raw):
    with pytest.raises((OSError, ValueError)):
        answered(raw)


def test_a_key_cannot_add_a_header():
    with pytest.raises(HookError):
        Connection("http://127.0.0.1:1").request("GET", "/", {"Authorization": "a\r\nb: c"}, b"", 1)


def test_a_certificate_is_checked(tmp_path, monkeypatch):
    authority = Authority()
    (tmp_path / "ca.pem").write_text(authority.pem)
    with scripted_upstream(authority.server_context("localhost", tmp_path)) as server:
        connection = Connection(f"https://localhost:{server.server_port}")
        with pytest.raises(ssl.SSLCertVerificationError):
            connection.request("GET", "/", {}, b"", 30)

        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert connection.request("GET", "/", {}, b"", 30) == (404, b"{}")
        connection.close()
