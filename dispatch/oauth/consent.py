"""From a link to a connection: the authorization code flow, with PKCE.

A link is tied to the browser that opens it. The provider's address is given only to someone who has shown
that they are the principal: by signing in, or to the application. The callback needs both that address's
`state` and that browser, so a link or an address that was passed on connects nothing.
"""

import hmac
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import jwt
from django.utils import timezone
from oauthlib.common import add_params_to_uri

from accounts.models import Agent, Role, User
from accounts.vault import keyed_hash
from dispatch.catalog.schema.sandbox import host_of
from dispatch.models import Connection, ConnectLink, new_id
from dispatch.oauth import addresses, connections, links
from dispatch.oauth.provider import ERROR_CODE, Client, Provider, ProviderError, Tokens, json_in
from dispatch.policy.effect import Account
from dispatch.values.strict import sanitize
from sandbox.egress import Credential, Request
from secondkey_common.errors import Forbidden, NotFound, Refusal

Stage = ConnectLink.Stage
GONE = "This link has been used, or has expired. Ask for the same thing again, and you will get a new one."
_NAMES = (
    "email",
    "emailAddress",
    "mail",
    "userPrincipalName",
    "preferred_username",
    "login",
    "username",
    "name",
)


def find_link(link_id: str, key: str) -> ConnectLink:
    is_genuine = hmac.compare_digest(key.encode(), addresses.link_key(link_id).encode())
    for link in links.unexpired().filter(id=link_id, stage=Stage.NEW) if is_genuine else ():
        return link
    raise NotFound(GONE)


def is_for(link: ConnectLink, user: User) -> bool:
    is_owner = user.is_principal(link.principal_id) if link.principal_id else user.has_role(Role.ADMIN)
    return user.tenant_id == link.tenant_id and is_owner


def check_is_for(link: ConnectLink, user: User) -> None:
    if not is_for(link, user):
        whom = "someone else" if link.principal_id else "an admin"
        raise Forbidden(
            f"This link is for {whom}, and you are signed in as {user.name}. Nothing was connected."
        )


def application_confirms(link: ConnectLink) -> bool:
    return bool(link.asked["agent"] and connections.entry_of(link).oauth.confirm_url)


def begin_signed_in(link: ConnectLink, user: User, browser: str) -> str:
    """Where to send the browser: to the provider."""
    check_is_for(link, user)
    return _to_provider(link, {"browser": browser, "actor": user.actor})


def begin_with_application(link: ConnectLink, browser: str) -> str:
    """Where to send the browser: to the application, which knows who is at it."""
    confirmation = _advance(link, Stage.CONFIRMING, {"browser": browser})
    return str(
        add_params_to_uri(connections.entry_of(link).oauth.confirm_url, [("confirmation", confirmation)])
    )


def confirm(agent: Agent, confirmation: str, principal: str) -> str:
    """The application says who came back with this. Gives the provider's address, for that browser alone."""
    link = _waiting(Stage.CONFIRMING, confirmation, agent.tenant_id)
    if link.asked["agent"] != agent.name:
        raise NotFound(GONE)
    if link.principal_id != principal:
        _advance(link, Stage.SPENT, None)
        raise Forbidden("This link was made for another principal. It can no longer be used.")
    return _to_provider(link, {**link.flow, "actor": f"agent:{agent.name}"})


def finish(tenant: str, credential: str, answer: Mapping[str, str], browser: str) -> Connection:
    link = _waiting(Stage.AUTHORIZING, answer.get("state", ""), tenant)
    flow, client = link.flow, Client(**link.flow["client"])
    _advance(link, Stage.SPENT, None)
    if not hmac.compare_digest(flow["browser"], browser):
        raise Forbidden(
            "This was begun in another browser, so nothing was connected. Start again in this one."
        )
    issuer = answer.get("iss", "" if client.sends_issuer else client.issuer)
    if link.credential != credential or (client.issuer and issuer != client.issuer):
        raise Forbidden(
            "The answer came from another authorization server than was asked. Nothing was connected."
        )
    if (error := answer.get("error")) or not answer.get("code"):
        reason = f" ({error})" if error and ERROR_CODE.fullmatch(error) else ""
        raise Refusal(f"Access was not given{reason}, so nothing was connected.")
    provider, redirect_uri = (
        connections.provider_of(tenant, connections.entry_of(link)),
        addresses.redirect_uri(tenant, credential),
    )
    try:
        tokens = provider.tokens(
            client,
            "authorization_code",
            code=answer["code"],
            redirect_uri=redirect_uri,
            code_verifier=flow["verifier"],
        )
    except ProviderError as refusal:
        if refusal.code == "invalid_client":
            connections.forget_registration(tenant, credential, client)
        raise
    return connections.store(
        link, client, tokens, _account(link, provider, client, tokens), actor=flow["actor"]
    )


def _to_provider(link: ConnectLink, flow: dict[str, Any]) -> str:
    provider = connections.provider_of(link.tenant_id, connections.entry_of(link))
    client = connections.client_of(provider, link.tenant_id, link.credential, link.asked["scopes"])
    verifier, redirect_uri = (
        secrets.token_urlsafe(48),
        addresses.redirect_uri(link.tenant_id, link.credential),
    )
    state = _advance(link, Stage.AUTHORIZING, {**flow, "verifier": verifier, "client": asdict(client)})
    return provider.authorization_url(client, redirect_uri=redirect_uri, state=state, verifier=verifier)


def _advance(link: ConnectLink, stage: Stage, flow: dict[str, Any] | None) -> str:
    """Gives the secret that the next step must bring. Of two that race, one wins."""
    secret, row = secrets.token_urlsafe(32), ConnectLink.objects.filter(id=link.id, stage=link.stage)
    expires_at = timezone.now() + links.LIFETIME
    if not row.update(stage=stage, flow=flow, awaits=keyed_hash("consent", secret), expires_at=expires_at):
        raise NotFound(GONE)
    return secret


def _waiting(stage: Stage, secret: str, tenant: str) -> ConnectLink:
    for link in links.unexpired().filter(awaits=keyed_hash("consent", secret), stage=stage, tenant_id=tenant):
        return link
    raise NotFound(GONE)


def _account(link: ConnectLink, provider: Provider, client: Client, tokens: Tokens) -> Account:
    """As the provider names it. If it does not, every new connection counts as another account."""
    claims: dict[str, Any] = {}
    with suppress(jwt.InvalidTokenError):
        # It came straight from the token endpoint, so TLS stands for its signature (OpenID Connect, 3.1.3.7).
        checks = {"verify_signature": False, "verify_aud": True}
        claims = jwt.decode(tokens.id_token, options=checks, audience=client.client_id)  # type: ignore[arg-type]
    if client.account_url and not _claim(claims, *_NAMES):
        bearer = Credential([host_of(client.account_url)], "Authorization", "Bearer ", tokens.access)
        with suppress(ProviderError):
            claims = json_in(provider.send(Request("GET", client.account_url), bearer)) | claims
    subject, name = _claim(claims, "sub", "id"), _claim(claims, *_NAMES)
    return Account(
        credential=link.credential,
        id=subject or name or new_id("account"),
        name=name or subject,
        shared=not link.principal_id,
    )


def _claim(claims: dict[str, Any], *names: str) -> str:
    found = (str(claims[name]) for name in names if claims.get(name) and isinstance(claims[name], str | int))
    return str(sanitize(next(found, "")[:300]))
