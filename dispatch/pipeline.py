"""The path of a call after intake. `advance` takes it as far as it can go.

wait for predecessors -> take slots -> inspect under the resource's claim -> the gate -> run -> finish

It is safe to call at any time, from any process, any number of times: only the holder of the lease acts.
"""

import logging
from collections.abc import Callable
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial

from django.utils import timezone

from dispatch import (
    admission,
    affinity,
    claims,
    crowding,
    endings,
    execution,
    finishing,
    gate,
    inline,
    leases,
    predecessors,
    queue,
    rounds,
)
from dispatch.catalog import catalog_by_id
from dispatch.endings import Ending
from dispatch.inspecting import Parked, inspect_under_claim
from dispatch.kinds.base import Session
from dispatch.leases import Lease
from dispatch.models import Call, Status
from dispatch.standing import standing_of
from dispatch.threads import OUTAGES, borrowed_connection
from dispatch.transitions import Overtaken
from dispatch.work import Work

logger = logging.getLogger(__name__)


def set_going(work: Work, catalog_id: int | None) -> inline.Progress | None:
    """Called in the transaction that stores a new call, with the id of the catalog in force there."""
    call, kind = work.call, work.tool.kind
    if not (kind.remote and crowding.has_room(call)):
        queue.join(call, worker=affinity.home_of(work))
        return None
    has_more_to_do = (
        kind.inspects or kind.needs_preparing or call.after or claims.slots_needed(call, work.tool)
    )
    if has_more_to_do or catalog_id != work.catalog.id:
        return inline.after_commit(partial(advance, call.id))

    # With nothing to look at or wait for, it meets the gate now, and the whole call takes two commits.
    session = work.open_session()
    if ending := gate.enter_at_intake(work):
        finishing.finish(work, ending)
    if call.status != Status.RUNNING:
        return None
    own = replace(work, call=copy(call))  # the request's copy must never show what is not yet committed
    run = partial(_under_lease, own.call, partial(execution.run, own, session))
    return inline.after_commit(run, has_started=True)


def advance(call_id: str, *, for_client: bool = False) -> Call | None:
    """The call as this left it, if it had the lease. `for_client` starts an external call for its agent."""
    with borrowed_connection():
        call = leases.take(call_id)
        if call is None:
            return None
        step = _resume if call.status == Status.RUNNING else partial(_begin, for_client=for_client)
        return _under_lease(call, partial(step, call), must_go_on=for_client)


def _under_lease(call: Call, step: Callable[[Lease], None], *, must_go_on: bool = False) -> Call | None:
    must_go_on |= call.status == Status.RUNNING
    with (
        borrowed_connection(),
        leases.kept(call) as lease,
        crowding.seated(call, regardless=must_go_on) as seat,
    ):
        try:
            if seat:
                step(lease)
            else:
                leases.give_up(call)
                crowding.wait_for_room(call)
        except Overtaken:
            return None
        except OUTAGES as error:
            logger.warning("%s will be resumed when its lease runs out: %s", call.id, error)
            return None
        except Exception:
            logger.exception("A fault while advancing %s", call.id)
            execution.abandon(call.id, lease.token)
            return None
    return call


def _begin(call: Call, lease: Lease, *, for_client: bool) -> None:
    standing = standing_of(call)
    catalog = catalog_by_id(standing.catalog_id)
    tool = catalog.tools.get(call.tool)
    if tool is None:
        return finishing.end(call, endings.denied("forbidden", "The tool was withdrawn."))
    work = Work(call, catalog, tool)
    work.timings["queue_ms"] = (timezone.now() - call.changed_at).total_seconds() * 1000
    call.effect, call.inspection = tool.config.effect, None

    ending = standing.withdrawal or predecessors.failure(call)
    if not ending and (call.catalog_id != catalog.id or call.round):
        ending = admission.refusal(work)
    if ending:
        return _refuse(work, ending)
    if predecessors.park_behind(call) or affinity.hand_over(work):
        return None
    if not claims.take_or_park(call, claims.slots_needed(call, tool)):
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
