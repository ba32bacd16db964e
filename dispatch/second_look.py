"""A fresh inspection of an `unknown` write's resource, as evidence for whoever settles it."""

from contextlib import closing, suppress
from dataclasses import asdict

from django.db import transaction
from django.utils import timezone

from dispatch import changes, execution, transitions
from dispatch.inspecting import inspect
from dispatch.kinds.base import Failure, Inspection
from dispatch.leases import Lease
from dispatch.models import Call, Status
from dispatch.threads import borrowed_connection
from dispatch.work import Work


def look_again(call_id: str) -> None:
    with borrowed_connection(), suppress(transitions.Overtaken, Call.DoesNotExist):
        call = Call.objects.select_related("run", "agent").get(id=call_id, status=Status.UNKNOWN)
        work, lease = (
            Work.as_started(call),
            Lease(""),
        )  # an inspection has no effect, so it needs no real lease
        with closing(work.open_session()) as session:
            found = execution.prepare(work, session, lease) or inspect(work, session, lease)
        look = {
            "at": timezone.now().isoformat(),
            "inspection": asdict(found) if isinstance(found, Inspection) else None,
            "error": work.redactor().text(found.message) if isinstance(found, Failure) else "",
        }
        with transaction.atomic():
            transitions.update(call, second_look=look)
            changes.announce(call)
