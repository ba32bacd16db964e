"""Ending a call: its result, its event, its budgets and whatever waited for it, in one transaction."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

from django.db import transaction
from django.utils import timezone

from dispatch import events, transitions
from dispatch.calls import denials, meters
from dispatch.calls.evidence import evidence_of, redactor_for, trace_of
from dispatch.calls.job import Job
from dispatch.calls.plans import gathering
from dispatch.kinds.results import EMULATED, Result
from dispatch.models import Approval, Call, Run
from dispatch.policy import wording
from dispatch.policy.endings import Ending, Status
from dispatch.policy.rules import Decision
from dispatch.scheduling import locks, predecessors
from dispatch.values.strict import canonical, sanitize
from dispatch.vouching.ledger import Reading, enter_result
from dispatch.vouching.stored import StoredLedger
from secondkey_common import plain_sql

MAX_DIAGNOSTICS = 64 * 1024
_ADD_TO_RUN = """
    UPDATE dispatch_run SET seconds = seconds + %s, result_bytes = result_bytes + %s, active_at = %s
    WHERE id = %s
"""
_CLOSE_ROUNDS = """
    UPDATE dispatch_approval SET state = 'closed', chase_at = NULL, decided_at = %s
    WHERE call_id = %s AND state NOT IN ('used', 'closed')
"""
logger = logging.getLogger(__name__)


def end(call: Call, ending: Ending, *, actor: str = "gateway") -> None:
    """End a call that no thread is working on. The message must need no redacting."""
    _finish(call, ending, _told(ending), denials.of_call(call, ending), actor=actor)


def end_rows(call_ids: Iterable[str], ending: Ending, *, actor: str = "gateway") -> None:
    """End a plan's rows together, but for a write that has started. The caller then moves the plan on."""
    rows = (transitions.lock(call_id) for call_id in sorted(call_ids, reverse=True))
    ended = [call for call in rows if call.is_open and not (call.status == Status.RUNNING and call.is_write)]
    for call in ended:
        result = _told(ending)
        _finish(call, ending, result, {}, actor=actor, is_one_of_many=True)
    predecessors.wake_followers(ended)


def end_together(held: Sequence[tuple[Call, Ending]], *, actor: str) -> None:
    """One held call, or held rows of one plan, of which none ends because another did."""
    for call, ending in reversed(held):
        result = _told(ending)
        _finish(call, ending, result, denials.of_call(call, ending), actor=actor, is_one_of_many=True)
    _move_on([call for call, _ in held], stops_followers=True)


def settle(call: Call, outcome: Result | Ending, *, actor: str, **details: Unpack[events.Details]) -> None:
    """Say what became of an `unknown` write."""
    if isinstance(outcome, Ending):
        _finish(call, outcome, _told(outcome), details, actor=actor)
    else:
        _finish(call, None, outcome, details, actor=actor)


def note_if_contradicted(call: Call, *, succeeded: bool) -> None:
    """For a write that ended before its result came. A final status stays, so people must be told."""
    if call.is_write and succeeded != (call.status == Status.SUCCEEDED):
        reported = Status.SUCCEEDED if succeeded else Status.FAILED
        transitions.note(call, events.CONTRADICTED, events.Contradicted(reported=reported.value))
        logger.error("%s is recorded as %s, but its late result says %s", call.id, call.status, reported)


def finish(job: Job, outcome: Result | Ending, decision: Decision | None = None) -> None:
    call, redactor, session = job.call, redactor_for(job), job.trace.session
    if isinstance(outcome, Ending):
        ending = replace(outcome, message=redactor.text(sanitize(outcome.message)))
        result = _told(ending)
    else:
        ending, result = None, outcome
    if call.edited and call.attempts:
        arguments = canonical(redactor.value(job.facts.args))
        preface = f"A reviewer changed the arguments before this ran. It ran with: {arguments}"
        result = replace(result, content=f"{preface}\n\n{result.content}")
    if session and session.trace.get("emulated"):
        result = replace(result, content=f"{result.content}\n\n{EMULATED}", emulated=True)

    details: events.Details = {"trace": trace_of(job), **denials.of_job(job, ending, decision)}
    fields: dict[str, Any] = {}
    if call.status == Status.QUEUED:
        details = {**details, **evidence_of(job, decision)}
        fields.update(job.decided_on)
    # Without `detect_secrets` the model may see such text, but the log may not.
    logged = None if job.tool.config.detect_secrets else redactor.text(result.content)
    if session and session.diagnostics:
        fields["diagnostics"] = redactor.text(sanitize(session.diagnostics))[-MAX_DIAGNOSTICS:]
    # An error or a refusal can quote the upstream too, so it labels the run as a result does.
    saw_upstream = ending is None or ending.error_class == "tool"
    reading = None
    if saw_upstream and job.tool.catalog.keeps_ledger:
        reading = Reading.of(job.tool, job.facts.args, result, is_doubted=bool(job.facts.unvouched))
    with transaction.atomic(savepoint=False):
        _finish(
            call,
            ending,
            result,
            details,
            logged=logged,
            labels=job.tool.config.labels if saw_upstream else [],
            milliseconds=round(job.trace.timings.get("run_ms", 0)),
            **fields,
        )
        if reading:
            ledger = StoredLedger(call.run)
            ledger.catch_up(job.tool.catalog)
            enter_result(ledger, call.id, reading)


def _told(ending: Ending) -> Result:
    return Result(wording.content(ending), message=ending.message)


@transaction.atomic(savepoint=False)
def _finish(
    call: Call,
    ending: Ending | None,
    result: Result,
    details: events.Details,
    *,
    actor: str = "gateway",
    logged: str | None = None,
    labels: list[str] | None = None,
    milliseconds: int = 0,
    is_one_of_many: bool = False,
    **fields: Any,
) -> None:
    status = ending.status if ending else Status.SUCCEEDED
    # After a restore its followers may have run, so nothing may say that they did not.
    stops_followers = ending and call.status != Status.UNKNOWN and ending.code != "restored"
    if call.deferral:
        fields["deferral"] = None
    size = len(result.content.encode()) if call.attempts else 0
    _add_to_run(call.run_id, labels or [], seconds=milliseconds, result_bytes=size)

    payload: events.Finished = {
        "error": _error(ending) if ending else None,
        "content": result.content if logged is None else logged,
        "truncated": result.truncated,
        "attempts": call.attempts,
        "labels": labels or [],
        **details,
    }
    transitions.move(
        call,
        status,
        events.SETTLED if call.status in (Status.UNKNOWN, Status.UNREPORTED) else events.FINISHED,
        payload,
        actor=actor,
        error_class=ending.error_class if ending else "",
        error_code=ending.code if ending else "",
        result=result.to_json(),
        lease="",
        due_at=None,
        waiting_for="",
        **fields,
    )

    if status != Status.UNKNOWN:
        # Probing for resources counts as calling, or a budget would put no bound on it.
        reached_tool = (
            call.attempts > 0 or status == Status.FAILED or ending == wording.NOT_FOUND_OR_FORBIDDEN
        )
        used = {"calls": int(reached_tool), "seconds": milliseconds, "result_bytes": size}
        meters.settle(call, succeeded=status in (Status.SUCCEEDED, Status.UNREPORTED), used=used)
    if call.round:
        plain_sql.execute(_CLOSE_ROUNDS, *plain_sql.stored(Approval, decided_at=timezone.now()), call.id)
    locks.release(call)
    if not is_one_of_many:
        _move_on([call], stops_followers=bool(stops_followers))


def _move_on(ended: Sequence[Call], *, stops_followers: bool) -> None:
    if plan_id := ended[0].plan_id:
        if stops_followers:  # some may be held, and reviewers should not be asked about those any more
            needing = predecessors.rows_that_need(plan_id, {call.id for call in ended})
            end_rows(needing, wording.DEPENDENCY_FAILED)
        gathering.move_on(plan_id)
    predecessors.wake_followers(ended)


@transaction.atomic
def label_early(job: Job) -> None:
    """A hook's agent reads the result whether or not it is reported."""
    _add_to_run(job.call.run_id, job.tool.config.labels, seconds=0, result_bytes=0)


def _error(ending: Ending) -> events.Error:
    return {"class": ending.error_class, "code": ending.code, "message": ending.message}


def _add_to_run(run_id: str, labels: list[str], *, seconds: int, result_bytes: int) -> None:
    plain_sql.execute(
        _ADD_TO_RUN, seconds, result_bytes, *plain_sql.stored(Run, active_at=timezone.now(), id=run_id)
    )
    if labels:
        run = Run.objects.filter(id=run_id)
        carried = run.values_list("labels", flat=True).get()
        if not set(labels) <= set(carried):
            run.update(labels=sorted({*carried, *labels}))
