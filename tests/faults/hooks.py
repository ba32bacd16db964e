"""What a test's process does to itself before it becomes `secondkey`. The product has no hooks for tests."""

import os
import pkgutil
import re
import resource
import signal
import sys
from functools import wraps


def never_poll():
    """Leave a message as the only thing that can wake a long poll."""
    from dispatch.api import long_polls

    long_polls.POLL_SECONDS = 3600


def cap_memory(most_bytes):
    resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))


def break_the_worker():
    """It says whether Celery's imports are done before its thread starts, and that thread ends at once."""
    from celery.worker import WorkController

    from secondkey.startup import open_data

    open_data(create=True)
    from secondkey.runtime.worker import Worker

    start = Worker.start

    def checked(worker):
        os.write(1, f"imported ahead: {'celery.events.receiver' in sys.modules}\n".encode())
        start(worker)

    Worker.start, WorkController.start = checked, lambda _: None


def start_later():
    """As if every lease of the last process had run out since it died."""
    from django.utils import timezone

    from dispatch.models import Call
    from secondkey.runtime.periodic import JOBS
    from secondkey.startup import open_data

    open_data(create=True)
    Call.objects.filter(status__in=["queued", "running"]).update(due_at=timezone.now())
    JOBS["dispatch.calls.sweeper.sweep"] = JOBS["audit.upkeep.tick"] = 0.05


def set_trap(when, function, nth, trigger):
    """Once the file `trigger` exists, die by SIGKILL "before" or "after" the nth call of `function`."""
    start_later()
    place, name = re.fullmatch(r"(.+)[:.](\w+)", function).groups()
    owner, calls = pkgutil.resolve_name(place), []
    original = getattr(owner, name)

    @wraps(original)
    def trapped(*args, **kwargs):
        if os.path.exists(trigger):  # noqa: PTH110
            calls.append(None)
        is_due = len(calls) == nth
        result = None if is_due and when == "before" else original(*args, **kwargs)
        if is_due:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, trapped)
