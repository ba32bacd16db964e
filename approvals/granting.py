"""Letting a tool through a `grantable` hold for the rest of a run's next few minutes."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.models import Role, User
from approvals import access, actions
from audit.errors import Forbidden, NotFound
from audit.events import Kind
from audit.log import record
from audit.viewers import require_role
from dispatch import changes, grants, runs
from dispatch.models import Approval, Grant
from dispatch.work import Work


@transaction.atomic
def approve_and_grant(user: User, call_id: str, **vote: Any) -> Approval:
    """A grant comes only with an approval, so its reviewer has met whatever the rule requires."""
    approval = actions.approve(user, call_id, **vote)
    call, holds = approval.call, access.grantable_holds(user, approval)
    if not holds or Work.as_started(call).tool.config.high_impact:
        raise Forbidden("No rule that held this call lets you grant it.")
    for hold in holds:
        grant = Grant.objects.create(
            run=call.run,
            tool=call.tool,
            tool_version=approval.tool_version,
            rule=hold.name,
            user=user,
            expires_at=timezone.now() + timedelta(seconds=hold.grantable or 0),
        )
        _record(Kind.GRANT_GIVEN, user, grant)
    return approval


@transaction.atomic
def revoke_grant(user: User, grant_id: int) -> None:
    require_role(user, Role.REVIEWER, Role.ADMIN)
    grant = grants.in_force().filter(run__tenant_id=user.tenant_id, id=grant_id).first()
    if grant is None:
        raise NotFound("That grant has ended already.")
    grant.revoked_at = timezone.now()
    grant.save(update_fields=["revoked_at"])
    _record(Kind.GRANT_REVOKED, user, grant)


def _record(kind: Kind, user: User, grant: Grant) -> None:
    terms = {"rule": grant.rule, "tool": grant.tool, "expires_at": grant.expires_at.isoformat()}
    record(kind, user.tenant_id, user.actor, {**runs.identity(grant.run), **terms})
    changes.announce_tenant(user.tenant_id)
