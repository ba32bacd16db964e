"""Turning what a tool asks for into a request that the door is willing to send."""

import re
from collections.abc import Iterable
from contextlib import suppress

import httpx2

from sandbox.egress.connections import Route, tls_context
from sandbox.egress.errors import Denied
from sandbox.egress.hosts import Destination, HostPattern
from sandbox.egress.messages import Credential

SAFE_METHODS = ("GET", "HEAD")
METHODS = (*SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# These decide where a request goes, where it ends and whether its answer can be scrubbed.
OWN_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "keep-alive", "upgrade", "te"}
OWN_HEADERS |= {"trailer", "expect", "accept-encoding", "proxy-authorization", "proxy-connection"}
METHOD_OVERRIDES = {"x-http-method-override", "x-http-method", "x-method-override"}
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def parsed(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        url = base.join(text) if base else httpx2.URL(text)
        if url.scheme in ("http", "https") and url.raw_host:
            return url
    raise Denied("The URL must be a valid one that begins with http:// or https://.")


def port_of(url: httpx2.URL) -> int:
    return url.port if url.port is not None else 443 if url.scheme == "https" else 80


def overrides_method(names: Iterable[str]) -> bool:
    return any(name.lower().replace("_", "-") in METHOD_OVERRIDES for name in names)


def is_for(credential: Credential, destination: Destination) -> bool:
    return any(
        HostPattern.parse(text).covers(destination.host, destination.port) for text in credential.hosts
    )


def route_to(url: httpx2.URL, destination: Destination, credentials: list[Credential], owner: str) -> Route:
    ca = next((each.ca for each in credentials if each.ca), None)
    client_cert = next((each.client_cert for each in credentials if each.client_cert), None)
    if url.scheme == "https":
        return Route(destination, tls_context(ca, client_cert), owner)
    if destination.port == 443 or ca or client_cert:
        raise Denied("This host must be reached over HTTPS.")
    return Route(destination, None, owner)


def header_lines(
    method: str, url: httpx2.URL, given: dict[str, str], body: bytes, credentials: list[Credential]
) -> list[tuple[bytes, bytes]]:
    pairs = [("Host", url.netloc.decode()), ("User-Agent", "secondkey"), ("Accept-Encoding", "identity")]
    pairs += [(name, value) for name, value in given.items() if name.lower() not in OWN_HEADERS]
    pairs += [(each.header, each.prefix + each.value) for each in credentials if each.value]
    if body or method not in SAFE_METHODS:
        pairs.append(("Content-Length", str(len(body))))
    if any(not _HEADER_NAME.fullmatch(name) or CONTROL.search(value) for name, value in pairs):
        raise Denied("A header holds a character that headers may not.")
    # By name in lower case, so that the last wins and a tool cannot shadow a credential.
    return list({name.lower(): (name.encode(), value.strip().encode()) for name, value in pairs}.values())
