"""Finding the authorization server (RFC 9728, RFC 8414) and becoming its client, as MCP has it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import httpx2
from django.conf import settings
from django.utils import timezone
from mcp.client.auth import utils as mcp_auth
from mcp.shared.auth_utils import check_resource_allowed
from pydantic import BaseModel, Field, ValidationError

from dispatch.catalog.schema.oauth import Endpoint, Scope, is_loopback
from dispatch.models import ClientRegistration
from dispatch.oauth.addresses import client_metadata, metadata_url
from dispatch.oauth.provider import Client, Provider, ProviderError, json_in
from sandbox.egress import Request, Response

Model = TypeVar("Model", bound=BaseModel)
_JSON = {"Content-Type": "application/json"}
_AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")


# The SDK's models rewrite addresses, and issuers must be compared exactly.
class Resource(BaseModel):
    resource: str
    authorization_servers: list[Endpoint] = Field(min_length=1)
    scopes_supported: list[Scope] | None = None


class Server(BaseModel):
    issuer: str
    token_endpoint: Endpoint
    authorization_endpoint: Endpoint | None = None
    registration_endpoint: Endpoint | None = None
    revocation_endpoint: Endpoint | None = None
    userinfo_endpoint: Endpoint | None = None
    scopes_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    client_id_metadata_document_supported: bool | None = None
    authorization_response_iss_parameter_supported: bool | None = None


def discover(provider: Provider, tenant: str, credential: str, more_scopes: Sequence[str]) -> Client:
    config = provider.entry.oauth
    issuer, resource, scopes = config.issuer or "", config.resource or "", config.scopes
    if not issuer or (resource.startswith("http") and scopes is None):
        protected, challenged = _resource(provider, resource)
        issuer = issuer or protected.authorization_servers[0]
        if not any(mcp_auth.issuers_match(issuer, each) for each in protected.authorization_servers):
            raise ProviderError(
                "The service names another authorization server than the credential's issuer."
            )
        resource = protected.resource
        scopes = challenged or protected.scopes_supported if scopes is None else scopes
    urls = mcp_auth.build_oauth_authorization_server_metadata_discovery_urls(issuer, issuer)
    server = _first(provider, urls, Server, "authorization server")
    if not mcp_auth.issuers_match(server.issuer, issuer):
        raise ProviderError("The authorization server's metadata names another issuer.")
    if config.needs_consent:
        if not server.authorization_endpoint or "S256" not in (server.code_challenge_methods_supported or ()):
            raise ProviderError("The authorization server does not offer the code flow with PKCE (S256).")
        if scopes and config.scopes is None and "offline_access" in (server.scopes_supported or ()):
            scopes = list(dict.fromkeys([*scopes, "offline_access"]))
    methods = server.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    client = Client(
        token_url=server.token_endpoint,
        client_id=config.client_id or "",
        authorize_url=server.authorization_endpoint or "",
        revoke_url=config.revoke_url or server.revocation_endpoint or "",
        account_url=config.account_url or server.userinfo_endpoint or "",
        issuer=server.issuer,
        sends_issuer=bool(server.authorization_response_iss_parameter_supported),
        resource=resource,
        auth=config.client_auth or ("basic" if "client_secret_basic" in methods else "post"),
        scopes=list(dict.fromkeys([*(scopes or ()), *more_scopes])),
    )
    if client.client_id:
        return client
    if server.client_id_metadata_document_supported and settings.PUBLIC_URL.startswith("https://"):
        return replace(client, client_id=metadata_url(tenant, credential))
    return replace(client, **_registered(provider, server, client, tenant, credential))


def challenge(response: Response, name: str) -> str:
    """A parameter of WWW-Authenticate."""
    header = response.headers.get("www-authenticate", "").encode(errors="replace")
    answer = httpx2.Response(response.status, headers=[(b"www-authenticate", header)])
    return mcp_auth.extract_field_from_www_auth(answer, name) or ""


def _resource(provider: Provider, url: str) -> tuple[Resource, list[str]]:
    """With the scopes that its challenge asks for."""
    ping = json.dumps({"jsonrpc": "2.0", "id": 0, "method": "ping"}).encode()
    headers = {**_JSON, "Accept": "application/json, text/event-stream"}
    refusal = provider.send(Request("POST", url, headers, ping, has_enough=bool))
    named = challenge(refusal, "resource_metadata")
    urls = mcp_auth.build_protected_resource_metadata_discovery_urls(named, url)
    protected = _first(provider, urls, Resource, "protected resource")
    # Or a server could have a token for some other service sent to itself.
    if not check_resource_allowed(url, protected.resource):
        raise ProviderError("The service's metadata is about another resource.")
    return protected, challenge(refusal, "scope").split()


def _first(provider: Provider, urls: Iterable[str], model: type[Model], what: str) -> Model:
    fault, may_pass = "was not found", False
    for url in urls:
        response = provider.send(Request("GET", url))
        may_pass |= response.status >= 500
        try:
            if found := json_in(response):
                return model.model_validate(found)
        except ValidationError as error:
            fault = f"has no usable {error.errors()[0]['loc'][0]}"
    raise ProviderError(f"The {what} metadata {fault}.", may_pass=may_pass)


def _registered(
    provider: Provider, server: Server, client: Client, tenant: str, credential: str
) -> dict[str, Any]:
    """RFC 7591. One registration serves every principal, for as long as the issuer stays."""
    offered = server.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    asked = client_metadata(tenant, credential) | {
        "application_type": "native" if is_loopback(settings.PUBLIC_URL) else "web",
        "token_endpoint_auth_method": next((each for each in _AUTH_METHODS if each in offered), "none"),
    }
    which: dict[str, Any] = {"tenant_id": tenant, "credential": credential}
    known = ClientRegistration.objects.filter(**which).values_list("client", flat=True).first()
    # A server may hold a client to the scopes that it registered, so wanting more takes a new one.
    scopes = list(
        dict.fromkeys(
            [*(known["scopes"] if known and known["issuer"] == server.issuer else ()), *client.scopes]
        )
    )
    is_current = known and known["scopes"] == scopes and not 0 < known["ends"] <= timezone.now().timestamp()
    if not (known and is_current and (known["issuer"], known["asked"]) == (server.issuer, asked)):
        if not server.registration_endpoint:
            raise ProviderError(
                "The authorization server does not register clients. An operator must register one, "
                "and give the credential its client_id and issuer."
            )
        response = provider.send(
            Request(
                "POST",
                server.registration_endpoint,
                _JSON,
                json.dumps(asked | ({"scope": " ".join(scopes)} if scopes else {})).encode(),
            )
        )
        given = json_in(response)
        if not isinstance(given.get("client_id"), str):
            raise ProviderError(
                f"The authorization server did not register the gateway (HTTP {response.status})."
            )
        method = given.get("token_endpoint_auth_method") or asked["token_endpoint_auth_method"]
        fields = {
            "client_id": given["client_id"],
            "issued_secret": "" if method == "none" else str(given.get("client_secret") or ""),
            "auth": "post" if method == "client_secret_post" else "basic",
        }
        ends = each if isinstance(each := given.get("client_secret_expires_at"), int) else 0
        known = {"issuer": server.issuer, "asked": asked, "scopes": scopes, "ends": ends, "fields": fields}
        ClientRegistration.objects.update_or_create(**which, defaults={"client": known})
    return dict(known["fields"])
