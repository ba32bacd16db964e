"""What is settled about a request before the SDK sees it: who is calling, and exactly what was sent."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from mcp.shared.inbound import decode_header_value
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import Headers

from dispatch.api.requests import Addressed, Name, Task
from dispatch.calls.envelope import Caller, Envelope, address
from dispatch.calls.runs import check_toolset
from dispatch.kinds.mcp.gateways import KEY_META
from dispatch.values.strict import StrictError, check, parse, parse_envelope
from secondkey_common.errors import Forbidden, Malformed

# The OpenAI Agents SDK gives up on a call after 5 seconds.
BRIEF_WAIT = 3.0
LONGEST_WAIT = 300
_TASK = TypeAdapter(Task)


class UnreadableBody(Malformed):
    """The body is not strict JSON."""


class Addressing(Addressed):
    run: Name | None = None


@dataclass(frozen=True)
class RequestContext:
    envelope: Envelope
    asked_wait: float | None
    arguments: Any  # of a tools/call, with a marker in place of each value that strict JSON refuses
    idempotency_key: str  # from a gateway in front of this one

    @property
    def wait(self) -> float:
        """How long a held call may keep its request open."""
        return BRIEF_WAIT if self.asked_wait is None else self.asked_wait


def check_source(headers: Headers) -> None:
    """A page in a browser must not reach the gateway by rebinding a name of its own to this address."""
    host, origin = headers.get("host", ""), headers.get("origin")
    if not validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS):
        raise Forbidden("The Host header does not name this gateway. An operator can set SECONDKEY_URL.")
    if origin not in (None, settings.PUBLIC_URL, f"{urlsplit(settings.PUBLIC_URL).scheme}://{host}"):
        raise Forbidden("Requests from pages of another origin are refused.")


def read_request(caller: Caller, headers: Headers, body: bytes) -> tuple[RequestContext, bytes]:
    """Also the body to give the SDK. It has no arguments, so that only the strict parser ever reads them."""
    try:
        message = parse_envelope(body)
        params = message.get("params") if isinstance(message, dict) else None
        params = params if isinstance(params, dict) else {}
        arguments = params.pop("arguments", None)
        check(message)
    except StrictError as error:
        raise UnreadableBody(f"The body cannot be read: {error}.") from None
    meta = params.get("_meta")
    meta = meta if isinstance(meta, dict) else {}
    traceparent, key = meta.get("traceparent"), str(meta.get(KEY_META) or "")
    envelope = _envelope(caller, headers, str(traceparent or headers.get("traceparent", "")))
    return RequestContext(envelope, _wait(headers), arguments, key), json.dumps(message).encode()


def _envelope(caller: Caller, headers: Headers, traceparent: str) -> Envelope:
    who, toolset = _header(headers, "Secondkey-On-Behalf-Of"), _header(headers, "Secondkey-Toolset") or ""
    try:
        named = Addressing(
            run=_header(headers, "Secondkey-Run"), on_behalf_of=parse(who) if who and who[0] == "{" else who
        )
    except (StrictError, ValidationError):
        raise Malformed(
            "Secondkey-Run must be a name of up to 200 characters, and Secondkey-On-Behalf-Of "
            "such an id, or a JSON object with id, attributes and locale."
        ) from None
    check_toolset(caller.catalog, toolset)
    return address(
        caller,
        run=named.run,
        on_behalf_of=named.principal,
        traceparent=traceparent,
        toolset=toolset,
        task=_task(headers),
    )


def _task(headers: Headers) -> str | None:
    if (sent := _header(headers, "Secondkey-Task")) is None:
        return None
    try:
        task = _TASK.validate_python(decode_header_value(sent))
        check(task)
    except (StrictError, ValidationError):
        raise Malformed(
            "Secondkey-Task must be text of up to 20,000 characters, as it is or as =?base64?...?=."
        ) from None
    return task


def _wait(headers: Headers) -> float | None:
    if (text := _header(headers, "Secondkey-Wait")) is None:
        return None
    with suppress(ValueError):
        if 0 <= float(text) <= LONGEST_WAIT:
            return float(text)
    raise Malformed(f"Secondkey-Wait must be a number of seconds from 0 to {LONGEST_WAIT}.")


def _header(headers: Headers, name: str) -> str | None:
    values = headers.getlist(name)
    if len(values) > 1:
        raise Malformed(f"{name} may be sent only once.")
    try:
        return values[0].encode("latin-1").decode() or None if values else None
    except UnicodeError:
        raise Malformed(f"{name} must be in UTF-8.") from None
