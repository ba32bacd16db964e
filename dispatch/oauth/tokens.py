"""The access token for one request. Of all the workers that need a new one, only one asks.

It takes a lease on the connection's row, and keeps no transaction open while it asks. If it dies, the next
one sends the refresh token that is stored. Either that still works, or the connection is marked as broken.
"""

import time
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.vault import keyed_hash
from audit.log import record
from dispatch import events
from dispatch.catalog.kind import Failure, Invocation
from dispatch.catalog.schema.http import CredentialConfig
from dispatch.models import Connection
from dispatch.oauth import connections, links
from dispatch.oauth.provider import TIMEOUT, Client, Provider, ProviderError, Tokens
from secondkey_common.threads import OUTAGES, borrowed_connection, release_connection

LEASE = timedelta(seconds=TIMEOUT + 5)
POLL_SECONDS = 0.05
# For this many seconds, a rotated refresh token waits in memory for the database to come back.
OUTAGE_PATIENCE = 30
# The grant is gone for good. GitHub and Slack have words of their own for it.
DEAD_GRANT = ("invalid_grant", "bad_refresh_token", "invalid_refresh_token")
ACCOUNT_CHANGED = Failure(
    "tool", "conflict", "Another account was connected as it started. Propose it again.", no_effect=True
)
STILL_WAITING = Failure(
    "tool", "unreachable", "The authorization server did not answer in time.", no_effect=True, transient=True
)


def access_token(
    name: str, entry: CredentialConfig, invocation: Invocation, *, rejected: str | None = None
) -> str | Failure:
    """For the account that the call was decided on, and no other. `rejected`: a token that just met a 401."""
    began, provider = timezone.now(), Provider(entry, invocation.secret)
    rows = connections.connection_for(invocation.tenant, name, entry, invocation.principal_id)
    account = next((each for each in invocation.accounts if each["credential"] == name), None)
    with borrowed_connection():
        while timezone.now() < began + 2 * LEASE:
            if entry.oauth.needs_consent:
                row = rows.filter(terms=connections.terms_of(entry)).first()
                if row is None or row.broken or account is None:
                    return links.offer(name, entry, invocation, again=rows.exists())
                if row.account != account:
                    return ACCOUNT_CHANGED
            else:
                row = _cache(rows, name, entry, invocation)
            is_due = row.renew_at and row.renew_at <= began
            if row.tokens and row.tokens["access"] != rejected and not is_due:
                return str(row.tokens["access"])
            if row.failed_at and row.failed_at >= began:  # while this one waited, so it need not ask too
                return Failure(**row.failure)
            if not (lease := _take_lease(row)):
                release_connection()
                time.sleep(POLL_SECONDS)
            elif token := _renew(row, provider, lease):
                return token
    return STILL_WAITING


def _cache(rows: QuerySet[Connection], name: str, entry: CredentialConfig, call: Invocation) -> Connection:
    """The row for a client's own token, which a new secret empties too."""
    terms = keyed_hash(connections.terms_of(entry), call.secret(entry.oauth.secret or "") or "")
    while not (row := rows.filter(terms=terms).first()):
        for made_by_a_person in rows.filter(account__isnull=False):
            connections.revoke(made_by_a_person, actor="gateway")
        rows.filter(account__isnull=True).exclude(terms=terms).delete()
        empty = Connection(tenant_id=call.tenant, credential=name, terms=terms)
        Connection.objects.bulk_create([empty], ignore_conflicts=True)
    return row


def _as_read(row: Connection) -> QuerySet[Connection]:
    return Connection.objects.filter(id=row.id, renewals=row.renewals)


def _take_lease(row: Connection) -> datetime | None:
    now = timezone.now()
    if row.leased_until and row.leased_until > now:
        return None
    free = _as_read(row).filter(Q(leased_until=None) | Q(leased_until__lte=now), broken="")
    return now + LEASE if free.filter(failed_at=row.failed_at).update(leased_until=now + LEASE) else None


def _renew(row: Connection, provider: Provider, lease: datetime) -> str | None:
    """None if it could not, and the row then says why."""
    config, refresh = provider.entry.oauth, (row.tokens or {}).get("refresh", "")
    mine = _as_read(row).filter(leased_until=lease)
    try:
        if not config.needs_consent:
            client = connections.client_of(provider, row.tenant_id, row.credential)
            tokens = provider.tokens(
                client, "client_credentials", scope=" ".join(client.scopes), **config.params
            )
        elif refresh:
            tokens = provider.tokens(Client(**row.client), "refresh_token", refresh_token=refresh)
        else:
            _mark_broken(row, mine, "no_refresh_token")
            return None
    except ProviderError as error:
        is_unregistered = error.code == "invalid_client" and not config.client_id
        if is_unregistered:
            connections.forget_registration(row.tenant_id, row.credential, Client(**row.client))
        if config.needs_consent and (error.code in DEAD_GRANT or is_unregistered):
            _mark_broken(row, mine, error.code)
        else:
            mine.update(leased_until=None, failed_at=timezone.now(), failure=_failure(error))
        return None
    if _commit(row, tokens, refresh):
        return tokens.access
    if config.needs_consent:
        row.tokens = connections.holding(tokens, refresh)["tokens"]
        connections.give_back(row)
    return None


def _commit(row: Connection, tokens: Tokens, earlier_refresh: str) -> bool:
    """Even if the lease has run out: these tokens are the only ones that the provider still takes."""
    fields = connections.holding(tokens, earlier_refresh)
    fields |= {"renewals": row.renewals + 1, "leased_until": None, "broken": ""}
    ends_at = time.monotonic() + OUTAGE_PATIENCE
    while time.monotonic() < ends_at:
        with suppress(*OUTAGES):
            return bool(_as_read(row).update(**fields))
        release_connection()
        time.sleep(0.5)
    return bool(_as_read(row).update(**fields))


@transaction.atomic
def _mark_broken(row: Connection, mine: QuerySet[Connection], reason: str) -> None:
    if mine.update(broken=reason, tokens=None, leased_until=None):
        payload = events.ConnectionBroken(**connections.described(row), reason=reason)
        record(events.CONNECTION_BROKEN, row.tenant_id, "gateway", payload)


def _failure(error: ProviderError) -> dict[str, Any]:
    said = {"message": str(error), "no_effect": True}
    if error.may_pass:
        return {**said, "error_class": "tool", "code": "unreachable", "transient": True}
    if error.code == "egress_denied":
        return {**said, "error_class": "sandbox", "code": error.code}
    return {**said, "error_class": "gateway", "code": "token_refused"}
