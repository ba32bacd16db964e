"""The events of calls, runs and catalogs, each with the type of its payload, which is already redacted.

An event that changes a call's status also has `status`, which `transitions.move` adds.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from audit.events import Event, Kind
from audit.marks import Marked
from audit.proof.plans import Place
from dispatch.policy.effect import Account

Trace = dict[str, Any]  # queue_ms, inspect_ms, start_ms, run_ms, and what the tool's kind observed
Error = TypedDict("Error", {"class": str, "code": str, "message": str})


class OfRun(TypedDict):
    run: str
    run_id: str
    agent: str
    principal: str | None


class Resource(TypedDict):
    id: str
    version: str
    attributes: object


class Evidence(TypedDict, total=False):
    """What a decision was made on."""

    arguments: object
    catalog: str  # its hash
    tool_version: str  # the hash that an approval binds
    decision: dict[str, Any]  # outcome, rules, holds
    resource: Resource  # this and the preview come from an inspection
    preview: dict[str, Any] | None  # summary, before, after, link
    confinement: dict[str, Any]  # isolation, image, openings
    accounts: list[dict[str, Any]]  # for each OAuth credential: credential, id, name, shared


class Proposed(OfRun):
    status: str
    tool: str
    effect: str
    catalog: str
    arguments: object
    repairs: list[str]
    idempotency_key: str | None  # hashed
    provider_id: str
    trace_id: str
    turn: str | None
    model: str | None
    prompt_version: str | None
    tokens: int | None
    cost: float | None
    plan: str | None


class Joined(TypedDict):
    turn: str | None


class Held(Evidence):
    round: int
    cause: str  # held, changed, edited, edit_refused or reopened
    digest: str
    binding: str
    holds: list[dict[str, Any]]
    expires_at: str
    trace: Trace
    bound: dict[str, Any]  # the object that the digest hashes
    disclosed: dict[str, Any]  # {name: {salt, value}}, where nothing is redacted


class Voted(Marked):
    round: int
    digest: str
    user: str
    approve: bool
    comment: str
    plan: Place | None  # if it is part of one vote on a plan


class Approved(TypedDict):
    round: int
    digest: str
    approvers: list[str]


class Edited(Marked):
    user: str
    arguments: object


class Revealed(TypedDict):
    round: int
    user: str


class Escalated(TypedDict):
    round: int
    group: str


class Authority(TypedDict, total=False):
    digest: str
    approvers: Sequence[str]
    grants: Mapping[str, str]  # in place of a digest and its approvers


class Started(Evidence, Authority):
    attempt: int


class Retried(TypedDict):
    attempt: int  # the one about to start
    error: Error
    trace: Trace


class Postponed(TypedDict):
    error: Error
    trace: Trace


class Outdated(TypedDict):
    round: int


class Conflicted(TypedDict):
    trace: Trace


class Deferred(TypedDict):
    upstream_call: str
    trace: Trace


class Denial(TypedDict):
    reason: str
    rules: list[str]  # those that denied it, or the budget
    checks: list[dict[str, Any]]  # name, expression, error, and reads: [{path, json}], cut if long


class Details(Evidence, Marked, total=False):
    """Of an ending: from the thread that worked on the call, or from the person who settled it."""

    trace: Trace
    denial: Denial
    user: str
    note: str


class Finished(Details):
    error: Error | None
    content: str  # what the model got
    truncated: bool
    attempts: int
    labels: list[str]


class Contradicted(TypedDict):
    reported: str  # succeeded or failed


class Restored(TypedDict):
    backup_at: str


PROPOSED = Event[Proposed](Kind.CALL_PROPOSED)
JOINED = Event[Joined](Kind.CALL_JOINED)
HELD = Event[Held](Kind.CALL_HELD)
VOTED = Event[Voted](Kind.CALL_VOTED)
APPROVED = Event[Approved](Kind.CALL_APPROVED)
EDITED = Event[Edited](Kind.CALL_EDITED)
REVEALED = Event[Revealed](Kind.CALL_REVEALED)
OUTDATED = Event[Outdated](Kind.CALL_OUTDATED)
ESCALATED = Event[Escalated](Kind.CALL_ESCALATED)
POSTPONED = Event[Postponed](Kind.CALL_POSTPONED)
STARTED = Event[Started](Kind.CALL_STARTED)
RETRIED = Event[Retried](Kind.CALL_RETRIED)
CONFLICTED = Event[Conflicted](Kind.CALL_CONFLICTED)
DEFERRED = Event[Deferred](Kind.CALL_DEFERRED)
FINISHED = Event[Finished](Kind.CALL_FINISHED)
SETTLED = Event[Finished](Kind.CALL_SETTLED)
CONTRADICTED = Event[Contradicted](Kind.CALL_CONTRADICTED)
RESTORED = Event[Restored](Kind.CALL_RESTORED)


# Events outside a call.


class RunFields(TypedDict, total=False):
    """Those that were set."""

    task: str | None
    toolset: str | None
    deadline: str | None
    budgets: dict[str, float] | None
    outcome: str | None
    answer: str | None


class RunUpdated(OfRun, RunFields):
    pass


class TurnReceived(OfRun):
    turn: str
    format: str
    model: str
    prompt_version: str
    tokens: int
    cost: float
    calls: int


class PlanProposed(OfRun):
    plan: str
    title: str
    independent: bool
    calls: int


class OfGrant(OfRun):
    rule: str
    tool: str
    expires_at: str


class Grant(OfGrant, Marked):
    ceiling: dict[str, str]


class ExactGrant(Grant):
    arguments: dict[str, Any]


class CatalogApplied(TypedDict):
    catalog: str  # its hash
    number: int
    changes: list[str]
    commit: NotRequired[str]


class ToolReleased(TypedDict):
    tool: str
    pin: str
    server: NotRequired[str]  # of an MCP tool


class ToolQuarantined(ToolReleased):
    diff: str


class FreezeLifted(TypedDict):
    scope: str  # agent, tool or writes
    target: str


class FreezeSet(FreezeLifted):
    reason: str


class OfConnection(TypedDict):
    connection: str
    credential: str


class Connection(OfConnection):
    principal: str | None
    account: Account | None


class ConnectionMade(Connection):
    scopes: list[str]
    replaced: bool


class ConnectionBroken(Connection):
    reason: str


class LostWrite(TypedDict):
    call: str
    tool: str
    status: str
    at: str


class BackupRestored(TypedDict):
    backup_at: str
    release: str
    unknown: int
    held_again: int
    ended: int
    lost: dict[str, int]  # the writes that the backup lacks, by status
    lost_in_doubt: list[LostWrite]


RUN_UPDATED = Event[RunUpdated](Kind.RUN_UPDATED)
RUN_CANCELLED = Event[OfRun](Kind.RUN_CANCELLED)
TURN_RECEIVED = Event[TurnReceived](Kind.TURN_RECEIVED)
PLAN_PROPOSED = Event[PlanProposed](Kind.PLAN_PROPOSED)
GRANT_GIVEN = Event[Grant](Kind.GRANT_GIVEN)
GRANT_REVOKED = Event[Grant](Kind.GRANT_REVOKED)
GRANT_REVOKED_BY_RESTORE = Event[OfGrant](Kind.GRANT_REVOKED)
CATALOG_APPLIED = Event[CatalogApplied](Kind.CATALOG_APPLIED)
TOOL_QUARANTINED = Event[ToolQuarantined](Kind.TOOL_QUARANTINED)
TOOL_RELEASED = Event[ToolReleased](Kind.TOOL_RELEASED)
FREEZE_SET = Event[FreezeSet](Kind.FREEZE_SET)
FREEZE_LIFTED = Event[FreezeLifted](Kind.FREEZE_LIFTED)
CONNECTION_MADE = Event[ConnectionMade](Kind.CONNECTION_MADE)
CONNECTION_BROKEN = Event[ConnectionBroken](Kind.CONNECTION_BROKEN)
CONNECTION_REVOKED = Event[Connection](Kind.CONNECTION_REVOKED)
CONNECTION_REVOKED_BY_RESTORE = Event[OfConnection](Kind.CONNECTION_REVOKED)
BACKUP_RESTORED = Event[BackupRestored](Kind.BACKUP_RESTORED)
