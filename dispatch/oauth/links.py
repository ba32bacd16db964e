"""The link that a call leaves when it lacks a connection. Holding one proves nothing; see `consent`."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from dispatch.catalog.kind import Failure, Invocation
from dispatch.catalog.schema.http import CredentialConfig
from dispatch.models import ConnectLink, new_id
from dispatch.oauth.addresses import link_url
from dispatch.oauth.connections import connection_for
from dispatch.policy.endings import CONNECTION_REQUIRED
from secondkey_common.errors import Refusal

LIFETIME = timedelta(minutes=15)


def offer(
    name: str, entry: CredentialConfig, call: Invocation, *, again: bool, scopes: Sequence[str] = ()
) -> Failure:
    """The link has the call's id, which is how the call object finds it. The message never holds it."""
    what = f"{name} again" if again else name
    if entry.oauth.per != "principal":
        message = f"This tool is not set up: an admin must connect an account to {what}."
        return Failure("gateway", "not_connected", message, no_effect=True)
    if not call.principal_id:
        message = "This tool acts for an end user, and the call names none."
        return Failure("policy", "forbidden", message, no_effect=True)
    if call.call_id:
        agent = call.variables["agent"]["name"]
        _store(call.call_id, call.tenant, name, entry, call.principal_id, agent, scopes)
    message = (
        f"The user must connect their account to {what}. The application has a link for that. "
        "Do not ask for a password or a token. Propose the call again once they have."
    )
    return Failure("policy", CONNECTION_REQUIRED, message, no_effect=True)


def ask_for_more(name: str, entry: CredentialConfig, call: Invocation, scopes: list[str]) -> Failure | None:
    """MCP's step-up. None if consent cannot help: the catalog fixes the scopes, or these were asked for."""
    if entry.oauth.per != "principal" or entry.oauth.scopes is not None:
        return None
    row = connection_for(call.tenant, name, entry, call.principal_id).first()
    if row is None or set(scopes) <= set(row.client["scopes"]):
        return None
    return offer(name, entry, call, again=True, scopes=[*row.client["scopes"], *scopes])


def issue(tenant: str, name: str, entry: CredentialConfig | None, principal: str = "") -> str:
    """A link that no call asked for. Whoever opens it must sign in."""
    if not (entry and entry.oauth2 and entry.oauth2.needs_consent):
        raise Refusal(f"There is no credential named {name!r} that takes a connection.")
    if bool(principal) != (entry.oauth2.per == "principal"):
        raise Refusal(f"{name} is shared, so it takes no principal." if principal else "Name the principal.")
    link_id = new_id("link")
    _store(link_id, tenant, name, entry, principal, "", ())
    return link_url(link_id)


def unexpired() -> QuerySet[ConnectLink]:
    return ConnectLink.objects.filter(expires_at__gt=timezone.now())


def forget_expired() -> None:
    ConnectLink.objects.filter(expires_at__lte=timezone.now()).delete()


def _store(
    id: str,
    tenant: str,
    name: str,
    entry: CredentialConfig,
    principal: str,
    agent: str,
    scopes: Sequence[str],
) -> None:
    # With the credential itself, because an MCP server must be connected before its tools can be applied.
    asked = {"entry": entry.model_dump(mode="json", exclude_unset=True), "agent": agent, "scopes": scopes}
    fields = {"credential": name, "principal_id": principal, "asked": asked}
    ConnectLink.objects.update_or_create(
        id=id, tenant_id=tenant, defaults={**fields, "expires_at": timezone.now() + LIFETIME}
    )
