"""The ASGI application: the agents' routes without middleware, pages with it, and the pages' sockets."""

import asyncio
import warnings
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.utils.module_loading import import_string

from dispatch import changes
from dispatch.api import long_polls
from secondkey.api import refuse
from secondkey.runtime.limits import Crowded, Load, Receive, TooSlow
from secondkey_common.errors import Refusal

T = TypeVar("T")
Scope = dict[str, Any]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Application = Callable[[Any, Any, Any], Awaitable[None]]  # each library has types of its own for ASGI

AGENT_PATHS = ("/api/v1/calls", "/api/v1/turns", "/api/v1/tools", "/api/v1/runs")
MCP_PATHS = ("/mcp", "/mcp/")
MONITORING_PATHS = ("/healthz", "/metrics")


class AgentHandler(ASGIHandler):
    """Only for views that are asynchronous, and that reach the database through `in_pool`.

    Django's own handler gives each request a thread, which a long poll would keep for minutes, and visits
    it twice more to send signals about connections that these views do not have.
    """

    def load_middleware(self, is_async: bool = False) -> None:
        none: list[object] = []
        self._view_middleware = self._template_response_middleware = self._exception_middleware = none
        self._middleware_chain = convert_exception_to_response(self._get_response_async)  # type: ignore[attr-defined]

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        with body:
            request, response = self.create_request(scope, body)
            if request is not None:
                response = await _unless_hung_up(self.get_response_async(request), receive)
        if response is not None:
            await self.send_response(response, send)


async def _unless_hung_up(answering: Awaitable[T], receive: Receive) -> T | None:
    answer, hang_up = asyncio.ensure_future(answering), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else None
    finally:
        answer.cancel()
        hang_up.cancel()


# Django reads each of WhiteNoise's files whole, and says so. They are all small.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

agents, pages = AgentHandler(), ASGIHandler()
load = Load()
_lazy: dict[str, Application] = {}


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    elif scope["type"] == "websocket":
        sockets = await _imported("secondkey.dashboard.sockets")
        await sockets(scope, receive, send)
    else:
        await _http(scope, receive, send)


async def _http(scope: Scope, receive: Receive, send: Send) -> None:
    path = scope["path"]
    try:
        with load.admitting(
            scope, receive, for_agent=path in MCP_PATHS or path.startswith(AGENT_PATHS)
        ) as body:
            handler = await _handler_for(path)
            await handler(scope, body, send)
    except Refusal as refusal:
        response = refuse(None, refusal)
        if isinstance(refusal, Crowded | TooSlow):
            response["Connection"] = "close"  # which frees its file
        await agents.send_response(response, send)


async def _handler_for(path: str) -> Application:
    if path in MCP_PATHS:
        return await _imported("dispatch.api.mcp")
    return agents if path.startswith(AGENT_PATHS + MONITORING_PATHS) else pages


async def _imported(module: str) -> Application:
    """On first use, and off the event loop: the MCP SDK alone takes a second to import."""
    if module not in _lazy:
        _lazy[module] = await asyncio.to_thread(import_string, f"{module}.application")
    return _lazy[module]


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    tasks = [*map(asyncio.create_task, (changes.relay(long_polls.awaited), long_polls.keep_watch()))]
    await send({"type": "lifespan.startup.complete"})
    await receive()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await send({"type": "lifespan.shutdown.complete"})
