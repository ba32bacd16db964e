"""Retention, and erasure for one principal: removing payloads from every layer that stores them.

What keeps the gateway safe stays: statuses, idempotency keys, labels and what budgets have counted.
"""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import zip_longest
from typing import Any, TypedDict

from django.db import models, transaction
from django.db.models import Q
from django.utils import timezone

from accounts.models import Tenant
from accounts.vault import EncryptedField
from approvals.models import Delivery
from audit import erasing, rows
from audit.models import Event
from audit.proof import sealing
from audit.search.textindex import text_index
from dispatch.calls import forgotten
from dispatch.calls.runs import DEFAULT_RUN_IDLE
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Approval, Call, ForgottenWrite, Meter, Plan, Run, Spend, Turn, Vote
from dispatch.oauth import connections
from dispatch.policy.endings import UNFINISHED
from dispatch.values.units import LEAST_RETENTION
from dispatch.vouching.stored import StoredLedger
from secondkey_common.errors import Refusal

logger = logging.getLogger(__name__)

ERASED = "erased"
SECONDS_FOR_A_TENANT = 20
SCRUB_EVERY = 86400


class Cause(TypedDict):
    reason: str
    actor: str


@dataclass
class Outcome:
    calls: int = 0
    runs: int = 0
    events: int = 0
    connections: int = 0
    left: list[str] = field(default_factory=list)  # the ids of unfinished calls


@dataclass
class _Scrubbing:
    """It rewrites SQLite's whole text index, so retention does not ask for it every minute."""

    wanted: bool = False
    not_before: float = 0


_scrubbing = _Scrubbing()


def erased_name(id: str | int) -> str:
    """What stands for a row's name, or its principal, once that is erased."""
    return f"{ERASED}-{id}"


def tick() -> None:
    """Apply each tenant's retention. Any number of processes may call it, about once a minute."""
    for tenant in Tenant.objects.values_list("name", flat=True):
        try:
            retention = current_catalog(tenant).config.retention
            if retention and retention >= LEAST_RETENTION:  # 0.1 stored `7` as seven seconds
                erased = erase_before(tenant, timezone.now() - timedelta(seconds=retention))
                _scrubbing.wanted |= bool(erased.events)
        except (Refusal, ValueError) as error:  # one tenant's damaged log or catalog must not stop the rest
            logger.error("Cannot apply the retention of %s: %s", tenant, error)
    if _scrubbing.wanted and time.monotonic() >= _scrubbing.not_before:
        text_index().scrub()
        _scrubbing.wanted, _scrubbing.not_before = False, time.monotonic() + SCRUB_EVERY


def erase_before(tenant: str, cutoff: datetime) -> Outcome:
    """Erase what ended before the cutoff, for as long as one tick may take."""
    outcome, deadline, principals = Outcome(), time.monotonic() + SECONDS_FOR_A_TENANT, set[str]()
    by = Cause(reason="retention", actor="gateway")
    for call_ids, positions in _older_than(tenant, cutoff):
        with sealing.locked(tenant) as head:
            calls = Call.objects.filter(id__in=call_ids)
            kept = calls.filter(Q(status__in=UNFINISHED) | Q(changed_at__gte=cutoff))
            call_ids = list(set(call_ids) - set(kept.values_list("id", flat=True)))
            run_ids = {*calls.values_list("run_id", flat=True), *_runs_named_at(tenant, positions)}
            runs = _lock_runs(Run.objects.filter(id__in=run_ids, active_at__lt=cutoff))
            outcome.calls += _erase_calls(tenant, call_ids)
            outcome.events += erasing.erase(head, call_ids=call_ids, positions=positions, **by)
            for run in _without_payloads(runs):
                principals.add(run.principal_id)
                outcome.runs += _erase_run(run, rename=False)
        if time.monotonic() > deadline:
            break
        time.sleep(0.01)  # lets waiting calls take SQLite's write lock
    recent = Spend.objects.filter(Q(settled_at=None) | Q(settled_at__gte=cutoff), meter=models.OuterRef("id"))
    for some in _in_batches(sorted(principals - {""}), 5000):
        _erase_scopes(Meter.objects.filter(~models.Exists(recent), tenant_id=tenant, scope__in=some))
    return outcome


def erase_principal(tenant: str, principal_id: str, *, reason: str, actor: str) -> Outcome:
    """Safe to run again, which is how the calls that it had to leave are erased once they have ended."""
    _check_request(principal_id, reason)
    outcome, by = Outcome(), Cause(reason=reason, actor=actor)
    runs = Run.objects.filter(tenant_id=tenant, principal_id=principal_id)
    for run in runs.exclude(default_for=""):  # it counts what earlier runs wrote, and may outlast them
        StoredLedger(run).lose_track()
    for run_id in list(runs.values_list("id", flat=True)):
        calls = Call.objects.filter(run_id=run_id, facts__isnull=False)
        ended = list(calls.exclude(status__in=UNFINISHED).values_list("id", flat=True))
        for call_ids in _in_batches(ended):
            with sealing.locked(tenant) as head:
                _remember_writes(call_ids)
                outcome.calls += _erase_calls(tenant, call_ids)
                outcome.events += erasing.erase(head, call_ids=call_ids, **by)
        outcome.events += _erase_events(tenant, erasing.events_of_run(tenant, run_id), by)
        # Last, because the run is how a second attempt finds all of the above.
        with transaction.atomic():
            for run in _without_payloads(_lock_runs(runs.filter(id=run_id))):
                outcome.runs += _erase_run(run, rename=True)
        outcome.left += calls.values_list("id", flat=True)
    outcome.connections = connections.erase(tenant, principal_id)
    outcome.events += _erase_events(tenant, erasing.connection_events(tenant, principal_id), by)
    outcome.events += _erase_events(tenant, erasing.exports_naming(tenant, principal_id), by)
    _erase_scopes(Meter.objects.filter(tenant_id=tenant, scope=principal_id))
    text_index().scrub()
    return outcome


def erase_again(
    tenant: str,
    *,
    call_ids: Collection[str],
    payload_hashes: Collection[str],
    runs: Mapping[str, bool],
    meter_ids: Sequence[str],
    actor: str,
) -> int:
    """What a restore has brought back. `runs` says whether each lost its name too. Returns the events."""
    by, erased = Cause(reason="erased before a restore", actor=actor), 0
    whole = Call.objects.filter(tenant_id=tenant, facts__isnull=False).exclude(status__in=UNFINISHED)
    for some in _in_batches(sorted(call_ids)):
        if found := list(whole.filter(id__in=some).values_list("id", flat=True)):
            with sealing.locked(tenant) as head:
                _erase_calls(tenant, found)
                erased += erasing.erase(head, call_ids=found, **by)
                # With no principal, nothing in the replaced database shows that a run was erased too.
                theirs = Call.objects.filter(id__in=found).values("run")
                for run in _without_payloads(_lock_runs(Run.objects.filter(id__in=theirs, principal_id=""))):
                    _erase_run(run, rename=False)
    if payload_hashes:
        left = Event.objects.filter(tenant=tenant, erased_by=None, position__gte=0)
        pairs = left.values_list("position", "payload_hash").iterator()
        erased += _erase_events(tenant, [at or 0 for at, hash in pairs if hash in payload_hashes], by)
    for some in _in_batches(sorted(runs)):
        with transaction.atomic():
            for run in _lock_runs(Run.objects.filter(tenant_id=tenant, id__in=some)):
                _erase_run(run, rename=runs[run.id])
    for some in _in_batches(meter_ids):
        _erase_scopes(Meter.objects.filter(tenant_id=tenant, id__in=some))
    if erased:
        text_index().scrub()
    return erased


def _check_request(principal_id: str, reason: str) -> None:
    if (
        not principal_id
        or "\0" in principal_id
        or principal_id != principal_id.encode(errors="replace").decode()
    ):
        raise Refusal("Name the principal by the id that agents gave.")
    if not reason.isprintable() or len(reason) > 200:
        raise Refusal("A reason is one line of up to 200 characters.")
    if len(principal_id) > 3 and principal_id.casefold() in reason.casefold():
        raise Refusal("The reason is kept for ever, so it must not name the principal.")


def _older_than(tenant: str, cutoff: datetime) -> Iterator[tuple[list[str], list[int]]]:
    """Batches of calls and of other events, in turns, so that a backlog of one does not hold up the other."""
    both = zip_longest(erasing.calls_before(tenant, cutoff), erasing.events_before(tenant, cutoff))
    return ((call_ids or [], positions or []) for call_ids, positions in both)


def _in_batches(items: Sequence[Any], size: int = erasing.BATCH) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _erase_events(tenant: str, positions: list[int], by: Cause) -> int:
    erased = 0
    for some in _in_batches(positions):
        with sealing.locked(tenant) as head:
            erased += erasing.erase(head, positions=some, **by)
    return erased


def _runs_named_at(tenant: str, positions: list[int]) -> list[str]:
    return [(event.data() or {}).get("run_id", "") for event in rows.at_positions(tenant, positions)]


def _emptied(model: type[models.Model]) -> dict[str, Any]:
    """Whatever is worth encrypting is a payload, so a column added later is erased too."""
    return {each.name: each.get_default() for each in model._meta.fields if isinstance(each, EncryptedField)}


def _remember_turns(run: Run) -> None:
    """It is about to lose its name, so a turn that is sent again would otherwise be a new one."""
    if not run.default_for:
        started = dict(run.call_set.filter(effect="write", attempts__gt=0).values_list("id", "status"))
        remembered = forgotten.of_turns(run.turn_set.all(), started)
        ForgottenWrite.objects.bulk_create(remembered, ignore_conflicts=True)


def _remember_writes(call_ids: Sequence[str]) -> None:
    """As `_remember_turns` does, for calls that come one at a time or with other ids."""
    writes = Call.objects.filter(id__in=call_ids, effect="write", attempts__gt=0, run__default_for="")
    remembered = [
        ForgottenWrite(mark, call.id, call.status)
        for call in writes.select_related("run__agent", "turn")
        for mark in forgotten.marks(
            call.run, call.fingerprint, turn=call.turn.name if call.turn else "", message=call.message
        )
    ]
    ForgottenWrite.objects.bulk_create(remembered, ignore_conflicts=True)


def _erase_calls(tenant: str, call_ids: Sequence[str]) -> int:
    if not call_ids:
        return 0
    Vote.objects.filter(approval__call_id__in=call_ids).update(**_emptied(Vote))
    Approval.objects.filter(call_id__in=call_ids).update(**_emptied(Approval))
    plan_ids = Call.objects.filter(id__in=call_ids).values("plan")
    Plan.objects.filter(id__in=plan_ids).update(**_emptied(Plan), undelivered=False)
    Delivery.objects.filter(tenant_id=tenant, call_id__in=call_ids).delete()
    Call.objects.filter(id__in=call_ids, effect="").update(tool=ERASED)  # a name that the model made up
    derived = {"fingerprint": "", "resource_key": "", "undelivered": False}
    return Call.objects.filter(id__in=call_ids).update(**_emptied(Call), **derived)


def _lock_runs(runs: models.QuerySet[Run]) -> list[Run]:
    """No call joins a locked run."""
    return list(runs.select_for_update(no_key=True).order_by("id"))


def _without_payloads(runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if not run.call_set.filter(facts__isnull=False).exists()]


def _erase_run(run: Run, *, rename: bool) -> int:
    """It is left bound to nobody, so a call that names it is refused rather than given a clean slate."""
    nobody = erased_name(run.id)
    run.plans.update(**_emptied(Plan))
    run.grants.update(ceiling=None)
    run.ledger.all().delete()
    if run.default_for or not run.principal_id:  # it goes on, or hands on to one that does
        StoredLedger(run).lose_track()
    if rename:
        _remember_turns(run)
        for turn in run.turn_set.values_list("id", flat=True):
            Turn.objects.filter(id=turn).update(**_emptied(Turn), name=erased_name(turn))
    return Run.objects.filter(id=run.id).update(
        **_emptied(Run),
        principal_id=run.principal_id and nobody,
        name=nobody if rename else run.name,
        recent=[],
        # A default run then rolls over at the next call, and hands on its labels.
        active_at=min(run.active_at, timezone.now() - DEFAULT_RUN_IDLE) if run.default_for else run.active_at,
    )


def _erase_scopes(meters: models.QuerySet[Meter]) -> None:
    """The count stays, or asking to be forgotten would reset a budget."""
    ids = list(meters.values_list("id", flat=True))  # outside a transaction: it may read many rows
    for some in _in_batches(ids):
        with transaction.atomic():
            Meter.objects.filter(id__in=some).update(scope=ERASED)
