"""Honouring a reviewer's leave for one tool to pass one hold, for a while, in one run."""

from django.db.models import QuerySet
from django.utils import timezone

from dispatch import quorum
from dispatch.models import Grant
from dispatch.policy import Hold
from dispatch.work import Work


def in_force() -> QuerySet[Grant]:
    return Grant.objects.filter(revoked_at=None, expires_at__gt=timezone.now()).select_related("user", "run")


def waived_holds(work: Work, holds: list[Hold]) -> dict[str, str]:
    """The holds that this call may pass, each with the reviewer who said so."""
    call = work.call
    grantable = {hold.name: hold for hold in holds if hold.grantable}
    if not grantable or call.round or work.tool.config.high_impact:
        return {}
    given = in_force().filter(
        run_id=call.run_id, tool=call.tool, tool_version=work.tool_version, rule__in=grantable
    )
    return {
        grant.rule: grant.user.name
        for grant in given
        if quorum.can_satisfy_alone(grant.user, grantable[grant.rule], call.run.principal_id)
    }
