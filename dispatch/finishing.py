"""Ending a call: its result, its event, its budgets and whatever waited for it, in one transaction."""

import logging
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.utils import timezone

from audit import plain
from audit.events import Kind
from dispatch import budgets, claims, endings, queue, transitions
from dispatch.endings import Ending
from dispatch.models import Approval, Call, Run, Status
from dispatch.results import Result
from dispatch.values.strict import canonical, sanitize
from dispatch.work import Work

MAX_DIAGNOSTICS = 64 * 1024
_ADD_TO_RUN = """
    UPDATE dispatch_run SET seconds = seconds + %s, result_bytes = result_bytes + %s, active_at = %s
    WHERE id = %s
"""
logger = logging.getLogger(__name__)


def end(call: Call, ending: Ending, *, actor: str = "gateway", **details: Any) -> None:
    """End a call that no thread is working on. The message must need no redacting."""
    _finish(call, ending, Result(ending.content, message=ending.message), details, actor=actor)


def settle(call: Call, outcome: Result | Ending, *, actor: str, **details: Any) -> None:
    """Say what became of an `unknown` write."""
    if isinstance(outcome, Ending):
        end(call, outcome, actor=actor, **details)
    else:
        _finish(call, None, outcome, details, actor=actor)


def note_if_contradicted(call: Call, *, succeeded: bool) -> None:
    """For a write that ended before its result came. A final status stays, so people must be told."""
    if call.is_write and succeeded != (call.status == Status.SUCCEEDED):
        reported = Status.SUCCEEDED if succeeded else Status.FAILED
        transitions.note(call, Kind.CALL_CONTRADICTED, {"reported": reported.value})
        logger.error("%s is recorded as %s, but its late result says %s", call.id, call.status, reported)


def finish(work: Work, outcome: Result | Ending) -> None:
    call, redactor = work.call, work.redactor()
    if isinstance(outcome, Ending):
        ending = replace(outcome, message=redactor.text(sanitize(outcome.message)))
        result = Result(ending.content, message=ending.message)
    else:
        ending, result = None, outcome
    if call.edited and call.attempts:
        arguments = canonical(redactor.value(work.variables["args"]))
        preface = f"A reviewer changed the arguments before this ran. It ran with: {arguments}"
        result = replace(result, content=f"{preface}\n\n{result.content}")

    details: dict[str, Any] = {"trace": work.trace()}
    fields: dict[str, Any] = {}
    if call.status == Status.QUEUED:
        details.update(work.evidence())
        fields.update(work.decided_on())
    if not work.tool.config.detect_secrets:
        details["content"] = redactor.text(result.content)  # the model may see such text; the log may not
    if work.session and work.session.diagnostics:
        fields["diagnostics"] = redactor.text(sanitize(work.session.diagnostics))[-MAX_DIAGNOSTICS:]
    # An error or a refusal can quote the upstream too, so it labels the run as a result does.
    saw_upstream = ending is None or ending.error_class == "tool"
    _finish(
        call,
        ending,
        result,
        details,
        labels=work.tool.config.labels if saw_upstream else [],
        milliseconds=round(work.timings.get("run_ms", 0)),
        **fields,
    )


@transaction.atomic(savepoint=False)
def _finish(
    call: Call,
    ending: Ending | None,
    result: Result,
    details: dict[str, Any],
    *,
    actor: str = "gateway",
    labels: list[str] | None = None,
    milliseconds: int = 0,
    **fields: Any,
) -> None:
    status = ending.status if ending else Status.SUCCEEDED
    size = len(result.content.encode()) if call.attempts else 0
    _add_to_run(call.run_id, labels or [], seconds=milliseconds, result_bytes=size)

    payload = {
        "error": ending and {"class": ending.error_class, "code": ending.code, "message": ending.message},
        "content": result.content,
        "truncated": result.truncated,
        "attempts": call.attempts,
        "labels": labels or [],
        **details,
    }
    transitions.move(
        call,
        status,
        Kind.CALL_SETTLED if call.status == Status.UNKNOWN else Kind.CALL_FINISHED,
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
            call.attempts > 0 or status == Status.FAILED or ending == endings.NOT_FOUND_OR_FORBIDDEN
        )
        used = {"calls": int(reached_tool), "seconds": milliseconds, "result_bytes": size}
        budgets.settle(call, succeeded=ending is None, used=used)
    if call.round:
        unused = call.approvals.exclude(state__in=[Approval.State.USED, Approval.State.CLOSED])
        unused.update(state=Approval.State.CLOSED, chase_at=None, decided_at=timezone.now())
    claims.release(call)
    if call.turn_id or call.round:  # a turn may have joined a held call
        queue.nudge_parked(claims.PREDECESSOR, run_id=call.run_id)


def _add_to_run(run_id: str, labels: list[str], *, seconds: int, result_bytes: int) -> None:
    plain.execute(_ADD_TO_RUN, seconds, result_bytes, *plain.stored(Run, active_at=timezone.now(), id=run_id))
    if labels:
        run = Run.objects.filter(id=run_id)
        carried = run.values_list("labels", flat=True).get()
        if not set(labels) <= set(carried):
            run.update(labels=sorted({*carried, *labels}))
