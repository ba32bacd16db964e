"""Opening a session with a call's tool, and what the gateway lends to it. Only a `Start` makes it run."""

from contextlib import closing
from functools import partial

from django.db import transaction
from django.utils import timezone

from accounts.secrets import Secrets
from dispatch import transitions
from dispatch.calls import tracing
from dispatch.calls.job import Job
from dispatch.catalog.kind import Invocation, Session
from dispatch.models import Call
from dispatch.scheduling import affinity
from secondkey_common.threads import release_connection


def session_for(job: Job) -> closing[Session]:
    """For a call that may build on what its run has left in a sandbox."""
    return closing(open_session(job, expects_state=affinity.expects_state(job.call, job.tool)))


def open_session(job: Job, *, expects_state: bool = False) -> Session:
    call = job.call
    invocation = Invocation(
        call.tenant_id,
        call.id,
        call.run_id,
        tracing.onward(call),
        job.facts.variables,
        partial(_secret, job.secrets),
        expects_state,
        job.is_approved,
        partial(_record_commit, call),
        job.accounts,
    )
    job.trace.session = job.tool.kind.open(invocation)
    return job.trace.session


def _secret(secrets: Secrets, name: str) -> str | None:
    value = secrets.by_name.get(name)
    release_connection()  # the tool is about to run
    return value


def _record_commit(call: Call, handle: dict[str, str]) -> None:
    """From here on, whoever resumes the call follows the handle."""
    deferral = {"handle": handle, "approval": None, "heard_at": timezone.now().isoformat()}
    with transaction.atomic():
        transitions.update(call, deferral=deferral)
    release_connection()
