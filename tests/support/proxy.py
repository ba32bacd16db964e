"""A TCP proxy that stops forwarding and closes nothing, as in a failover."""

import socket
import threading
from contextlib import ExitStack, suppress


class Proxy(ExitStack):
    """A connection that has met a silence stays silent for good."""

    def __init__(self, port):
        super().__init__()
        self._port, self._era, self._is_silent = port, 0, False
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def go_silent(self):
        self._is_silent = True
        self._era += 1

    def forward_new_connections(self):
        self._is_silent = False

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self.enter_context(self._listener.accept()[0])
                if not self._is_silent:
                    far = self.enter_context(socket.create_connection(("127.0.0.1", self._port)))
                    for ends in ((near, far), (far, near)):
                        threading.Thread(target=self._forward, args=(*ends, self._era), daemon=True).start()

    def _forward(self, source, target, era):
        with suppress(OSError):
            while (data := source.recv(65536)) and era == self._era:
                target.sendall(data)
