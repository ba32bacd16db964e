"""Letting a tool through a `grantable` hold for a while, in one run, up to a ceiling."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.interventions import Custody
from accounts.models import Role, User
from accounts.secrets import Secrets
from approvals import access, actions
from audit.events import Event
from audit.log import record
from dispatch import changes, events
from dispatch.calls import runs
from dispatch.calls.job import Job
from dispatch.catalog.in_force import Tool, current_catalog
from dispatch.models import Approval, Grant
from dispatch.policy.ceilings import (
    Ceiling,
    ceiling_of,
    exact_arguments,
    exactly,
    fields_of,
    is_number,
    is_within,
)
from dispatch.values.money import Money
from dispatch.values.redaction import Redactor
from dispatch.vouching.sources import runs_code
from secondkey_common.errors import Forbidden, NotFound, Refusal
from secondkey_common.viewers import require_role

MOST_COVERED = 200


@dataclass(frozen=True)
class Limit:
    """One number that a grant bounds."""

    field: str
    most: Decimal
    currency: str | None

    def __str__(self) -> str:
        return str(Money(int(self.most), self.currency)) if self.currency else f"{self.most:,f}"

    @property
    def plain(self) -> str:
        return Money(int(self.most), self.currency).plain if self.currency else f"{self.most:f}"

    def read(self, typed: str) -> Decimal:
        with suppress(ValueError):
            if self.currency:
                return Decimal(Money.parse(typed, self.currency).minor_units)
            if re.fullmatch(r"\s*[0-9]{1,40}(\.[0-9]{1,40})?\s*", typed):
                return Decimal(typed)
        raise Refusal(f"Write the ceiling as a plain number, such as {self.plain}.")


def must_be_exact(approval: Approval, tool: Tool | None) -> bool:
    """No ceiling bounds what code, a statement or a hook's file does."""
    return bool(tool and (tool.is_hook or runs_code(tool, approval.effect.arguments)))


def ceiling_for(approval: Approval, tool: Tool | None) -> dict[str, str]:
    return (exactly if must_be_exact(approval, tool) else ceiling_of)(approval.effect.arguments)


def limits_of(ceiling: Ceiling | None, tool: Tool | None) -> list[Limit]:
    """Money first. What the tool redacts is bounded, and not shown."""
    if exact_arguments(ceiling):
        return []
    marked = tool.input.currency_at if tool else lambda _: None
    redactor, limits = Redactor(tool.config.redact if tool else (), detect=False), []
    for field, most in (ceiling or {}).items():
        steps = tuple(field.split("."))
        nested: Any = most
        for step in reversed(steps):
            nested = {step: nested}
        if is_number(field) and redactor.value(nested) == nested:
            limits.append(Limit(field, Decimal(most), marked(steps)))
    return sorted(limits, key=lambda limit: not limit.currency)


def adjustable(ceiling: Ceiling, tool: Tool | None) -> Limit | None:
    """The call's amount, if it is clear which number that is. Money that is no limit leaves it unclear."""
    limits = limits_of(ceiling, tool)
    has_money = tool and any(tool.input.currency_at(tuple(each.split("."))) for each in fields_of(ceiling))
    return limits[0] if limits and (limits[0].currency or (len(limits) == 1 and not has_money)) else None


def coverable(user: User, approval: Approval) -> list[Approval]:
    """The run's other waiting calls that nothing holds but what this grant would pass."""
    rules = {hold.name for hold in access.grantable_holds(user, approval)}
    others = access.open_approvals(user).exclude(id=approval.id)
    others = others.filter(call__run_id=approval.call.run_id, tool_version=approval.tool_version)
    alike = (
        each
        for each in others[:MOST_COVERED]
        if (each.call.tool, each.call.accounts) == (approval.call.tool, approval.call.accounts)
    )
    return [each for each in alike if {hold.name for hold in each.terms} <= rules]


@transaction.atomic
def approve_and_grant(
    user: User, call_id: str, *, most: Decimal | None = None, cover_waiting: bool = False, **vote: Any
) -> Approval:
    """A grant comes only with an approval, so its reviewer has met whatever the rule requires."""
    approval = actions.approve(user, call_id, **vote)
    call, holds = approval.call, access.grantable_holds(user, approval)
    tool = Job.as_decided(call).tool
    if not holds or tool.config.high_impact:
        raise Forbidden("No rule that held this call lets you grant it.")
    if not Custody.of(user).may_grant:
        raise Forbidden("Someone else could lately have held your account, so you cannot grant for now.")
    ceiling = ceiling_for(approval, tool)
    if most is not None:
        if exact_arguments(ceiling):
            raise Refusal("This grant covers only exactly this call, so it takes no ceiling.")
        if (limit := adjustable(ceiling, tool)) is None:
            raise Refusal(
                "This call has no one amount to set a ceiling on. "
                "It must be marked with x-money, and not be negative or redacted."
            )
        ceiling[limit.field] = f"{most:f}"
    for hold in holds:
        grant = Grant.objects.create(
            run=call.run,
            tool=call.tool,
            tool_version=Grant.version_for(approval.effect),
            rule=hold.name,
            user=user,
            ceiling=ceiling,
            expires_at=timezone.now() + timedelta(seconds=hold.grantable or 0),
        )
        _record(events.GRANT_GIVEN, user, grant)
    if cover_waiting:
        _cover(user, approval, ceiling, tool)
    return approval


def _cover(user: User, approved: Approval, ceiling: Ceiling, tool: Tool) -> None:
    """Each gets a vote that says why. One that cannot have it, as when it needs a reveal, keeps waiting."""
    comment = f"Not reviewed: covered by the grant given with {approved.call_id}."
    for each in coverable(user, approved):
        if is_within(ceiling, each.effect.arguments, is_code=must_be_exact(each, tool)):
            with suppress(Refusal):
                phrase = access.confirmation_phrase(each)
                vote = {"digest": each.digest, "comment": comment, "confirmation": phrase}
                actions.approve(user, each.call_id, **vote, by_grant=True)


def limits_in(grant: Grant) -> list[Limit]:
    return limits_of(grant.ceiling, current_catalog(grant.run.tenant_id).tools.get(grant.tool))


def only_arguments_of(grant: Grant) -> dict[str, Any]:
    """Redacted. Empty unless the grant is for exactly one call."""
    tenant, text = grant.run.tenant_id, exact_arguments(grant.ceiling)
    if not text or (tool := current_catalog(tenant).tools.get(grant.tool)) is None:
        return {}
    redactor = Redactor(tool.config.redact, secrets=Secrets(tenant).by_name.values())
    return dict(redactor.value(json.loads(text)))


@transaction.atomic
def revoke_grant(user: User, grant_id: int) -> None:
    require_role(user, Role.REVIEWER, Role.ADMIN)
    grant = Grant.in_force().filter(run__tenant_id=user.tenant_id, id=grant_id).first()
    if grant is None:
        raise NotFound("That grant has ended already.")
    grant.revoked_at = timezone.now()
    grant.save(update_fields=["revoked_at"])
    _record(events.GRANT_REVOKED, user, grant)


def _record(event: Event[events.Grant], user: User, grant: Grant) -> None:
    payload = events.Grant(
        **runs.identity(grant.run),
        rule=grant.rule,
        tool=grant.tool,
        ceiling={limit.field: f"{limit.most:f}" for limit in limits_in(grant)},
        expires_at=grant.expires_at.isoformat(),
        **Custody.of(user).for_the_record,
    )
    if exact_arguments(grant.ceiling):
        payload = events.ExactGrant(**payload, arguments=only_arguments_of(grant))
    record(event, user.tenant_id, user.actor, payload)
    changes.announce_tenant(user.tenant_id)
