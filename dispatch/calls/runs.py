"""Finding, making and updating runs. A run's row is the lock that orders its calls."""

from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent
from accounts.secrets import Secrets
from accounts.vault import keyed_hash
from audit.log import record
from dispatch import events
from dispatch.calls.envelope import Caller, Envelope
from dispatch.catalog.in_force import Catalog
from dispatch.models import Run, new_id
from dispatch.policy.budgets import scaled
from dispatch.policy.endings import OPEN, Status
from dispatch.values.redaction import Redactor
from secondkey_common import plain_sql
from secondkey_common.errors import NotFound, Outdated, Refusal

DEFAULT_RUN_IDLE = timedelta(minutes=30)


def find_run(caller: Caller, name: str) -> Run:
    return _visible(caller, Run.objects.select_related("agent").filter(agent=caller.agent, name=name).first())


def lock_run(agent: Agent, name: str | None, principal_id: str) -> Run:
    """The run that a call belongs to, made on first use, and locked until the transaction ends."""
    run = _locked(agent, name=name) if name else _default_run(agent, principal_id)
    if not run.is_bound:
        run.is_bound, run.principal_id = True, principal_id
        plain_sql.update(Run, {"id": run.id}, is_bound=True, principal_id=principal_id)
    if run.principal_id != principal_id:
        raise Outdated("This run was started on behalf of another principal. Use a new run name.")
    return run


@transaction.atomic
def update_run(caller: Caller, name: str, changes: dict[str, Any]) -> Run:
    """Set any of task, toolset, deadline, budgets, outcome and answer."""
    check_toolset(caller.catalog, changes.get("toolset"))
    run = _visible(caller, _locked(caller.agent, name=name))
    for field, value in changes.items():
        if field == "budgets":
            run.limits = {measure: scaled(measure, limit) for measure, limit in (value or {}).items()}
        else:
            setattr(run, field, (value or "") if field in ("toolset", "outcome") else value)
    run.save()
    told = {**changes, "deadline": run.deadline and run.deadline.isoformat()}
    _note_update(caller, run, {field: told[field] for field in changes})
    return run


def take_task(envelope: Envelope, run: Run) -> None:
    """The task that came with a call, if one did. The caller holds the run's lock."""
    if envelope.task not in (None, run.task):
        run.task = envelope.task
        run.save(update_fields=["task"])
        _note_update(envelope.caller, run, {"task": run.task})


def _note_update(caller: Caller, run: Run, changes: dict[str, Any]) -> None:
    redactor = Redactor(secrets=Secrets(run.tenant_id).by_name.values())
    fields: events.RunFields = redactor.value(changes)
    record(events.RUN_UPDATED, run.tenant_id, caller.actor, events.RunUpdated(**identity(run), **fields))


def check_toolset(catalog: Catalog, toolset: str | None) -> None:
    if toolset and toolset not in catalog.config.toolsets:
        raise Refusal(f"There is no toolset named {toolset!r}.")


def identity(run: Run) -> events.OfRun:
    """How events name a run."""
    return {"run": run.name, "run_id": run.id, "agent": run.agent.name, "principal": run.principal_id or None}


def _visible(caller: Caller, run: Run | None) -> Run:
    """A token that vouches for one principal sees only that principal's runs."""
    verified = caller.key.verified_principal
    if run is None or (verified and run.is_bound and run.principal_id != verified["id"]):
        raise NotFound("This agent has no run of that name.")
    return run


def _default_run(agent: Agent, principal_id: str) -> Run:
    key = keyed_hash("default run", principal_id)
    run = _locked(agent, default_for=key)
    is_over = run.cancelled_at or run.active_at < timezone.now() - DEFAULT_RUN_IDLE
    if is_over and not _has_loose_ends(run):
        Run.objects.filter(id=run.id).update(default_for="")
        # The conversation may have gone on, so what it has seen still counts.
        return _locked(agent, {"labels": run.labels}, default_for=key)
    return run


def _has_loose_ends(run: Run) -> bool:
    """Calls that are still open, or that a repeat could still join."""
    loose = Q(status__in=OPEN)
    if not run.cancelled_at:
        loose |= (Q(undelivered=True) | Q(status=Status.UNKNOWN)) & Q(
            changed_at__gt=timezone.now() - timedelta(days=1)
        )
    return run.call_set.filter(loose).exists()


def _locked(agent: Agent, carried: dict[str, Any] | None = None, **which: str) -> Run:
    # The last condition is the partial index's own, which SQLite needs to see before it will use it.
    condition = "name = %s" if "name" in which else "default_for = %s AND NOT (default_for = '')"
    wanted = plain_sql.stored(Run, **which)
    while not (
        found := plain_sql.select(Run, f"agent_id = %s AND {condition}", agent.id, *wanted, lock=True)
    ):
        run_id = new_id("run")
        fields = {"name": f"default-{run_id[4:]}", **which, **(carried or {})}
        try:
            with transaction.atomic():
                return Run.objects.create(
                    id=run_id, tenant_id=agent.tenant_id, agent=agent, is_bound=False, **fields
                )
        except IntegrityError:
            continue  # another request made it first
    found[0].agent = agent
    return found[0]
