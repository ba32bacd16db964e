"""The path of a call after intake. `advance` takes it as far as it can go.

wait for predecessors -> take slots -> inspect under the resource's claim -> the gate -> run -> finish

It is safe to call at any time, from any process, any number of times: only the holder of the lease acts.
"""

import logging
from contextlib import closing, suppress

from django.db import transaction
from django.utils import timezone

from dispatch import (
    admission,
    affinity,
    claims,
    endings,
    execution,
    finishing,
    gate,
    inline,
    leases,
    queue,
    rounds,
    standing,
)
from dispatch.catalog import current_catalog
from dispatch.endings import Ending
from dispatch.inspecting import Parked, inspect_under_claim
from dispatch.kinds.base import Session
from dispatch.leases import Lease
from dispatch.models import OPEN, Call, Status
from dispatch.threads import borrowed_connection
from dispatch.transitions import Overtaken
from dispatch.work import Work

logger = logging.getLogger(__name__)


def set_going(work: Work) -> None:
    """A new call to a remote tool is advanced in this process, which saves the hop through Celery."""
    call_id = work.call.id
    if work.tool.kind.remote:
        transaction.on_commit(lambda: inline.submit(advance, call_id) or queue.send(call_id))
    else:
        queue.nudge(call_id, worker=affinity.home_of(work))


def advance(call_id: str, *, for_client: bool = False) -> Call | None:
    """With `for_client`, an external call is started for its agent to run, and returned."""
    with borrowed_connection(), suppress(Overtaken):
        if call := leases.take(call_id):
            with leases.kept(call) as lease:
                try:
                    _resume(call, lease) if call.status == Status.RUNNING else _begin(call, lease, for_client)
                except Overtaken:
                    raise
                except Exception:
                    logger.exception("A fault while advancing %s", call_id)
                    execution.abandon(call_id, lease.token)
            return call
    return None


def _begin(call: Call, lease: Lease, for_client: bool) -> None:
    catalog = current_catalog(call.tenant_id)
    tool = catalog.tools.get(call.tool)
    if tool is None:
        return finishing.end(call, endings.denied("forbidden", "The tool was withdrawn."))
    work = Work(call, catalog, tool)
    work.timings["queue_ms"] = (timezone.now() - call.changed_at).total_seconds() * 1000
    call.effect, call.inspection = tool.config.effect, None

    ending = standing.withdrawal(call) or _predecessors_verdict(call)
    if not ending and (call.catalog_id != catalog.id or call.round):
        ending = admission.refusal(work)
    if ending:
        return _refuse(work, ending)
    if _must_wait(work):
        return None

    with closing(work.open_session(expects_state=affinity.expects_state(work))) as session:
        try:
            ending = _look(work, session, lease) or gate.enter(work, for_client=for_client)
        except Parked:
            return None
        if ending:
            _refuse(work, ending)
        elif call.status == Status.RUNNING and not tool.kind.runs_in_client:
            execution.run(work, session, lease)
    return None


def _predecessors_verdict(call: Call) -> Ending | None:
    needed = [call_id for call_id, must_succeed in call.after.items() if must_succeed]
    failed = Call.objects.filter(id__in=needed).exclude(status__in=[*OPEN, Status.SUCCEEDED])
    return endings.DEPENDENCY_FAILED if needed and failed.exists() else None


def _must_wait(work: Work) -> bool:
    call = work.call
    unfinished = Call.objects.filter(id__in=call.after).exclude(status=Status.SUCCEEDED)
    if call.after and any(
        status in OPEN or call.after[id] for id, status in unfinished.values_list("id", "status")
    ):
        claims.park(call, claims.PREDECESSOR)
        if not unfinished.filter(status__in=OPEN).exists():
            queue.nudge(call.id)  # the last of them ended while this call was being parked
        return True
    return affinity.hand_over(work) or not claims.take_or_park(call, claims.slots_needed(call, work.tool))


def _look(work: Work, session: Session, lease: Lease) -> Ending | None:
    if failure := execution.prepare(work, session, lease):
        return endings.before_running(failure)
    return inspect_under_claim(work, session, lease) if work.tool.kind.inspects else None


def _refuse(work: Work, ending: Ending) -> None:
    if not rounds.undo_edit(work, ending):
        finishing.finish(work, ending)


def _resume(call: Call, lease: Lease) -> None:
    """Its worker was lost. It goes on under the catalog that it started under, or not at all."""
    work = Work.as_started(call)
    with closing(work.open_session(expects_state=affinity.expects_state(work))) as session:
        execution.resume(work, session, lease)
