"""A limit on how much libpq takes in at once.

A statement can make a row, or an error that quotes a value, of a gigabyte. libpq has no limit, and reads a
whole message without returning. So its socket is swapped for one whose bytes pass through here.
"""

import math
import os
import socket
import threading
from contextlib import suppress


class Valve:
    def __init__(self, descriptor: int) -> None:
        self.allowance = math.inf  # the bytes that may still come in. Past it, the connection is cut
        self._server = socket.socket(fileno=os.dup(descriptor))
        self._client, theirs = socket.socketpair()
        with theirs:
            theirs.setblocking(False)
            os.dup2(theirs.fileno(), descriptor, inheritable=False)
        self._server.setblocking(True)
        self.is_cut = False
        self._threads = [
            threading.Thread(target=self._pass_on, args=ends, name="sql", daemon=True)
            for ends in ((self._server, self._client), (self._client, self._server))
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._shut()
        for thread in self._threads:
            thread.join()
        self._server.close()
        self._client.close()

    def _pass_on(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(256 * 1024):
                if source is self._server:
                    self.allowance -= len(data)
                    if self.allowance < 0:
                        self.is_cut = True
                        break
                target.sendall(data)
        self._shut()

    def _shut(self) -> None:
        for end in (self._client, self._server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
