"""Reading the resource that an HTTP tool would change."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from dispatch.catalog.kind import Failure, Inspection
from dispatch.catalog.schema.http import InspectConfig
from dispatch.kinds.http import answers
from dispatch.kinds.http.styles import as_in_a_form, as_json
from dispatch.kinds.previews import Declined, evaluate, inspect_resource, undescribed, with_inspection
from dispatch.values.strict import parse_output
from dispatch.values.volatile import without_path
from sandbox.egress import Request, Response

if TYPE_CHECKING:
    from dispatch.kinds.http.session import HttpSession

MAX_RESOURCE_BYTES = 4 * 1024**2
GONE = (404, 410)


class Found(NamedTuple):
    resource: Any = None
    etag: str = ""
    is_hidden: bool = False


def look(session: "HttpSession") -> Inspection | Failure | None:
    kind, variables, config = session.kind, session.invocation.variables, _config(session)
    deadline, url = time.monotonic() + kind.tool.timeout, kind.inspection_address(variables)
    resource, etag, is_hidden = read(session, url, deadline) if url else Found()
    if is_hidden or (url and resource is None and config.missing == "deny"):
        return None
    id = kind.default_id(variables)
    try:
        resource = None if resource is None else _with_more(session, resource, deadline)
        as_sent = as_in_a_form if config.inferred and kind.http.encoding == "form" else None
        found = inspect_resource(config, variables, resource, id=id, etag=etag, as_sent=as_sent)
        if found.refusal:
            return found
        request = kind.checked_request(with_inspection(variables, found))
    except Declined as declined:
        return undescribed(declined, resource, id=kind.resource_id(variables) or id)
    if config.dry_run and not (config.before or config.after):
        found = replace(found, before=resource)
    binding = "arguments" if url is None else "rechecked" if kind.renderer.is_condition_lost(request) else ""
    return replace(found, request=request, binding=binding)


def read(session: "HttpSession", url: str, deadline: float) -> Found:
    config = _config(session)
    body = session.kind.inspection_body(session.invocation.variables)
    response = _ask(session, config.method, url, deadline, body)
    # Telling "forbidden" from "missing" would tell the caller that someone else's object exists.
    if response.status == 403 and answers.retry_after(response) is None:
        return Found(is_hidden=True)
    if response.status in GONE:
        return Found()
    return Found(resource_in(session, response), response.headers.get("etag", ""))


def resource_in(session: "HttpSession", response: Response) -> Any:
    config, resource = _config(session), _json(session, response)
    if config.resource:
        resource = evaluate("resource", config.resource, {**session.invocation.variables, "result": resource})
    for path in config.omit:
        resource = without_path(resource, tuple(path.split(".")))
    return resource


def _config(session: "HttpSession") -> InspectConfig:
    assert session.kind.http.inspect
    return session.kind.http.inspect


def _with_more(session: "HttpSession", resource: Any, deadline: float) -> Any:
    for name, url in session.kind.also_urls.items():
        if not isinstance(resource, dict):
            raise Declined("tool", "invalid_result", "The resource is not a JSON object, as `also` needs.")
        address = session.kind.address(url, {**session.invocation.variables, "resource": resource})
        response = _ask(session, "GET", address, deadline)
        resource = {**resource, name: None if response.status in GONE else _json(session, response)}
    return resource


def _ask(session: "HttpSession", method: str, url: str, deadline: float, body: Any = None) -> Response:
    request = Request(
        method, url, session.kind.renderer.inspection_headers(session.invocation.variables), repeatable=True
    )
    if body is not None:
        headers = {**request.headers, "Content-Type": "application/json"}
        request = replace(request, headers=headers, body=as_json(body).encode())
    return session.send(request, deadline - time.monotonic(), MAX_RESOURCE_BYTES, is_write=False)


def _json(session: "HttpSession", response: Response) -> Any:
    """The caller may not be authorized yet, so no failure here repeats what the service said."""
    if not 200 <= response.status < 300:
        session.note(response)
        raise Declined.by(answers.failure(response, is_write=False))
    if response.unread_bytes:
        raise Declined("tool", "invalid_result", "The resource is too large to inspect.")
    with suppress(ValueError):
        text = answers.text_of(response) or response.body.decode()
        if (resource := parse_output(text)) is not None:
            return resource
    session.note(response)
    raise Declined("tool", "invalid_result", "The tool's service did not describe the resource in JSON.")
