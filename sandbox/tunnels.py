"""The host's end of the connections that a sandbox's relay carries. They last for one step."""

import queue
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from sandbox.channel import Channel, Header
from sandbox.egress import Denied, Door, EgressError
from sandbox.guest import wire

MOST_OPEN = 32
MAX_HEAD = 32 * 1024
CONNECT_SECONDS = 10
_REQUEST_LINE = re.compile(rb"([A-Z]{3,10}) ([!-~]+) HTTP/1\.[01]")


class OverTransfer(Exception):
    """The tunnels have carried all that they may."""


@dataclass
class Tunnel:
    number: int
    from_guest: queue.SimpleQueue[bytes] = field(default_factory=queue.SimpleQueue)  # b"" is the end
    upstream: socket.socket | None = None


class Tunnels:
    def __init__(self, channel: Channel, door: Door, most_bytes: int) -> None:
        self.channel = channel
        self.door = door
        self.bytes_left = most_bytes
        self.failure: EgressError | None = None
        self._open: dict[int, Tunnel] = {}
        self._lock = threading.Lock()
        self._closed = False

    def handle(self, header: Header, body: bytes) -> None:
        number, target = header.get("id"), header.get("target")
        if type(number) is not int:
            raise wire.Garbled
        if header["type"] != "open":
            self._spend(len(body))
            if (tunnel := self._open.get(number)) and (body or header["type"] == "end"):
                tunnel.from_guest.put(body if header["type"] == "data" else b"")
        elif not isinstance(target, str) or number in self._open:
            raise wire.Garbled
        elif len(self._open) >= MOST_OPEN:
            self._spend(wire.CHUNK)  # so that asking without end does end
            self.channel.send({"type": "end", "id": number})
        else:
            self._open[number] = Tunnel(number)
            threading.Thread(target=self._serve, args=(self._open[number], target), daemon=True).start()

    def check(self) -> None:
        if self.bytes_left < 0:
            raise OverTransfer

    def close(self) -> None:
        self.door.abort()
        with self._lock:
            self._closed = True
            for tunnel in self._open.values():
                tunnel.from_guest.put(b"")
                if tunnel.upstream:
                    with suppress(OSError):
                        tunnel.upstream.shutdown(socket.SHUT_RDWR)

    def _spend(self, count: int) -> None:
        with self._lock:
            self.bytes_left -= count

    def _serve(self, tunnel: Tunnel, target: str) -> None:
        try:
            upstream, entry, first = self._connect(tunnel, target)
        except EgressError as error:
            self.failure = error
            if not target:
                status = "403 Forbidden" if isinstance(error, Denied) else "502 Bad Gateway"
                self._to_guest(
                    tunnel, f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{error.message}".encode()
                )
            self.channel.send({"type": "end", "id": tunnel.number})
        else:
            with upstream:
                reader = threading.Thread(
                    target=self._carry_back, args=(tunnel, upstream, entry), daemon=True
                )
                reader.start()
                self._carry_out(tunnel, upstream, entry, first)
                reader.join()
        with self._lock:
            del self._open[tunnel.number]

    def _connect(self, tunnel: Tunnel, target: str) -> tuple[socket.socket, dict[str, Any], bytes]:
        """With no target, the connection is to the proxy port, and its first request says where it goes."""
        greeting = first = b""
        if not target:
            target, greeting, first = _read_proxy_request(tunnel)
        host, _, port = target.rpartition(":")
        if not re.fullmatch(r"[0-9]{1,5}", port):
            raise Denied("The proxy was not given a host and port.")
        upstream, entry = self.door.tunnel(host.strip("[]"), int(port), timeout=CONNECT_SECONDS)
        with self._lock:
            tunnel.upstream = upstream
            if self._closed:
                upstream.close()
        self._to_guest(tunnel, greeting)
        return upstream, entry, first

    def _carry_out(
        self, tunnel: Tunnel, upstream: socket.socket, entry: dict[str, Any], first: bytes
    ) -> None:
        with suppress(OSError):
            data = first or tunnel.from_guest.get()
            while data and self.bytes_left >= 0:
                entry["sent"] += len(data)
                upstream.sendall(data)
                data = tunnel.from_guest.get()
            upstream.shutdown(socket.SHUT_WR)

    def _carry_back(self, tunnel: Tunnel, upstream: socket.socket, entry: dict[str, Any]) -> None:
        with suppress(OSError):
            while data := upstream.recv(wire.CHUNK):
                self._spend(len(data))
                if self.bytes_left < 0:
                    return  # with no `end`, which could pass a cut answer off as whole
                entry["received"] += len(data)
                self._to_guest(tunnel, data)
        self.channel.send({"type": "end", "id": tunnel.number})

    def _to_guest(self, tunnel: Tunnel, data: bytes) -> None:
        while data and not self._closed:
            if self.channel.wait_for_room(0.2):
                self.channel.send({"type": "data", "id": tunnel.number}, data)
                return


def _read_proxy_request(tunnel: Tunnel) -> tuple[str, bytes, bytes]:
    """Where to connect, what then to tell the client, and what to send first."""
    data = b""
    while b"\r\n\r\n" not in data and len(data) < MAX_HEAD and (more := tunnel.from_guest.get()):
        data += more
    head, complete, rest = data.partition(b"\r\n\r\n")
    line, *headers = head.split(b"\r\n")
    if not complete or not (request := _REQUEST_LINE.fullmatch(line)):
        raise Denied("The proxy could not read the request.")
    method, address = request[1], request[2].decode()
    if method == b"CONNECT":
        return address, b"HTTP/1.1 200 Connection established\r\n\r\n", rest
    try:
        url = urlsplit(address)
        target = f"{url.hostname}:{url.port or 80}"
    except ValueError:
        raise Denied("The proxy could not read the request.") from None
    if url.scheme != "http":
        raise Denied("Anything but plain HTTP must go through the proxy with CONNECT.")
    # One request for each connection, because the client's next might be for another host.
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    kept = [each for each in headers if not each.lower().startswith((b"connection:", b"proxy-"))]
    lines = [b"%s %s HTTP/1.1" % (method, path.encode()), *kept, b"Connection: close", b"", rest]
    return target, b"", b"\r\n".join(lines)
