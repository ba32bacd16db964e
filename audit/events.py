"""Every kind of event. Payloads are redacted before they get here.

An `Event` joins a kind to the type of its payload. Each package has its own in its `events.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, NotRequired, TypedDict, TypeVar

Payload = TypeVar("Payload", bound=Mapping[str, object])


class Kind(StrEnum):
    CALL_PROPOSED = "call.proposed"
    CALL_JOINED = "call.joined"  # a repeat was answered with this call
    CALL_HELD = "call.held"
    CALL_VOTED = "call.voted"
    CALL_APPROVED = "call.approved"
    CALL_EDITED = "call.edited"
    CALL_REVEALED = "call.revealed"  # someone looked at the redacted fields
    CALL_OUTDATED = "call.outdated"  # its resource was seen to have changed before the vote
    CALL_ESCALATED = "call.escalated"
    CALL_POSTPONED = "call.postponed"  # it is approved, and waits for a rate limit or an outage to pass
    CALL_STARTED = "call.started"
    CALL_RETRIED = "call.retried"
    CALL_CONFLICTED = "call.conflicted"  # the upstream refused the write because the version had moved
    CALL_DEFERRED = "call.deferred"  # the upstream, itself a gateway, has the call waiting
    CALL_FINISHED = "call.finished"  # also for `unknown`
    CALL_SETTLED = "call.settled"  # an `unknown` write, by a person or by its late result
    CALL_CONTRADICTED = "call.contradicted"  # a write's late result disagrees with the status, which stays
    # A write was open in a restored backup, and may have run since. Its votes so far are void.
    CALL_RESTORED = "call.restored"

    RUN_UPDATED = "run.updated"
    RUN_CANCELLED = "run.cancelled"
    TURN_RECEIVED = "turn.received"
    PLAN_PROPOSED = "plan.proposed"
    PLAN_VOTED = "plan.voted"

    CATALOG_APPLIED = "catalog.applied"
    TOOL_QUARANTINED = "tool.quarantined"  # a pinned definition changed, or a dry run took effect
    TOOL_RELEASED = "tool.released"  # an operator has confirmed its definition
    POLICY_REPLAYED = "policy.replayed"
    FREEZE_SET = "freeze.set"
    FREEZE_LIFTED = "freeze.lifted"
    GRANT_GIVEN = "grant.given"
    GRANT_REVOKED = "grant.revoked"

    TENANT_ADDED = "tenant.added"
    TENANT_CHANGED = "tenant.changed"
    USER_ADDED = "user.added"
    USER_CHANGED = "user.changed"
    USER_INVITED = "user.invited"
    USER_SIGNED_IN = "user.signed_in"
    USER_SIGN_IN_FAILED = "user.sign_in_failed"
    TOKEN_ISSUED = "token.issued"
    TOKEN_REVOKED = "token.revoked"
    AGENT_ADDED = "agent.added"
    AGENT_CHANGED = "agent.changed"
    KEY_ISSUED = "key.issued"
    KEY_REVOKED = "key.revoked"
    SECRET_SET = "secret.set"
    SECRET_REMOVED = "secret.removed"
    CONNECTION_MADE = "connection.made"
    CONNECTION_BROKEN = "connection.broken"
    CONNECTION_REVOKED = "connection.revoked"
    LINK_ISSUED = "link.issued"
    LINK_REVOKED = "link.revoked"
    NOTIFICATION_FAILED = "notification.failed"  # given up after its retries

    BACKUP_MADE = "backup.made"
    BACKUP_RESTORED = "backup.restored"
    KEYS_ROTATED = "keys.rotated"

    AUDIT_EXPORTED = "audit.exported"
    AUDIT_ERASED = "audit.erased"  # never erased itself


@dataclass(frozen=True)
class Event(Generic[Payload]):
    kind: Kind


class Exported(TypedDict):
    what: str  # calls, events or log
    format: str
    query: str
    zone: NotRequired[str]  # that of the query's dates, unless it is UTC


class Erased(TypedDict):
    reason: str
    positions: list[list[int]]  # [first, last] of each range of events whose payloads were erased


EXPORTED = Event[Exported](Kind.AUDIT_EXPORTED)
ERASED = Event[Erased](Kind.AUDIT_ERASED)
