"""The credential that an operation asks for."""

from collections.abc import Iterator
from typing import Any

from dispatch.configuring.importers.openapi.description import Operation, slug
from dispatch.configuring.importers.openapi.oauth import oauth_for
from dispatch.configuring.importers.openapi.references import Json, Unconvertible

BEARER = ("Authorization", "Bearer ")


def credential_for(operation: Operation, name: str | None, base_url: str) -> tuple[str | None, Json]:
    """Its name, and its entry without the hosts. `name` is the operator's choice."""
    options = operation.inherited("security") or []
    # Basic comes last, because its secret has to be encoded by hand.
    usable = sorted(
        _usable(operation, options), key=lambda each: ("Authorization", "Basic ") in each.values()
    )
    if not usable:
        if name:
            return name, {"prefix": "Bearer ", "secret": _secret(name)}
        if options and {} not in options:
            raise Unconvertible(
                "its credentials are not separate headers; give --credential if the service takes one"
            )
        return None, {}
    title = slug(operation.refs.text(operation.refs.root, "info", "title"))[:40] or "api"
    name = name or f"{title}_{'_'.join(map(slug, usable[0]))}".lower()
    scopes = next(option for option in options if option and option.keys() == usable[0].keys())
    for scheme in usable[0]:
        if oauth := oauth_for(operation.refs.at(_schemes(operation), scheme), scopes[scheme], base_url):
            others = _headers(title, {key: sent for key, sent in usable[0].items() if key != scheme})
            entry = {"oauth2": oauth | {"secret": _secret(f"{name}_client_secret")}}
            return name[:64], entry | ({"headers": others} if others else {})
    if len(usable[0]) == 1:
        ((header, prefix),) = usable[0].values()
        return name, {"header": header, **({"prefix": prefix} if prefix else {}), "secret": _secret(name)}
    return name, {"headers": _headers(title, usable[0])}


def headers_of(credential: Json) -> list[str]:
    own = "Authorization" if "oauth2" in credential else credential.get("header")
    return [*credential.get("headers", ()), *filter(None, [own])]


def _headers(title: str, sent: dict[str, tuple[str, str]]) -> Json:
    return {
        header: {"secret": _secret(f"{title}_{scheme}"), **({"prefix": prefix} if prefix else {})}
        for scheme, (header, prefix) in sent.items()
    }


def _schemes(operation: Operation) -> Any:
    refs = operation.refs
    return refs.at(refs.root, "components", "securitySchemes") or refs.at(refs.root, "securityDefinitions")


def _usable(operation: Operation, options: list[Json]) -> Iterator[dict[str, tuple[str, str]]]:
    """For each way to be let in that can be sent: by scheme, its header and prefix."""
    refs, schemes = operation.refs, _schemes(operation)
    for option in filter(None, options):
        sent = {name: each for name in option if (each := _sending(refs.at(schemes, name) or {}))}
        if len({header.lower() for header, _ in sent.values()}) == len(option):
            yield sent


def _sending(scheme: Json) -> tuple[str, str] | None:
    kind = str(scheme.get("scheme")).lower() if scheme.get("type") == "http" else scheme.get("type")
    if kind == "apiKey" and scheme.get("in") == "header":
        # Swagger 2 had no word for a bearer token, and many descriptions still say it this way.
        is_bearer = (
            scheme["name"].lower() == "authorization" and "bearer" in str(scheme.get("description")).lower()
        )
        return BEARER if is_bearer else (scheme["name"], "")
    if kind == "apiKey" and scheme.get("in") == "cookie":
        return "Cookie", f"{scheme['name']}="
    if kind == "basic":
        return "Authorization", "Basic "
    return BEARER if kind in ("bearer", "oauth2", "openIdConnect") else None


def _secret(name: str) -> str:
    return slug(name).upper().replace("-", "_")
