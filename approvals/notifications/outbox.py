"""Deciding who hears of a change, and writing it down in the transaction that makes the change."""

from typing import Any

from approvals.models import Delivery
from approvals.notifications import content, plans
from audit.events import Kind
from dispatch.catalog.in_force import catalog_by_id, current_catalog
from dispatch.catalog.schema.notifications import Channel, NotificationsConfig, Webhook
from dispatch.models import Approval, Call, Plan, new_id
from dispatch.policy.endings import Status
from dispatch.policy.quorum import Seat
from dispatch.policy.rules import matches
from secondkey_common import plain_sql
from secondkey_common.errors import NotFound

Address = tuple[str, str]  # a route, and a destination's name


def destinations(config: NotificationsConfig) -> dict[Address, Channel | Webhook]:
    return {
        **{(Delivery.Route.CHANNEL.value, name): each for name, each in config.channels.items()},
        **{(Delivery.Route.WEBHOOK.value, name): each for name, each in config.webhooks.items()},
    }


def current_destinations(tenant: str) -> dict[Address, Channel | Webhook]:
    return destinations(current_catalog(tenant).config.notifications)


def _post(tenant: str, address: Address, event: str, data: dict[str, Any], **fields: Any) -> None:
    route, name = address
    where = {"tenant_id": tenant, "route": route, "destination": name}
    plain_sql.insert(Delivery(id=new_id("msg"), event=event, data=data, **where, **fields))


def call_recorded(call: Call, kind: Kind, payload: dict[str, Any]) -> None:
    if kind == Kind.CALL_HELD and payload["cause"] != "edit_refused":
        if payload["cause"] == "reopened" or not plans.is_told_with_its_plan(call):
            tell(call, "held")
    elif kind == Kind.CALL_ESCALATED:
        tell(call, "escalated", group=payload["group"])
    elif kind == Kind.CALL_APPROVED:
        tell(call, "decided", outcome="approved")
    elif kind == Kind.CALL_CONTRADICTED:
        tell(call, "contradicted", reported=payload["reported"])
    elif kind in (Kind.CALL_FINISHED, Kind.CALL_SETTLED):
        if call.round and call.status in (Status.REJECTED, Status.EXPIRED):
            tell(call, "decided", outcome=str(call.status))
        if call.status == Status.UNKNOWN:
            tell(call, "unknown")
        tell(call, "finished")
        if following := plans.held_next_in_turn(call):
            _tell(following, "held", _listeners(following, "held", Webhook), {})


def plan_gathered(plan: Plan, rounds: list[Approval]) -> None:
    """Each destination is told once, of the first row that concerns it."""
    told: set[Address] = set()
    for approval in plans.one_of_each_sort(rounds):
        listeners = _listeners(approval.call, "held")
        told |= _tell(
            approval.call, "held", {to: each for to, each in listeners.items() if to not in told}, {}
        )


def tell(call: Call, event: str, **more: str) -> None:
    _tell(call, event, _listeners(call, event), more)


def _listeners(call: Call, event: str, sort: type = object) -> dict[Address, Channel | Webhook]:
    # Most calls are never held. Their own catalog is cached, so they cost no query here.
    catalog = current_catalog(call.tenant_id) if call.round else catalog_by_id(call.catalog_id)
    return {
        address: destination
        for address, destination in destinations(catalog.config.notifications).items()
        if isinstance(destination, sort) and _listens(destination, call, event)
    }


def _tell(
    call: Call, event: str, listeners: dict[Address, Channel | Webhook], more: dict[str, str]
) -> set[Address]:
    """Returns those who were told."""
    approval = content.latest_approval(call) if listeners else None
    if approval and approval.plan_id:
        listeners = {
            to: each for to, each in listeners.items() if plans.speaks_for_plan(approval, event, each)
        }
    if not listeners:
        return set()
    seats = content.seats_concerned(call, approval)
    data = content.describe(call, approval, seats) | more
    if approval and approval.plan_id:
        data["plan"] = plans.describe(approval, event, more.get("outcome"))
    told = {to for to, each in listeners.items() if isinstance(each, Webhook) or _is_for(each, seats)}
    for address in sorted(told):
        _post(call.tenant_id, address, event, data, call_id=call.id)
    return told


def _listens(destination: Channel | Webhook, call: Call, event: str) -> bool:
    if event == "contradicted":  # it corrects what these were told
        return any(_listens(destination, call, earlier) for earlier in ("unknown", "finished"))
    if event not in destination.events or not matches(call.tool, destination.tools):
        return False
    if event != "finished" or call.round:
        return True
    return destination.calls == "all" or (destination.calls == "writes" and call.is_write)


def _is_for(channel: Channel, seats: list[Seat]) -> bool:
    if channel.groups is None:
        return True
    if channel.ungrouped and (not seats or any(seat.group is None for seat in seats)):
        return True
    return any(group in channel.groups for seat in seats for group in (seat.group, seat.stand_in))


def checkpoint_signed(tenant: str, checkpoint: dict[str, Any]) -> None:
    for (route, name), destination in current_destinations(tenant).items():
        if "checkpoint" in destination.events:
            # A checkpoint covers all before it, so it takes an undelivered one's place, and its back-off.
            waiting = Delivery.objects.filter(due_at__isnull=False, tenant_id=tenant, event="checkpoint")
            owed = waiting.filter(route=route, destination=name)
            failing = owed.exclude(error="").values("attempts", "error", "due_at")
            back_off: dict[str, Any] = dict(failing.first() or {})
            owed.delete()
            _post(
                tenant, (route, name), "checkpoint", {"tenant": tenant, "checkpoint": checkpoint}, **back_off
            )


def send_test(tenant: str, address: Address, *, user: str) -> None:
    if address not in current_destinations(tenant):
        raise NotFound("The catalog in force has no such destination.")
    _post(tenant, address, "test", {"tenant": tenant, "user": user})
