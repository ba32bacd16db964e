"""The rows that say what was proposed, decided and done."""

import base64
import secrets
import time
from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent, AgentKey, Tenant, User
from accounts.vault import EncryptedField, MatchableField, keyed_hash
from dispatch.policy import quorum
from dispatch.policy.digest import Subject
from dispatch.policy.effect import Effect
from dispatch.policy.endings import OPEN, Status
from dispatch.policy.holds import Hold
from secondkey_common import plain_sql


def new_id(prefix: str) -> str:
    """Unguessable, and in order of creation."""
    return _id(prefix, time.time_ns() // 1000, secrets.token_bytes(8))


def first_id_at(prefix: str, moment: datetime) -> str:
    """Sorts before every id made from this moment on."""
    return _id(prefix, int(moment.timestamp() * 1_000_000), bytes(8))


def _id(prefix: str, microseconds: int, tail: bytes) -> str:
    return f"{prefix}_{base64.b32hexencode(microseconds.to_bytes(7) + tail).decode().lower()}"


# Of a vote that came through no plan and no grant.
REVIEWED_ALONE = "reviewed_alone"
# What an external call waits for, and then whose lease it is under.
CLIENT = "client"
STATUSES = {status.value: status.replace("_", " ").title() for status in Status}


class CatalogVersion(models.Model):
    """One applied configuration. A tenant's highest number is in force."""

    tenant = models.ForeignKey(Tenant, models.PROTECT)
    number = models.PositiveIntegerField()
    hash = models.CharField(max_length=64)
    bundle = models.TextField()  # a config.document.Bundle as JSON, with only the keys that were set
    applied_by = models.CharField(max_length=200)
    commit = models.CharField(max_length=64, blank=True)  # of the repository that held the file
    applied_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "number"], name="one_catalog_for_each_number")
        ]


class Run(models.Model):
    id = models.CharField(primary_key=True, max_length=40)
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False)
    name = MatchableField()
    principal_id = MatchableField(blank=True)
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
    name = MatchableField()
    request_hash = models.CharField(max_length=64)
    model = EncryptedField(default="")
    prompt_version = EncryptedField(default="")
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


class Plan(models.Model):
    """Calls that are put to reviewers together. Each is an ordinary call, with its own round and digest."""

    id = models.CharField(primary_key=True, max_length=40)
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    run = models.ForeignKey(Run, models.PROTECT, related_name="plans")
    turn = models.OneToOneField(Turn, models.PROTECT, null=True)  # if it is made of a turn's writes
    title = EncryptedField(default="")
    independent = models.BooleanField(default=False)
    # One for each position: a call of this plan, or the earlier call that it joined.
    call_ids = models.JSONField(default=list)
    # Of the agent and its idempotency key. Null without one, so that it can be unique.
    key_hash = models.CharField(max_length=64, null=True, unique=True)  # noqa: DJ001
    request_hash = models.CharField(max_length=64, blank=True)
    undelivered = models.BooleanField(default=False)  # as for a call

    # Once a row is held, those after it are looked at in order. This is the one whose look is due.
    looking_at = models.CharField(max_length=40, blank=True)
    gathered_at = models.DateTimeField(null=True)
    digest = models.CharField(max_length=64, blank=True)  # over the rounds that were gathered, if any were
    created_at = models.DateTimeField(default=timezone.now)

    @classmethod
    def outline(cls, plan_id: str) -> "Plan":
        """Without what grows with its rows, since each of them reads this."""
        (plan,) = plain_sql.select_without(cls, ("call_ids", "title"), [plan_id])
        return plan


class Call(models.Model):
    id = models.CharField(primary_key=True, max_length=40)
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False)
    key = models.ForeignKey(AgentKey, models.PROTECT, db_index=False)
    run = models.ForeignKey(Run, models.PROTECT, related_name="call_set", db_index=False)
    turn = models.ForeignKey(Turn, models.PROTECT, null=True, db_index=False)
    plan = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="rows", db_index=False)
    # The catalog of the latest decision. None before the first `apply`.
    catalog = models.ForeignKey(CatalogVersion, models.PROTECT, null=True, db_index=False)
    status = models.CharField(max_length=20, choices=STATUSES)

    tool = MatchableField()  # the model's own text, if there is no such tool
    effect = models.CharField(max_length=5, blank=True)
    arguments = EncryptedField(null=True)  # canonical text
    principal = EncryptedField(null=True)  # id, attributes and locale
    provider_id = EncryptedField(default="")
    provider_echo = EncryptedField(default=dict)  # whatever else a late answer must repeat
    traceparent = MatchableField()
    fingerprint = models.CharField(max_length=64)  # of the tool and the proposed arguments
    message = models.CharField(max_length=64, blank=True)  # a hash of its turn's name, for finding copies
    edited = models.BooleanField(default=False)

    inspection = EncryptedField(null=True)  # the latest, as a kinds.base.Inspection
    accounts = EncryptedField(null=True)  # the latest decision's, each a policy.effect.Account
    second_look = EncryptedField(null=True)  # at an `unknown` write's resource: at, inspection and error
    resource_key = models.CharField(max_length=64, blank=True)  # a keyed hash of the resource's id
    # The latest decision's `agent`, `run` and `now`. With the rest of the row, all that it read.
    facts = EncryptedField(null=True)
    holds = models.JSONField(default=list)  # every policy.Hold that the call has met
    # If it was held or started under `observe`, what the rules would have said: allow, hold or deny.
    observed = models.CharField(max_length=5, blank=True, default="")
    round = models.PositiveSmallIntegerField(default=0)  # 0: never held
    changes = models.PositiveSmallIntegerField(default=0)  # how often the resource or tool moved under it
    expires_at = models.DateTimeField(null=True)

    # Calls of the same turn that come first: {id: whether it must succeed}.
    after = models.JSONField(default=dict)
    passed_over = models.CharField(max_length=20, blank=True)  # why its plan's early look did not hold it
    waiting_for = models.CharField(max_length=80, blank=True)  # a claim's key, a call's id or `client`
    lease = models.CharField(max_length=32, blank=True)
    # When the sweeper should next look at it: the end of its lease, or of its wait for a worker.
    due_at = models.DateTimeField(null=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    claimant = models.CharField(max_length=64, blank=True)  # a hash of the key that claimed an external call
    deferral = EncryptedField(null=True)  # while its upstream has it waiting: a kinds.base.Deferred, heard_at

    error_class = models.CharField(max_length=20, blank=True)
    error_code = MatchableField(blank=True)  # a tool may give its own
    result = EncryptedField(null=True)  # a results.Result: what the model gets
    diagnostics = EncryptedField(null=True)  # stderr and tracebacks, for the trace
    # The agent was told that the call is waiting, and has not been told how it ended.
    undelivered = models.BooleanField(default=False)

    created_at = models.DateTimeField(default=timezone.now)
    changed_at = models.DateTimeField(default=timezone.now)

    # Not stored. False for a call that started as it was made, and so has no lock to release.
    may_hold_locks = True

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "id"], name="calls_by_tenant"),
            models.Index(fields=["run", "fingerprint"], name="calls_by_run"),
            models.Index(fields=["tenant", "status", "id"], name="calls_by_status"),
            models.Index(fields=["resource_key", "id"], name="calls_by_resource"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="calls_due"),
            models.Index(fields=["waiting_for", "id"], condition=Q(waiting_for__gt=""), name="calls_parked"),
            models.Index(
                fields=["plan", "status", "id"], condition=Q(plan__isnull=False), name="calls_by_plan"
            ),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(status__in=list(STATUSES)), name="call_status_is_known")
        ]

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def is_write(self) -> bool:
        return self.effect == "write"

    @property
    def holds_met(self) -> list[Hold]:
        return [Hold.model_validate(hold) for hold in self.holds]

    @property
    def is_claimable(self) -> bool:
        return self.status == Status.QUEUED and self.waiting_for == CLIENT

    @property
    def upstream_approval(self) -> dict[str, str] | None:
        return self.deferral["approval"] if self.deferral else None

    @property
    def reported_status(self) -> Status:
        """To its agent, a call that waits for a person at an upstream gateway is held like any other."""
        return Status.PENDING_APPROVAL if self.upstream_approval else Status(self.status)


class IdempotencyKey(models.Model):
    hash = models.CharField(primary_key=True, max_length=64)  # of the agent and the key
    request_hash = models.CharField(max_length=64)
    call = models.ForeignKey(Call, models.CASCADE, related_name="idempotency_keys")
    joined = models.CharField(max_length=10, blank=True)  # a repeats.Joined, if it did not make the call
    is_distinct = models.BooleanField(default=True)  # it names one effect, so another such key never joins it


class ForgottenWrite(models.Model):
    """See dispatch.calls.forgotten."""

    hash = models.CharField(primary_key=True, max_length=64)
    call_id = models.CharField(max_length=40)
    status = models.CharField(max_length=20)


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
    # The plan whose digest covers this round. A later round of the same call stands alone.
    plan = models.ForeignKey(Plan, models.PROTECT, null=True, related_name="approvals", db_index=False)
    cause = models.CharField(max_length=10)  # held, changed or edited
    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    digest = models.CharField(max_length=64)
    binding = models.CharField(max_length=10)  # arguments, rechecked or atomic
    tool_version = models.CharField(max_length=64)
    confinement = models.JSONField(null=True)  # a kinds.base.Confinement
    holds = models.JSONField()  # the policy.Holds that votes must satisfy
    escalated_to = models.JSONField(default=dict)  # {hold's name: the group that may also fill its seats}

    # What was shown, a policy.effect.Effect, with the digest's `salts` in place of `tool_version`.
    shown = EncryptedField(null=True)
    notice = EncryptedField(null=True)  # why the latest edit was refused
    # Argument values first seen in an untrusted result: [{path, call, tool}].
    untrusted = EncryptedField(default=list)

    opened_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    decided_at = models.DateTimeField(null=True)
    # When the next reminder or escalation is due.
    chase_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "state", "id"], name="approvals_by_state"),
            models.Index(fields=["chase_at"], condition=Q(chase_at__isnull=False), name="approvals_to_chase"),
            models.Index(
                fields=["plan", "state", "id"], condition=Q(plan__isnull=False), name="approvals_by_plan"
            ),
        ]
        constraints = [
            models.UniqueConstraint(fields=["call", "round"], name="one_approval_for_each_round"),
        ]

    @property
    def effect(self) -> Effect:
        shown = {name: value for name, value in self.shown.items() if name != "salts"}
        return Effect(**shown, tool_version=self.tool_version)

    @property
    def subject(self) -> Subject:
        call = self.call
        return Subject(
            tenant=call.tenant_id, call=call.id, round=self.round, agent=call.agent.name, tool=call.tool
        )

    @property
    def terms(self) -> list[Hold]:
        return [Hold.model_validate(hold) for hold in self.holds]

    @property
    def seats(self) -> list[quorum.Seat]:
        return quorum.seats_for(self.terms, self.escalated_to)

    @property
    def was_reviewed_alone(self) -> bool:
        """No vote on it came through a plan or a grant."""
        return all(REVIEWED_ALONE in vote.met for vote in self.votes.all())

    def tally(self) -> quorum.Tally:
        return quorum.tally(self.terms, self.escalated_to, self.votes.all(), self.call.run.principal_id)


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
    scope = MatchableField()  # a run's id, a principal's id, an agent's name or the tenant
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
    reason = EncryptedField(default="")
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
    tool_version = models.CharField(max_length=64)  # see `version_for`
    rule = models.CharField(max_length=200)
    user = models.ForeignKey(User, models.PROTECT)
    ceiling = EncryptedField(null=True)  # a policy.ceilings.Ceiling
    given_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)

    @staticmethod
    def version_for(effect: Effect) -> str:
        """It holds for the tool as it was shown, acting as the accounts that were shown."""
        accounts = [part for each in effect.accounts for part in (each["credential"], each["id"])]
        return keyed_hash("grant", effect.tool_version, *accounts) if accounts else effect.tool_version

    @classmethod
    def in_force(cls) -> models.QuerySet["Grant"]:
        return cls.objects.filter(revoked_at=None, expires_at__gt=timezone.now()).select_related(
            "user", "run"
        )


class Worker(models.Model):
    """A worker process's sign of life."""

    name = models.CharField(primary_key=True, max_length=40)
    seen_at = models.DateTimeField()


class Quarantine(models.Model):
    """An MCP tool whose server no longer describes it as it was pinned."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    tool = models.CharField(max_length=200)
    pin = models.CharField(max_length=64)  # a hash of the definition that it departed from
    diff = EncryptedField()
    found_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "tool", "pin"], name="one_quarantine_for_each_pin")
        ]


class LedgerEntry(models.Model):
    """A value that a run has read, written or had approved. See dispatch.vouching."""

    hash = models.CharField(primary_key=True, max_length=32)
    run = models.ForeignKey(Run, models.CASCADE, related_name="ledger")
    call_id = models.CharField(max_length=40)


def new_connection_id() -> str:
    return new_id("conn")


class Connection(models.Model):
    """The tokens of one OAuth credential, for one principal or, if that is blank, for all."""

    id = models.CharField(primary_key=True, max_length=40, default=new_connection_id)
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    credential = models.CharField(max_length=64)
    principal_id = MatchableField(blank=True)
    terms = models.CharField(max_length=64)  # a hash of the credential as it was consented to
    account = EncryptedField(null=True)  # a policy.effect.Account; None for a client's own token
    client = EncryptedField(null=True)  # an oauth.provider.Client
    tokens = EncryptedField(null=True)  # access and refresh
    renew_at = models.DateTimeField(null=True)
    renewals = models.PositiveIntegerField(default=0)
    leased_until = models.DateTimeField(null=True)  # while a worker renews it
    failed_at = models.DateTimeField(null=True)
    failure = EncryptedField(null=True)  # of that renewal, for the calls that waited for it
    broken = models.CharField(max_length=40, blank=True)  # why it must be made again
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "credential", "principal_id"], name="one_connection_for_each_principal"
            )
        ]


class ConnectLink(models.Model):
    """One attempt to make a connection."""

    class Stage(models.TextChoices):
        NEW = "new"
        CONFIRMING = "confirming"
        AUTHORIZING = "authorizing"
        SPENT = "spent"

    id = models.CharField(primary_key=True, max_length=40)  # its call's, if it has one
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    credential = models.CharField(max_length=64)
    principal_id = MatchableField(blank=True)
    asked = EncryptedField()  # the credential's `entry`, the `agent`, and further `scopes`
    stage = models.CharField(max_length=12, choices=Stage, default=Stage.NEW)
    awaits = models.CharField(max_length=64, blank=True, db_index=True)  # a hash of the next step's secret
    flow = EncryptedField(null=True)  # browser, actor, verifier and client
    expires_at = models.DateTimeField()


class ClientRegistration(models.Model):
    """What an authorization server answered when the gateway registered itself."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    credential = models.CharField(max_length=64)
    client = EncryptedField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "credential"], name="one_client_for_each_credential")
        ]
