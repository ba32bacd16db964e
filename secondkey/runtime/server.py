"""The web server. Without Redis it carries the worker too, so that one process is the whole gateway."""

import asyncio
import gc
import socket
import time
from collections.abc import Callable
from typing import Any

import uvicorn
from django.conf import settings

from dispatch.api import long_polls
from dispatch.scheduling import inline
from secondkey.asgi import application, load
from secondkey.operations import telemetry
from secondkey.runtime.limits import IDLE_SECONDS, raise_file_limit
from secondkey.runtime.worker import Worker


class Server(uvicorn.Server):
    def __init__(
        self, on_ready: Callable[[], None] = lambda: None, on_stopping: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(
            uvicorn.Config(
                application,
                lifespan="on",
                log_config=None,
                access_log=False,
                server_header=False,
                forwarded_allow_ips=settings.TRUSTED_PROXIES,
                timeout_keep_alive=IDLE_SECONDS,
                timeout_graceful_shutdown=10,
                ws_max_size=64 * 1024,
            )
        )
        load.files, load.connections = raise_file_limit(), self.server_state.connections
        self._idle_since: dict[tuple[Any, Any], float] = {}
        self._on_ready, self._on_stopping = on_ready, on_stopping
        self._worker = None if settings.REDIS_URL else Worker()
        self.has_lost_worker = False

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._worker:
            self._worker.start()
        gc.freeze()  # what is loaded by now stays, so collections need not go through it
        self._on_ready()

    async def on_tick(self, counter: int) -> bool:
        if counter % 20 == 0:  # every two seconds
            self._close_idle_connections()
        # Without its worker it would take calls and never run them.
        self.has_lost_worker = bool(self._worker and not self._worker.is_alive())
        return await super().on_tick(counter) or self.has_lost_worker

    def _close_idle_connections(self) -> None:
        """Uvicorn's own timer misses one that stalls in its headers, or in a body that was refused."""
        now, connections = time.monotonic(), self.server_state.connections
        latest = [(each, each.cycle) for each in connections if hasattr(each, "cycle")]  # not WebSockets
        self._idle_since = {
            (each, request): self._idle_since.get((each, request), now)
            for each, request in latest
            if request is None or request.response_complete
        }
        for (connection, _), since in self._idle_since.items():
            if now - since > IDLE_SECONDS:
                connection.shutdown()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # All of it happens here, because uvicorn raises the signal again as soon as this returns.
        if self._worker:
            self._worker.take_no_more()
        self._on_stopping()
        long_polls.release_all()
        await super().shutdown(sockets)
        await asyncio.to_thread(inline.drain)
        if self._worker:
            await asyncio.to_thread(self._worker.stop)
        await asyncio.to_thread(telemetry.flush)
