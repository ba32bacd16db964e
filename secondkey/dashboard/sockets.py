"""The one WebSocket. Every signed-in page opens it to hear of changes; nothing is read from it."""

import asyncio
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http import QueryDict, parse_cookie
from django.http.request import split_domain_port, validate_host

from secondkey.dashboard import hub
from secondkey.dashboard.charts import span_in
from secondkey.dashboard.feed import Filter
from secondkey.dashboard.session_check import issue_pass
from secondkey_common.threads import in_pool

PATH = "/ws/live"


class LiveConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    # The process has one subscription to the channel layer (dispatch.changes), not one for each socket.
    channel_layer_alias = None
    forwarding: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        welcome = self.scope["path"] == PATH and is_our_origin(headers)
        held = await in_pool(issue_pass, parse_cookie(headers.get("cookie", ""))) if welcome else None
        if held is None:
            await self.close()
            return
        query = QueryDict(self.scope["query_string"])
        await self.accept()
        watcher = hub.Watcher(held, Filter.read(query) if "feed" in query else None, span_in(query))
        self.forwarding = asyncio.create_task(self.forward(watcher))

    async def forward(self, watcher: hub.Watcher) -> None:
        with hub.joined(watcher):
            while isinstance(item := await watcher.outbox.get(), str):
                await self.send(item)
        await self.close(item)

    async def __call__(self, *arguments: Any) -> None:
        try:
            await super().__call__(*arguments)
        finally:
            if self.forwarding:
                self.forwarding.cancel()


def is_our_origin(headers: dict[str, str]) -> bool:
    """Cookies go with a socket that any site opens, so only our own pages may open one."""
    origin = headers.get("origin", "")
    if origin == settings.PUBLIC_URL:
        return True
    host = headers.get("host", "")
    known = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return known and origin in (f"http://{host}", f"https://{host}")


application = LiveConsumer.as_asgi()
