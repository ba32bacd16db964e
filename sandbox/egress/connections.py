"""Connections to checked addresses, each bound by one deadline, and kept briefly for reuse."""

import select
import socket
import ssl
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import httpcore2
import httpx2

from sandbox.egress.errors import Unreachable
from sandbox.egress.hosts import Destination, checked_addresses

CONNECT_SECONDS = 10
IDLE_SECONDS = 4  # less than the five that many servers allow
MOST_IDLE = 64


@dataclass(frozen=True)
class Route:
    """Everything that makes one connection as good as another."""

    destination: Destination
    tls: ssl.SSLContext | None
    owner: str


def remaining(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


def connect(destination: Destination, deadline: float) -> socket.socket:
    with suppress(TimeoutError):
        for address in checked_addresses(destination, remaining(deadline)):
            with suppress(OSError):
                timeout = min(remaining(deadline), CONNECT_SECONDS)
                sock = socket.create_connection((address, destination.port), timeout)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return sock
    raise Unreachable("The host did not accept a connection.")


@lru_cache(maxsize=64)
def tls_context(ca: str | None, client_cert: str | None) -> ssl.SSLContext:
    try:
        is_plain = not ca and not client_cert
        context = httpx2.create_ssl_context() if is_plain else ssl.create_default_context(cadata=ca or None)
        # The same on every Python. 3.13 also insists on extensions that many private authorities leave out.
        context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        if client_cert:
            with tempfile.NamedTemporaryFile("w") as file:  # OpenSSL loads a key only from a file
                file.write(client_cert)
                file.flush()
                context.load_cert_chain(file.name, password="")
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise Unreachable("The credential's CA or client certificate is not usable PEM.") from error
    return context


def _reason(error: Exception) -> str:
    """In OpenSSL's words, less the host's name, which Python adds to them."""
    if isinstance(error, ssl.SSLCertVerificationError):
        why = error.verify_message.partition(", certificate is not valid")[0]
        return f"its certificate is not trusted ({why})"
    said = getattr(error, "reason", None) if isinstance(error, ssl.SSLError) else None
    return "the handshake failed" + (f" ({said.replace('_', ' ').lower()})" if said else "")


class Connection(httpcore2.NetworkStream):
    """httpcore times each read, which a dripping server could stretch for ever; this times the whole."""

    def __init__(self, route: Route, deadline: float) -> None:
        self.route = route
        self.deadline = deadline
        host, port = route.destination.host, route.destination.port
        self._socket = connect(route.destination, deadline)
        if route.tls:
            try:
                self._socket = route.tls.wrap_socket(self._socket, server_hostname=host)
            except (OSError, ValueError) as error:
                self._socket.close()
                raise Unreachable(f"There is no secure connection to the host: {_reason(error)}.") from error
        self.origin = httpcore2.Origin(b"https" if route.tls else b"http", host.encode(), port)
        self.http = httpcore2.HTTP11Connection(self.origin, self, keepalive_expiry=IDLE_SECONDS)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._socket.settimeout(remaining(self.deadline))
        return self._socket.recv(max_bytes)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._socket.settimeout(remaining(self.deadline))
        try:
            self._socket.sendall(buffer)
        except ConnectionError as error:
            raise httpcore2.WriteError from error  # the server may have answered early, so httpcore reads on

    def get_extra_info(self, info: str) -> Any:
        if info != "is_readable":
            return None
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def interrupt(self) -> None:
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, which another thread is in

    def close(self) -> None:
        self._socket.close()


class IdleConnections:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Connection] = []

    def take(self, route: Route) -> Connection | None:
        with self._lock:
            for connection in [idle for idle in self._idle if idle.http.has_expired()]:
                self._idle.remove(connection)
                connection.close()
            for connection in reversed(self._idle):
                if connection.route == route:
                    self._idle.remove(connection)
                    return connection
        return None

    def give_back(self, connection: Connection) -> None:
        if not connection.http.is_idle():
            connection.close()
            return
        with self._lock:
            self._idle.append(connection)
            if len(self._idle) > MOST_IDLE:
                self._idle.pop(0).close()


idle_connections = IdleConnections()
