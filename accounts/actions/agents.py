from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from accounts import events, names
from accounts.actions.common import changing, described, revoke, update
from accounts.bearers import KEY_PREFIX, mint
from accounts.models import Agent, AgentKey, in_force
from audit.log import record
from secondkey_common.errors import Refusal


def add_agent(
    tenant: str,
    name: str,
    *,
    actor: str,
    roles: Iterable[str] = (),
    acts_for: Iterable[str] = (),
    lifetime: timedelta | None = None,
) -> tuple[Agent, str]:
    """The agent, and its first key."""
    name = names.agent_name(name)
    roles, acts_for = names.labels(roles, "a role"), names.principals(acts_for)
    with changing(tenant):
        if Agent.objects.filter(tenant_id=tenant, name=name).exists():
            raise Refusal(f"There is already an agent named {name!r}.")
        agent = Agent.objects.create(tenant_id=tenant, name=name, roles=roles, acts_for=acts_for)
        payload = events.AgentAdded(agent=name, roles=roles, acts_for=acts_for)
        record(events.AGENT_ADDED, tenant, actor, payload)
        return agent, issue_key(agent, actor=actor, lifetime=lifetime)


def change_agent(
    agent: Agent, *, actor: str, roles: Iterable[str] | None = None, acts_for: Iterable[str] | None = None
) -> None:
    wanted = {
        "roles": None if roles is None else names.labels(roles, "a role"),
        "acts_for": None if acts_for is None else names.principals(acts_for),
    }
    with changing(agent.tenant_id):
        if changes := update(agent, wanted):
            payload = events.AgentChanged(agent=agent.name, changes=changes)
            record(events.AGENT_CHANGED, agent.tenant_id, actor, payload)


@transaction.atomic
def issue_key(agent: Agent, *, actor: str, lifetime: timedelta | None = None) -> str:
    text, fields = mint(KEY_PREFIX, lifetime)
    key = AgentKey.objects.create(agent=agent, **fields)
    record(events.KEY_ISSUED, agent.tenant_id, actor, events.Key(agent=agent.name, **described(key)))
    return text


@transaction.atomic
def revoke_key(key: AgentKey, *, actor: str) -> None:
    """Calls that were proposed with it and have not started will not run."""
    if revoke(key):
        payload = events.KeyRevoked(agent=key.agent.name, hint=key.hint)
        record(events.KEY_REVOKED, key.agent.tenant_id, actor, payload)


def rotate_keys(agent: Agent, *, actor: str, overlap: timedelta, lifetime: timedelta | None = None) -> str:
    """A new key. The old ones last for the overlap, so that deployments and held calls can finish."""
    ends_at = timezone.now() + overlap
    with changing(agent.tenant_id):
        for key in agent.keys.filter(in_force(), issuer=""):
            if key.is_valid(ends_at):
                key.expires_at = ends_at
                key.save(update_fields=["expires_at"])
                payload = events.Key(agent=agent.name, **described(key))
                record(events.KEY_REVOKED, agent.tenant_id, actor, payload)
        return issue_key(agent, actor=actor, lifetime=lifetime)
