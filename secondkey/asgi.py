"""The ASGI application: the agents' routes without middleware, pages with it, and the pages' sockets."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.utils.module_loading import import_string

from audit.errors import TooLarge
from dispatch import changes, waiting
from secondkey.api import refuse

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]

AGENT_PATHS = ("/api/v1/calls", "/api/v1/turns", "/api/v1/tools", "/api/v1/runs", "/healthz", "/metrics")


class AgentHandler(ASGIHandler):
    """Django's own handler gives each request a thread, which a long poll would keep for minutes."""

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware, self._template_response_middleware, self._exception_middleware = [], [], []
        self._middleware_chain = convert_exception_to_response(self._get_response_async)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.handle(scope, receive, send)


agents, pages = AgentHandler(), ASGIHandler()
_lazy: dict[str, Application] = {}


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    elif scope["type"] == "websocket":
        sockets = await _imported("secondkey.pages.sockets")
        await sockets(scope, receive, send)
    else:
        try:
            handler = await _handler_for(scope["path"])
            await handler(scope, _bounded(scope, receive), send)
        except TooLarge as refusal:
            await agents.send_response(refuse(None, refusal), send)


async def _handler_for(path: str) -> Application:
    if path in ("/mcp", "/mcp/"):
        return await _imported("dispatch.mcp")
    return agents if path.startswith(AGENT_PATHS) else pages


async def _imported(module: str) -> Application:
    """On first use, and off the event loop: the MCP SDK alone takes a second to import."""
    if module not in _lazy:
        _lazy[module] = await asyncio.to_thread(import_string, f"{module}.application")
    return _lazy[module]


def _bounded(scope: Scope, receive: Receive) -> Receive:
    """Django would spool a body of any size to disk before looking at it."""
    limit, received = settings.MAX_REQUEST_BYTES, 0
    too_large = TooLarge(f"A request may have {limit} bytes (SECONDKEY_MAX_REQUEST_BYTES).")
    if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
        raise too_large

    async def counted() -> Mapping[str, Any]:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise too_large
        return message

    return counted


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    tasks = [asyncio.create_task(changes.relay()), asyncio.create_task(waiting.keep_watch())]
    await send({"type": "lifespan.startup.complete"})
    await receive()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await send({"type": "lifespan.shutdown.complete"})
