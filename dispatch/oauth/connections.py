"""Which account is connected to a credential, and for whom."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.actions.common import changing
from accounts.secrets import read_secret
from audit.log import record
from dispatch import events
from dispatch.catalog.in_force import content_hash, current_catalog
from dispatch.catalog.schema.document import Config
from dispatch.catalog.schema.http import CredentialConfig
from dispatch.models import ClientRegistration, Connection, ConnectLink
from dispatch.oauth.provider import Client, Provider, ProviderError, Tokens
from dispatch.policy.effect import Account
from secondkey_common.errors import NotFound

# A token is renewed this many seconds before it ends, or halfway if that is later.
MARGIN = 60
_TERMS = {"per", "grant", "token_url", "authorize_url", "issuer", "resource", "client_id", "scopes", "params"}


def terms_of(entry: CredentialConfig) -> str:
    """What was consented to. Tokens are not used once they would come from, or go to, another place."""
    config = entry.oauth.model_dump(include=_TERMS, exclude_defaults=True)
    return content_hash([sorted(entry.hosts), {**config, "scopes": sorted(config.get("scopes", ()))}])


def entry_of(link: ConnectLink) -> CredentialConfig:
    return CredentialConfig.model_validate(link.asked["entry"])


def connection_for(tenant: str, name: str, entry: CredentialConfig, principal: str) -> QuerySet[Connection]:
    whose = principal if entry.oauth.per == "principal" else ""
    return Connection.objects.filter(tenant_id=tenant, credential=name, principal_id=whose)


def accounts_for(tenant: str, names: Iterable[str], config: Config, principal: str) -> list[Account]:
    """Those that would act now. A credential with no working connection has none."""
    accounts = []
    for name in names:
        entry = config.credentials[name]
        if not entry.oauth.needs_consent:
            client_id = entry.oauth.client_id or ""
            accounts.append(Account(credential=name, id=client_id, name=client_id, shared=True))
        else:
            working = connection_for(tenant, name, entry, principal).filter(terms=terms_of(entry), broken="")
            accounts += working.values_list("account", flat=True)
    return accounts


def client_of(provider: Provider, tenant: str, name: str, more_scopes: Sequence[str] = ()) -> Client:
    config = provider.entry.oauth
    if not config.token_url:
        from dispatch.oauth.discovery import discover  # it needs the MCP SDK, which is slow to import

        return discover(provider, tenant, name, more_scopes)
    named = ("token_url", "client_id", "authorize_url", "revoke_url", "account_url", "issuer", "resource")
    fields: dict[str, Any] = {each: getattr(config, each) or "" for each in named}
    return Client(**fields, auth=config.client_auth or "basic", scopes=more_scopes or config.scopes or ())


def provider_of(tenant: str, entry: CredentialConfig) -> Provider:
    return Provider(entry, partial(read_secret, tenant))


def holding(tokens: Tokens, earlier_refresh: str = "") -> dict[str, Any]:
    """A connection's fields. A provider that does not rotate refresh tokens may send none."""
    now, lifetime = timezone.now(), tokens.lifetime
    return {
        "tokens": {"access": tokens.access, "refresh": tokens.refresh or earlier_refresh},
        "renew_at": now + timedelta(seconds=max(lifetime - MARGIN, lifetime / 2)) if lifetime else None,
    }


def store(link: ConnectLink, client: Client, tokens: Tokens, account: Account, *, actor: str) -> Connection:
    """In place of any that was there."""
    which = {"tenant_id": link.tenant_id, "credential": link.credential, "principal_id": link.principal_id}
    made = Connection(
        **which, terms=terms_of(entry_of(link)), account=account, client=asdict(client), **holding(tokens)
    )
    with changing(link.tenant_id):
        if ConnectLink.objects.filter(id=link.id).update(flow=None):
            replaced, _ = Connection.objects.filter(**which).delete()
            made.save(force_insert=True)
            payload = events.ConnectionMade(
                **described(made), scopes=list(client.scopes), replaced=bool(replaced)
            )
            record(events.CONNECTION_MADE, link.tenant_id, actor, payload)
            return made
    give_back(made)
    raise NotFound("This link was withdrawn.")


def give_back(unstored: Connection) -> None:
    """Tokens that came after a revocation or an erasure, which could not tell the provider of them.

    Not if there is a connection again: many providers would end that one with them.
    """
    which = {name: getattr(unstored, name) for name in ("tenant_id", "credential", "principal_id")}
    if not Connection.objects.filter(**which).exists():
        tell_provider(unstored)


def connections_of(tenant: str) -> QuerySet[Connection]:
    """Those that a person made. The rest only cache a client's own token."""
    return Connection.objects.filter(tenant_id=tenant, account__isnull=False).order_by("credential", "id")


def find_connection(tenant: str, connection_id: str) -> Connection:
    for found in connections_of(tenant).filter(id=connection_id) if connection_id.isprintable() else ():
        return found
    raise NotFound("There is no such connection.")


def state_of(connection: Connection, config: Config) -> str:
    entry = config.credentials.get(connection.credential)
    if not (entry and entry.oauth2):
        return "unused"
    return "broken" if connection.broken else "active" if connection.terms == terms_of(entry) else "outdated"


def revoke(connection: Connection, *, actor: str) -> bool:
    """Whether the provider confirmed it too. The tokens are gone from here either way."""
    with transaction.atomic():
        latest = Connection.objects.select_for_update().filter(id=connection.id).first()
        if latest is None:
            return False
        Connection.objects.filter(id=latest.id).delete()
        record(events.CONNECTION_REVOKED, latest.tenant_id, actor, described(latest))
    return tell_provider(latest)


def tell_provider(connection: Connection) -> bool:
    client, tokens = Client(**connection.client), connection.tokens
    entry = current_catalog(connection.tenant_id).config.credentials.get(connection.credential)
    # Under other terms, the credential's secret may be some other provider's.
    if not (tokens and entry and entry.oauth2 and terms_of(entry) == connection.terms):
        return False
    client = replace(client, revoke_url=entry.oauth2.revoke_url or client.revoke_url)
    if client.revoke_url:
        kind = "refresh" if tokens["refresh"] else "access"
        with suppress(ProviderError):
            return provider_of(connection.tenant_id, entry).revoke(client, tokens[kind], f"{kind}_token")
    return False


def forget_registration(tenant: str, name: str, client: Client) -> None:
    """The provider no longer knows this client, so the next link registers another."""
    for known in ClientRegistration.objects.filter(tenant_id=tenant, credential=name):
        if known.client["fields"]["client_id"] == client.client_id:
            known.delete()


def erase(tenant: str, principal: str) -> int:
    which = {"tenant_id": tenant, "principal_id": principal}
    with changing(tenant):
        ConnectLink.objects.filter(**which).delete()
        erased = list(Connection.objects.select_for_update().filter(**which))
        Connection.objects.filter(**which).delete()
    for each in erased:
        tell_provider(each)
    return len(erased)


def described(connection: Connection) -> events.Connection:
    return {
        "connection": connection.id,
        "credential": connection.credential,
        "principal": connection.principal_id or None,
        "account": connection.account,
    }
