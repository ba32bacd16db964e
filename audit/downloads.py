"""Sending exports and documents as files."""

import json
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, tzinfo
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db import connection
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from audit import upkeep
from audit.search.export import MEDIA_TYPES, export
from secondkey_common.errors import Unavailable
from secondkey_common.viewers import Viewer


def export_response(
    request: HttpRequest, viewer: Viewer, query: str, what: str, format: str, zone: tzinfo = UTC
) -> StreamingHttpResponse:
    if warning := upkeep.bring_up_to_date(viewer.tenant_id, seconds=10):
        raise Unavailable(f"An export would be incomplete. {warning}", seconds=10)
    batches = export(viewer.tenant_id, query, what, format, actor=f"user:{viewer.name}", zone=zone)
    chunks = (text for _, text in batches)
    # Under ASGI, Django would read a plain iterator to its end before sending anything.
    content = _off_the_loop(chunks) if isinstance(request, ASGIRequest) else chunks
    name = f"secondkey-{what}-{timezone.now():%Y%m%d-%H%M%S}.{format}"
    return StreamingHttpResponse(content, content_type=MEDIA_TYPES[format], headers=_as_file(name))


def document_response(document: dict[str, Any], name: str) -> HttpResponse:
    return HttpResponse(
        json.dumps(document, indent=2), content_type="application/json", headers=_as_file(name)
    )


def _as_file(name: str) -> dict[str, str]:
    return {"Content-Disposition": content_disposition_header(True, name) or "", "Cache-Control": "no-store"}


async def _off_the_loop(chunks: Iterator[str]) -> AsyncIterator[str]:
    def step() -> str | None:
        try:
            return next(chunks, None)
        finally:
            connection.close()  # a slow reader holds no connection

    while (chunk := await sync_to_async(step, thread_sensitive=False)()) is not None:
        yield chunk
