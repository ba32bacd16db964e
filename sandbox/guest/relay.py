"""Loopback listeners whose connections are carried over the stream. The host decides where each one goes."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from functools import partial

from . import wire
from .loop import Loop

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


class Relay:
    def __init__(self, loop: Loop, forwards: list[tuple[str, str, int]]) -> None:
        self.loop = loop
        self.connections: dict[int, socket.socket] = {}
        self.half_closed: set[int] = set()
        self.count = 0
        self.addresses = {target: self._listen(target, address, port) for target, address, port in forwards}
        proxy = "http://{}:{}".format(*self._listen("", "127.0.0.1", 0))
        os.environ.update(dict.fromkeys(PROXY_VARIABLES, proxy))

    def from_host(self, header: wire.Header, body: bytes) -> None:
        connection = self.connections.get(header["id"])
        if connection and header["type"] == "data":
            self.loop.send(connection.fileno(), body)
        elif connection:
            self.loop.when_sent(connection.fileno(), partial(self._host_ended, header["id"]))

    def _listen(self, target: str, address: str, port: int) -> tuple[str, int]:
        try:
            listener = socket.create_server((address, port))
        except OSError:  # a low port, which some rungs keep for root
            listener = socket.create_server((address, 0))
        self.loop.readers[listener.fileno()] = partial(self._accept, listener, target)
        return address, listener.getsockname()[1]

    def _accept(self, listener: socket.socket, target: str) -> None:
        connection, _ = listener.accept()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.count += 1
        self.connections[self.count] = connection
        self.loop.readers[connection.fileno()] = partial(self._read, self.count)
        wire.write(1, {"type": "open", "id": self.count, "target": target})

    def _read(self, number: int) -> None:
        connection = self.connections[number]
        try:
            data = connection.recv(wire.CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        wire.write(1, {"type": "data" if data else "end", "id": number}, data)
        if not data:
            del self.loop.readers[connection.fileno()]
            self._one_side_ended(number)

    def _host_ended(self, number: int) -> None:
        with suppress(OSError):
            self.connections[number].shutdown(socket.SHUT_WR)
        self._one_side_ended(number)

    def _one_side_ended(self, number: int) -> None:
        if number in self.half_closed:
            self.connections.pop(number).close()
        self.half_closed ^= {number}
