"""What is settled about a request before the SDK sees it: who is calling, and exactly what was sent."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from pydantic import ValidationError
from starlette.datastructures import Headers

from audit.errors import Forbidden, Malformed
from dispatch.api.requests import Addressed, Name
from dispatch.envelope import Caller, Envelope, address
from dispatch.runs import check_toolset
from dispatch.values.strict import StrictError, check, parse, parse_envelope

# The OpenAI Agents SDK gives up on a call after 5 seconds.
BRIEF_WAIT = 3.0
LONGEST_WAIT = 300


class UnreadableBody(Malformed):
    """The body is not strict JSON."""


class Addressing(Addressed):
    run: Name | None = None


@dataclass(frozen=True)
class Visit:
    envelope: Envelope
    asked_wait: float | None
    arguments: Any  # of a tools/call, with a marker in place of each value that strict JSON refuses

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


def read_visit(caller: Caller, headers: Headers, body: bytes) -> tuple[Visit, bytes]:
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
    traceparent = meta.get("traceparent") if isinstance(meta, dict) else None
    envelope = _envelope(caller, headers, str(traceparent or headers.get("traceparent", "")))
    return Visit(envelope, _wait(headers), arguments), json.dumps(message).encode()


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
        caller, run=named.run, on_behalf_of=named.principal, traceparent=traceparent, toolset=toolset
    )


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
