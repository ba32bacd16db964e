"""A very small event loop. asyncio would double the time that a sandbox takes to start."""

from __future__ import annotations

import os
import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Loop:
    def __init__(self) -> None:
        self.readers: dict[int, Callable[[], object]] = {}
        self.unsent: dict[int, bytearray] = {}
        self._when_sent: dict[int, Callable[[], object]] = {}

    def send(self, descriptor: int, data: bytes) -> None:
        """Never blocks, so a tool that reads nothing cannot hide that the host has gone."""
        self.unsent.setdefault(descriptor, bytearray()).extend(data)
        self._flush(descriptor)

    def when_sent(self, descriptor: int, action: Callable[[], object]) -> None:
        if descriptor in self.unsent:
            self._when_sent[descriptor] = action
        else:
            action()

    def turn(self) -> None:
        readable, writable, _ = select.select(list(self.readers), list(self.unsent), [])
        for descriptor in writable:
            self._flush(descriptor)
        for descriptor in readable:
            if descriptor in self.readers:
                self.readers[descriptor]()

    def _flush(self, descriptor: int) -> None:
        data = self.unsent[descriptor]
        try:
            del data[: os.write(descriptor, data)]
        except BlockingIOError:
            return
        except OSError:
            data.clear()
        if not data:
            del self.unsent[descriptor]
            self._when_sent.pop(descriptor, lambda: None)()
