"""The web server. Without Redis it carries the worker too, so that one process is the whole gateway."""

import asyncio
import socket
from collections.abc import Callable

import uvicorn
from django.conf import settings

from dispatch import inline, waiting
from secondkey import telemetry
from secondkey.asgi import application
from secondkey.worker import Worker


class Server(uvicorn.Server):
    def __init__(self, on_ready: Callable[[], None] = lambda: None) -> None:
        super().__init__(
            uvicorn.Config(
                application,
                lifespan="on",
                log_config=None,
                access_log=False,
                server_header=False,
                forwarded_allow_ips=settings.TRUSTED_PROXIES,
                timeout_keep_alive=75,  # longer than the usual proxy's, so that the proxy closes first
                timeout_graceful_shutdown=10,
                ws_max_size=64 * 1024,
            )
        )
        self._on_ready = on_ready
        self._worker = None if settings.REDIS_URL else Worker()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._worker:
            self._worker.start()
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # All of it happens here, because uvicorn raises the signal again as soon as this returns.
        waiting.release_all()
        await super().shutdown(sockets)
        await asyncio.to_thread(inline.drain)
        if self._worker:
            await asyncio.to_thread(self._worker.stop)
        await asyncio.to_thread(telemetry.flush)
