"""Events as the pipeline writes them, for tests that need many calls and no tools."""

import hashlib
import secrets
from contextlib import contextmanager
from datetime import datetime
from unittest import mock

import rfc8785
from django.db import transaction

from audit import upkeep
from audit.events import Event, Kind
from audit.log import record
from audit.search import finder
from audit.search.plan import plan


@contextmanager
def clock_at(moment):
    with mock.patch("audit.log.timezone") as clock:
        clock.now.return_value = datetime.fromisoformat(moment)
        yield


def write(tenant, kind, payload, *, actor="gateway", call_id=""):
    with transaction.atomic():
        record(Event(kind), tenant, actor, payload, call_id=call_id)


def hashed(value, salt=""):
    return hashlib.sha256(bytes.fromhex(salt) + rfc8785.dumps(value)).hexdigest()


def story(
    tenant,
    *,
    tool="refund_order",
    arguments=None,
    agent="support",
    principal="ada",
    run="ticket-1",
    resource=None,
    approver=None,
    status="succeeded",
    error=None,
    content="Done.",
    rule="support",
):
    """A call's id, and its events as (kind, actor, payload)."""
    call_id = f"call_{secrets.token_hex(12)}"
    arguments = {"order": "A-100", "cents": 1200} if arguments is None else arguments
    rules = [
        {"name": rule, "then": "allow", "result": "matched"},
        {"name": "unmatched", "result": "unmatched"},
    ]
    evidence = {
        "arguments": arguments,
        "catalog": "c" * 64,
        "tool_version": "7" * 64,
        "decision": {"outcome": "hold" if approver else "allow", "rules": rules, "holds": []},
        "resource": {"id": f"order/{run}", "version": "3", "attributes": resource or {"total_cents": 90000}},
        "preview": {"summary": f"Use {tool}", "before": {"refunded": 0}, "after": {"refunded": 1}},
        "confinement": {"isolation": "container", "image": "sha256:" + "1" * 64, "openings": []},
    }
    who = {"tool": tool, "effect": "write", "agent": agent, "principal": principal, "run": run}
    proposal = {**who, "run_id": f"run_{run}", "model": "m-1", "arguments": arguments, "status": "queued"}
    events, start = [(Kind.CALL_PROPOSED, f"agent:{agent}", proposal)], {"attempt": 1, "approvers": []}
    if approver:
        shown = {
            "arguments": arguments,
            "principal": {"id": principal},
            "resource_id": f"order/{run}",
            "preview": dict(evidence["preview"]),
        }
        disclosed = {name: {"salt": secrets.token_hex(16), "value": value} for name, value in shown.items()}
        bound = {"format": 1, "tenant": tenant, "call": call_id, "round": 1, "agent": agent, "tool": tool}
        bound |= {"tool_version": evidence["tool_version"], "resource_version": "3"}
        bound |= {name: hashed(**each) for name, each in disclosed.items()}
        named = {"round": 1, "digest": hashed(bound)}
        hold = {"name": "large-refunds", "approvers": {"group": None, "count": 1}, "require": []}
        held = {**evidence, **named, "bound": bound, "disclosed": disclosed, "holds": [hold]}
        events += [
            (Kind.CALL_HELD, "gateway", {**held, "status": "pending_approval", "binding": "atomic"}),
            (Kind.CALL_VOTED, f"user:{approver}", {**named, "user": approver, "approve": True}),
            (Kind.CALL_APPROVED, "gateway", {**named, "approvers": [approver], "status": "queued"}),
        ]
        start |= {"digest": named["digest"], "approvers": [approver]}
    ending = {"status": status, "content": content, "attempts": 1, "trace": {"run_ms": 4.5, "start": "warm"}}
    ending["error"] = error and {"class": "tool", "code": error, "message": "It went wrong."}
    events.append((Kind.CALL_STARTED, "gateway", {**evidence, **start, "status": "running"}))
    return call_id, [*events, (Kind.CALL_FINISHED, "gateway", ending)]


def tell(tenant, call_id, events):
    with transaction.atomic():
        for kind, actor, payload in events:
            record(Event(kind), tenant, actor, payload, call_id=call_id)
    return call_id


def add_call(tenant, **details):
    return tell(tenant, *story(tenant, **details))


def settle(tenant):
    assert upkeep.bring_up_to_date(tenant, seconds=120) == ""


def search(tenant, query, what="calls", **options):
    settle(tenant)
    return [item for batch in finder.batches(plan(tenant, query, what, **options)) for item in batch]


def found(tenant, query, **options):
    return [item["id"] for item in search(tenant, query, **options)]
