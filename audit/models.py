"""Events are the truth. The records are derived from them, by audit.search.indexing."""

import json
from typing import Any

from django.db import models
from django.db.models import Q

from audit import payloads
from audit.proof.formats import read_canonical

write_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


class JSONText(models.Field):
    """JSON kept as written. PostgreSQL's jsonb would rewrite numbers and refuse some strings."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return None if value is None else read_canonical(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else write_json(value)


class PayloadField(models.TextField):
    """Reads as the payload's JSON text. Only audit.log.record writes one."""

    def from_db_value(self, value: str, *_: object) -> str:
        return payloads.read(value)[0]

    def get_prep_value(self, value: Any) -> Any:
        if value:
            raise TypeError("A payload is encrypted, so the ORM can only erase it.")
        return value


class DataKey(models.Model):
    """See audit.datakeys."""

    id = models.CharField(primary_key=True, max_length=8)
    purpose = models.CharField(unique=True, max_length=40)
    wrapped = models.CharField(max_length=80)
    wrapped_by = models.CharField(max_length=16)  # an encryption key's fingerprint


class Event(models.Model):
    """One audit record. The hash outlives the payload, which may be erased.

    Triggers (audit.guards) allow two changes, once each: sealing and erasing.
    """

    tenant = models.CharField(max_length=63)
    kind = models.CharField(max_length=40)
    at = models.DateTimeField()
    actor = models.CharField(max_length=200)
    call_id = models.CharField(max_length=40, blank=True)
    payload = PayloadField(blank=True)
    # Blank once the payload is encrypted, which its salt is with it. See audit.payloads.
    salt = models.CharField(max_length=32, blank=True)
    payload_hash = models.CharField(max_length=64)
    # Of the leaf and the position, under a key that is not in the database. See audit.log.mac_of.
    mac = models.CharField(max_length=32)
    # Its place in the tenant's tree, from zero. None until it is sealed; negative if the sealer refused it.
    position = models.BigIntegerField(null=True)
    # The position of the audit.erased event that accounts for its missing payload.
    erased_by = models.BigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["call_id", "at"], name="events_by_call"),
            models.Index(fields=["tenant", "id"], condition=Q(position=None), name="events_unsealed"),
            models.Index(
                fields=["tenant", "position"], condition=Q(position__isnull=False), name="events_sealed"
            ),
        ]


class Head(models.Model):
    """Where a tenant's tree stands. Its row is the lock for sealing, indexing and erasing."""

    tenant = models.CharField(primary_key=True, max_length=63)
    checkpoint = models.TextField(blank=True)  # the latest, as signed JSON
    frontier = models.TextField(blank=True)  # see merkle.Tree; hexadecimal, with spaces between


class Node(models.Model):
    """A complete subtree's hash, for proofs. Low ones are not kept: they are a few events away."""

    LOWEST = 4

    tenant = models.CharField(max_length=63)
    height = models.SmallIntegerField()
    number = models.BigIntegerField()
    hash = models.CharField(max_length=64)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "height", "number"], name="one_node_in_each_place")
        ]


class Record(models.Model):
    """A row that search finds."""

    # Its time, made unique; also its number in the text index. See audit.search.records.key_of.
    key = models.BigIntegerField(primary_key=True)
    tenant = models.CharField(max_length=63)
    at = models.DateTimeField()
    position = models.BigIntegerField()  # of its latest event
    erasable = models.BooleanField()  # whether erasure would still find something to remove

    class Meta:
        abstract = True


class EventRecord(Record):
    """An event that is in no call's record."""

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "position"], name="event_records_by_position"),
            models.Index(fields=["tenant", "key"], condition=Q(erasable=True), name="event_records_erasable"),
        ]


class CallRecord(Record):
    """What a call's events add up to. Blank or None means that no event said."""

    id = models.CharField(unique=True, max_length=40)
    changed_at = models.DateTimeField()
    status = models.TextField()  # a call's status, or `erased`
    tool = models.TextField()  # blank if there was no such tool: then the name is the model's own text
    effect = models.TextField()
    agent = models.TextField()
    run_id = models.TextField()
    catalog = models.TextField()
    tool_version = models.TextField()
    idempotency_key = models.TextField()  # hashed

    # What agents and tools wrote, redacted and encrypted. See audit.search.records.ENCRYPTED.
    brief = models.TextField()
    contents = models.TextField()

    decision = models.TextField()  # allow, hold or deny
    rules = JSONText(null=True)  # the names of the rules that matched or erred, shadow rules aside
    shadow = JSONText(null=True)  # {name: then, or "error"} for the latest decision's matching shadow rules
    holds = JSONText(null=True)  # the names of the holds it met
    observed = JSONText(null=True)  # {outcome, rules} that would have been, if it was only observed
    digest = models.TextField()
    approvers = JSONText(null=True)  # who approved the latest round
    votes = JSONText(null=True)  # [{user, approve, round, at}]
    decision_ms = models.FloatField(null=True)  # from the latest hold to its approval or rejection

    attempts = models.BigIntegerField()
    isolation = models.TextField()
    image = models.TextField()
    error_class = models.TextField()

    start = models.TextField()  # how its sandbox came: cold, warm or kept
    queue_ms = models.FloatField(null=True)
    inspect_ms = models.FloatField(null=True)
    start_ms = models.FloatField(null=True)
    run_ms = models.FloatField(null=True)
    total_ms = models.FloatField(null=True)  # from the proposal to the outcome, any wait for votes included
    # Of its whole turn, so the calls of one turn must not be added together.
    tokens = models.FloatField(null=True)
    cost = models.FloatField(null=True)

    mac = models.CharField(max_length=32)  # see audit.search.indexing.record_mac

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "at"], name="call_records_by_time"),
            models.Index(fields=["tenant", "changed_at"], name="call_records_by_change"),
            models.Index(fields=["tenant", "key"], condition=Q(erasable=True), name="call_records_erasable"),
            # For insights. An ordinary call is in none of them.
            models.Index(fields=["tenant", "at"], condition=~Q(error_class=""), name="call_records_erred"),
            models.Index(fields=["tenant", "at"], condition=~Q(holds=[]), name="call_records_held"),
            models.Index(
                fields=["tenant", "at"], condition=Q(shadow__isnull=False), name="call_records_shadowed"
            ),
            models.Index(
                fields=["tenant", "at"], condition=Q(observed__isnull=False), name="call_records_observed"
            ),
        ]
