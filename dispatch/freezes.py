"""Stopping an agent, a tool or all writes at once. The gate reads these rows just before every effect."""

from django.db import transaction

from accounts.access import find_agent
from audit.errors import NotFound, Refusal
from audit.events import Kind
from audit.log import record
from dispatch import changes
from dispatch.catalog import current_catalog
from dispatch.models import Freeze
from dispatch.values.strict import sanitize


@transaction.atomic
def freeze(tenant: str, scope: str, target: str = "", *, reason: str = "", actor: str) -> Freeze:
    target = _checked_target(tenant, scope, target)
    reason = sanitize(reason.strip())[:500]
    row, is_new = Freeze.objects.get_or_create(
        tenant_id=tenant, scope=scope, target=target, defaults={"reason": reason, "set_by": actor}
    )
    if is_new:
        record(Kind.FREEZE_SET, tenant, actor, {"scope": str(scope), "target": target, "reason": reason})
        changes.announce_tenant(tenant)
    return row


@transaction.atomic
def lift(tenant: str, scope: str, target: str = "", *, actor: str) -> None:
    lifted, _ = Freeze.objects.filter(
        tenant_id=tenant, scope=sanitize(scope), target=sanitize(target)
    ).delete()
    if not lifted:
        raise NotFound("That is not frozen.")
    record(Kind.FREEZE_LIFTED, tenant, actor, {"scope": str(scope), "target": target})
    changes.announce_tenant(tenant)


def _checked_target(tenant: str, scope: str, target: str) -> str:
    """A freeze on a misspelt name would look like safety and stop nothing."""
    if scope == Freeze.Scope.WRITES:
        return ""
    if scope == Freeze.Scope.AGENT:
        return find_agent(tenant, sanitize(target)).name
    if scope != Freeze.Scope.TOOL:
        raise Refusal("Freeze an agent, a tool or writes.")
    if tool := current_catalog(tenant).find(target):
        return tool.name
    raise NotFound(f"The catalog has no tool named {target!r}.")
