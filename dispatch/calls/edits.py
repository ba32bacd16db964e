"""A reviewer's edit that is refused. The call is held again as it was, and does not end."""

from dataclasses import replace

from django.db import transaction

from dispatch import transitions
from dispatch.calls import rounds
from dispatch.calls.evidence import redactor_for
from dispatch.calls.job import Job
from dispatch.models import Approval
from dispatch.policy.endings import Ending, Status
from dispatch.values.strict import canonical, sanitize


def undo(job: Job, ending: Ending) -> bool:
    """If it is a reviewer's edit that was refused, put the call back as it was, and tell them why."""
    call = job.call
    about_the_edit = ending.status in (Status.INVALID, Status.DENIED, Status.FAILED)
    approval = call.approvals.filter(state=Approval.State.EDITING).first() if call.round else None
    if approval is None or not about_the_edit:
        return False
    with transaction.atomic():
        transitions.lock(call.id)
        approval.notice = redactor_for(job).text(sanitize(ending.message))
        before, arguments = Job.as_decided(call), approval.effect.arguments
        before = replace(before, facts=replace(before.facts, args=arguments), trace=job.trace)
        rounds.put_on_hold(
            before, approval, approval.terms, "edit_refused", None, arguments=canonical(arguments)
        )
    return True
