"""Cancelling withdraws approvals and stops reads. A write that has started is left to report its outcome."""

from django.db import transaction
from django.utils import timezone

from audit.events import Kind
from audit.log import record
from dispatch import endings, finishing, runs, transitions
from dispatch.endings import Ending
from dispatch.models import OPEN, Call, Run, Status

CALL_CANCELLED = endings.cancelled("The call was cancelled.")


@transaction.atomic
def cancel_call(call_id: str, *, actor: str, ending: Ending = CALL_CANCELLED) -> Call:
    call = transitions.lock(call_id)
    if call.is_open and not (call.status == Status.RUNNING and call.is_write):
        finishing.end(call, ending, actor=actor)
    return call


def cancel_run(run: Run, *, actor: str) -> None:
    with transaction.atomic():
        if Run.objects.filter(id=run.id, cancelled_at=None).update(cancelled_at=timezone.now()):
            record(Kind.RUN_CANCELLED, run.tenant_id, actor, runs.identity(run))
    # From here on the gate lets none of them start. Newest first, so that none ends as `dependency_failed`.
    for call_id in list(run.call_set.filter(status__in=OPEN).order_by("-id").values_list("id", flat=True)):
        cancel_call(call_id, actor=actor, ending=endings.RUN_CANCELLED)
    run.refresh_from_db(fields=["cancelled_at"])
