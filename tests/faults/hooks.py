"""What a test's process does to itself before it becomes `secondkey`. The product has no hooks for tests."""

import os
import pkgutil
import resource
import signal
from functools import wraps


def never_poll():
    """Leave a message as the only thing that can wake a long poll."""
    from dispatch import waiting

    waiting.POLL_SECONDS = 3600


def cap_memory(most_bytes):
    resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))


def start_later():
    """As if every lease of the last process had run out since it died."""
    from django.utils import timezone

    from dispatch.models import Call
    from secondkey.periodic import JOBS
    from secondkey.startup import open_data

    open_data()
    Call.objects.filter(status__in=["queued", "running"]).update(due_at=timezone.now())
    JOBS["dispatch.sweeper.sweep"] = JOBS["audit.upkeep.tick"] = 0.05


def set_trap(when, function, nth, trigger):
    """Once the file `trigger` exists, die by SIGKILL "before" or "after" the nth call of `function`."""
    start_later()
    module, name = function.split(":")
    owner, calls = pkgutil.resolve_name(module), []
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
