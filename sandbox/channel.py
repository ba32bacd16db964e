"""The host's end of a sandbox's stdin and stdout."""

import select
import socket
import ssl
import struct
import threading
import time
from contextlib import suppress
from typing import Any

from sandbox.guest import wire

Header = dict[str, Any]
Frame = tuple[Header, bytes]

BACKLOG = 1024 * 1024
MAX_STDERR = 64 * 1024
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_DOCKER_PREFIX = struct.Struct("!BxxxI")


class Channel:
    """Any thread may send or close. All I/O happens in `receive`, which reads while it writes."""

    def __init__(self, stream: socket.socket, *, multiplexed: bool = False) -> None:
        stream.setblocking(False)
        self.stderr = bytearray()
        self.sent = self.received = 0
        self.closed = False
        self._stream = stream
        self._multiplexed = multiplexed  # Docker carries stdout and stderr on one connection
        self._mixed, self._incoming, self._outgoing = bytearray(), bytearray(), bytearray()
        self._room = threading.Condition()
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)

    def send(self, header: Header, body: bytes = b"") -> None:
        self.send_bytes(wire.pack(header, body))

    def send_bytes(self, data: bytes) -> None:
        with self._room:
            self._outgoing += data
        self._wake()

    @property
    def backlog(self) -> int:
        return len(self._outgoing)

    def wait_for_room(self, timeout: float) -> bool:
        with self._room:
            return self._room.wait_for(lambda: self.backlog < BACKLOG, timeout)

    def receive(self, until: float, max_body: int) -> Frame | None:
        """None if no frame came in time. Raises EOFError at the end of the stream, or wire.Garbled."""
        while not (frame := wire.unpack(self._incoming, max_body)):
            left = until - time.monotonic()
            if self.closed:
                raise EOFError
            if left <= 0:
                return None
            try:
                self._write()
                if not self._read():
                    self._wait(left)
            except (OSError, ValueError) as error:  # ValueError: another thread released the socket
                raise EOFError from error
        return frame

    def is_quiet(self) -> bool:
        """An unused sandbox says nothing, so anything to read means that it has ended."""
        try:
            return not self.closed and not self._read()
        except (EOFError, OSError, wire.Garbled):
            return False

    def close(self) -> None:
        """The runner sees the end of its stdin, and leaves."""
        self.closed = True
        with suppress(OSError):
            socket.socket.shutdown(self._stream, socket.SHUT_RDWR)
        self._wake()

    def release(self) -> None:
        self.close()
        for each in (self._stream, self._woken, self._waker):
            each.close()

    def _wake(self) -> None:
        with suppress(OSError):
            self._waker.send(b".")

    def _wait(self, seconds: float) -> None:
        poll = select.poll()
        poll.register(self._woken, select.POLLIN)
        poll.register(self._stream, select.POLLIN | (select.POLLOUT if self._outgoing else 0))
        if self._woken.fileno() in dict(poll.poll(seconds * 1000)):
            self._woken.recv(4096)

    def _write(self) -> None:
        with self._room:
            if not self._outgoing:
                return
            try:
                count = self._stream.send(self._outgoing[: 4 * wire.CHUNK])
            except _WOULD_BLOCK:
                return
            except OSError:  # its last words may still be there to read
                count = len(self._outgoing)
            del self._outgoing[:count]
            self.sent += count
            self._room.notify_all()

    def _read(self) -> bool:
        try:
            data = self._stream.recv(4 * wire.CHUNK)
        except _WOULD_BLOCK:
            return False
        if not data:
            raise EOFError
        self.received += len(data)
        if self._multiplexed:
            self._separate(data)
        else:
            self._incoming += data
        return True

    def _separate(self, data: bytes) -> None:
        self._mixed += data
        while len(self._mixed) >= _DOCKER_PREFIX.size:
            number, size = _DOCKER_PREFIX.unpack_from(self._mixed)
            end = _DOCKER_PREFIX.size + size
            if len(self._mixed) < end:
                return
            (self._incoming if number == 1 else self.stderr).extend(self._mixed[_DOCKER_PREFIX.size : end])
            del self._mixed[:end]
            if len(self.stderr) > MAX_STDERR:  # a tool's prints come as frames, never this way
                raise wire.Garbled
