"""The rows that say what was proposed, decided and done. docs/architecture.md draws them."""

import base64
import secrets
import time
from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent, AgentKey, Tenant, User
from accounts.vault import EncryptedField


def new_id(prefix: str) -> str:
    """Unguessable, and in order of creation."""
    return _id(prefix, time.time_ns() // 1000, secrets.token_bytes(8))


def first_id_at(prefix: str, moment: datetime) -> str:
    """Sorts before every id made from this moment on."""
    return _id(prefix, int(moment.timestamp() * 1_000_000), bytes(8))


def _id(prefix: str, microseconds: int, tail: bytes) -> str:
    return f"{prefix}_{base64.b32hexencode(microseconds.to_bytes(7) + tail).decode().lower()}"


class Status(models.TextChoices):
    QUEUED = "queued"
    PENDING_APPROVAL = "pending_approval"
    RUNNING = "running"
    UNKNOWN = "unknown"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INVALID = "invalid"
    DENIED = "denied"
    REJECTED = "rejected"
    EXPIRED = "expired"
    STALE = "stale"
    CANCELLED = "cancelled"


# Statuses in which the gateway still has something to do.
OPEN = (Status.QUEUED, Status.PENDING_APPROVAL, Status.RUNNING)


class CatalogVersion(models.Model):
    """One applied configuration. A tenant's highest number is in force."""

    tenant = models.ForeignKey(Tenant, models.PROTECT)
    number = models.PositiveIntegerField()
    hash = models.CharField(max_length=64)
    bundle = models.TextField()  # a config.document.Bundle as JSON, with only the keys that were set
    applied_by = models.CharField(max_length=200)
    applied_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "number"], name="one_catalog_for_each_number")
        ]


class Run(models.Model):
    id = models.CharField(primary_key=True, max_length=40)
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False)
    name = models.CharField(max_length=200)
    principal_id = models.CharField(max_length=200, blank=True)
    # False for a run that PUT made before any call: its first call names the principal.
    is_bound = models.BooleanField(default=True)
    # Set, to a hash of the principal, on the run that takes this agent's calls that name no run.
    default_for = models.CharField(max_length=64, blank=True)

    labels = models.JSONField(default=list)
    recent = models.JSONField(default=list)  # the last calls' fingerprints, for finding loops
    toolset = models.CharField(max_length=200, blank=True)
    deadline = models.DateTimeField(null=True)
    limits = models.JSONField(default=dict)  # the agent's own tighter budgets, by measure
    worker = models.CharField(max_length=40, blank=True)  # the worker that keeps this run's sandboxes
    task = EncryptedField(null=True)
    answer = EncryptedField(null=True)
    outcome = models.CharField(max_length=20, blank=True)

    # Usage, in the units of dispatch.budgets.SCALE.
    calls = models.BigIntegerField(default=0)
    turns = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    cost = models.BigIntegerField(default=0)
    seconds = models.BigIntegerField(default=0)
    result_bytes = models.BigIntegerField(default=0)

    created_at = models.DateTimeField(default=timezone.now)
    active_at = models.DateTimeField(default=timezone.now)
    cancelled_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["tenant", "id"], name="runs_by_tenant")]
        constraints = [
            models.UniqueConstraint(fields=["agent", "name"], name="one_run_for_each_name"),
            models.UniqueConstraint(
                fields=["agent", "default_for"], condition=~Q(default_for=""), name="one_default_run"
            ),
        ]


class Turn(models.Model):
    run = models.ForeignKey(Run, models.PROTECT, related_name="turn_set", db_index=False)
    name = models.CharField(max_length=200)
    request_hash = models.CharField(max_length=64)
    model = models.CharField(max_length=200, blank=True)
    prompt_version = models.CharField(max_length=200, blank=True)
    tokens = models.BigIntegerField(default=0)
    cost = models.BigIntegerField(default=0)
    stop_reason = models.CharField(max_length=64, blank=True)
    # One for each position: a call of this turn, or the earlier call that it joined.
    call_ids = models.JSONField(default=list)
    # Earlier calls whose outcomes this turn delivers.
    update_ids = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="one_turn_for_each_name")]


class Call(models.Model):
    id = models.CharField(primary_key=True, max_length=40)
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False)
    key = models.ForeignKey(AgentKey, models.PROTECT, db_index=False)
    run = models.ForeignKey(Run, models.PROTECT, related_name="call_set", db_index=False)
    turn = models.ForeignKey(Turn, models.PROTECT, null=True, db_index=False)
    # The catalog of the latest decision. None before the first `apply`.
    catalog = models.ForeignKey(CatalogVersion, models.PROTECT, null=True, db_index=False)
    status = models.CharField(max_length=20, choices=Status)

    tool = models.CharField(max_length=200)
    effect = models.CharField(max_length=5, blank=True)
    arguments = EncryptedField(null=True)  # canonical text
    principal = EncryptedField(null=True)  # id, attributes and locale
    provider_id = models.CharField(max_length=500, blank=True)
    provider_echo = models.JSONField(default=dict)  # whatever else a late answer must repeat
    traceparent = models.CharField(max_length=55)
    fingerprint = models.CharField(max_length=64)  # of the tool and the proposed arguments
    edited = models.BooleanField(default=False)

    inspection = EncryptedField(null=True)  # the latest, as a kinds.base.Inspection
    second_look = EncryptedField(null=True)  # at an `unknown` write's resource: at, inspection and error
    resource_key = models.CharField(max_length=64, blank=True)  # a keyed hash of the resource's id
    # The latest decision's `agent`, `run` and `now`. With the rest of the row, all that it read.
    facts = EncryptedField(null=True)
    holds = models.JSONField(default=list)  # every policy.Hold that the call has met
    round = models.PositiveSmallIntegerField(default=0)  # 0: never held
    changes = models.PositiveSmallIntegerField(default=0)  # how often the resource or tool moved under it
    expires_at = models.DateTimeField(null=True)

    # Calls of the same turn that come first: {id: whether it must succeed}.
    after = models.JSONField(default=dict)
    waiting_for = models.CharField(max_length=80, blank=True)  # a claim's key, `predecessor` or `client`
    lease = models.CharField(max_length=32, blank=True)
    # When the sweeper should next look at it: the end of its lease, or of its wait for a worker.
    due_at = models.DateTimeField(null=True)
    attempts = models.PositiveSmallIntegerField(default=0)

    error_class = models.CharField(max_length=20, blank=True)
    error_code = models.CharField(max_length=64, blank=True)
    result = EncryptedField(null=True)  # a results.Result: what the model gets
    diagnostics = EncryptedField(null=True)  # stderr and tracebacks, for the trace
    # The agent was told that the call is waiting, and has not been told how it ended.
    undelivered = models.BooleanField(default=False)

    created_at = models.DateTimeField(default=timezone.now)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "id"], name="calls_by_tenant"),
            models.Index(fields=["run", "fingerprint"], name="calls_by_run"),
            models.Index(fields=["tenant", "status", "id"], name="calls_by_status"),
            models.Index(fields=["resource_key", "id"], name="calls_by_resource"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="calls_due"),
            models.Index(fields=["waiting_for", "id"], condition=Q(waiting_for__gt=""), name="calls_parked"),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(status__in=Status.values), name="call_status_is_known")
        ]

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def is_write(self) -> bool:
        return self.effect == "write"


class IdempotencyKey(models.Model):
    hash = models.CharField(primary_key=True, max_length=64)  # of the agent and the key
    request_hash = models.CharField(max_length=64)
    call = models.OneToOneField(Call, models.CASCADE, related_name="idempotency_key")


class Approval(models.Model):
    """One round of review, bound to one digest."""

    class State(models.TextChoices):
        OPEN = "open"
        APPROVED = "approved"
        EDITING = "editing"  # a reviewer's edit is being checked; if it is refused, this round opens again
        USED = "used"
        CLOSED = "closed"  # by a later round, or because the call ended

    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    call = models.ForeignKey(Call, models.CASCADE, related_name="approvals", db_index=False)
    round = models.PositiveSmallIntegerField()
    cause = models.CharField(max_length=10)  # held, changed or edited
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    digest = models.CharField(max_length=64)
    binding = models.CharField(max_length=10)  # arguments, rechecked or atomic
    tool_version = models.CharField(max_length=64)
    confinement = models.JSONField(null=True)  # a kinds.base.Confinement
    holds = models.JSONField()  # the policy.Holds that votes must satisfy
    escalated_to = models.JSONField(default=dict)  # {hold's name: the group that may also fill its seats}

    # What was shown, as digest.Shown: arguments, principal, resource_id, resource, version, preview, salts.
    shown = EncryptedField(null=True)
    notice = EncryptedField(null=True)  # why the latest edit was refused
    # Argument values first seen in an untrusted result: [{path, call, tool}].
    untrusted = models.JSONField(default=list)

    opened_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    decided_at = models.DateTimeField(null=True)
    # When the next reminder or escalation is due.
    chase_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "state", "id"], name="approvals_by_state"),
            models.Index(fields=["chase_at"], condition=Q(chase_at__isnull=False), name="approvals_to_chase"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["call", "round"], name="one_approval_for_each_round"),
        ]


class Vote(models.Model):
    approval = models.ForeignKey(Approval, models.CASCADE, related_name="votes", db_index=False)
    user = models.ForeignKey(User, models.PROTECT)
    approve = models.BooleanField()
    comment = EncryptedField(null=True)
    # The requirements that this vote met: comment, confirmation, recent_sign_in.
    met = models.JSONField(default=list)
    cast_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["approval", "user"], name="one_vote_for_each_reviewer")
        ]


class Claim(models.Model):
    """A call's hold on a resource, or on one of the slots that a tool or a turn has."""

    key = models.CharField(max_length=80)
    slot = models.PositiveIntegerField()
    call = models.ForeignKey(Call, models.CASCADE, related_name="claims")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "slot"], name="one_call_in_each_slot")]


class Meter(models.Model):
    """One budget's usage in one scope. Its row is the lock that makes reserving atomic."""

    id = models.CharField(primary_key=True, max_length=64)  # a hash of the tenant, budget and scope
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    budget = models.CharField(max_length=200)
    scope = models.CharField(max_length=200)  # a run's id, a principal's id, an agent's name or the tenant
    window = models.FloatField()  # in seconds; 0 for none
    # Never less than the true usage: spends that have left the window are dropped only when it matters.
    total = models.BigIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["tenant", "budget"], name="meters_by_budget")]


class Spend(models.Model):
    meter = models.ForeignKey(Meter, models.CASCADE, related_name="spends", db_index=False)
    call = models.ForeignKey(Call, models.SET_NULL, null=True, related_name="spends")
    amount = models.BigIntegerField()
    measure = models.CharField(max_length=20)  # a budget's measure, or `amount`
    settled_at = models.DateTimeField(null=True)  # None while it is a reservation

    class Meta:
        indexes = [models.Index(fields=["meter", "settled_at"], name="spends_by_meter")]


class Freeze(models.Model):
    class Scope(models.TextChoices):
        AGENT = "agent"
        TOOL = "tool"
        WRITES = "writes"

    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    scope = models.CharField(max_length=10, choices=Scope)
    target = models.CharField(max_length=200, blank=True)
    reason = models.CharField(max_length=500, blank=True)
    set_by = models.CharField(max_length=200)
    set_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "scope", "target"], name="one_freeze_for_each")
        ]


class Grant(models.Model):
    """A reviewer's leave for one tool to pass one hold rule, for a while, in one run."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="grants")
    tool = models.CharField(max_length=200)
    tool_version = models.CharField(max_length=64)
    rule = models.CharField(max_length=200)
    user = models.ForeignKey(User, models.PROTECT)
    given_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)


class Worker(models.Model):
    """A worker process's sign of life."""

    name = models.CharField(primary_key=True, max_length=40)
    seen_at = models.DateTimeField()


class Quarantine(models.Model):
    """An MCP tool whose server no longer describes it as it was pinned."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    tool = models.CharField(max_length=200)
    pin = models.CharField(max_length=64)  # a hash of the definition that it departed from
    diff = models.TextField()
    found_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "tool", "pin"], name="one_quarantine_for_each_pin")
        ]
