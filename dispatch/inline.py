"""Threads that let a web process advance calls to remote tools itself, which saves the hop through Celery."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from django.conf import settings
from django.db import transaction

from dispatch.models import Call
from dispatch.threads import DATABASE_THREADS

_for_queued = ThreadPoolExecutor(max(1, settings.WORKER_THREADS), thread_name_prefix="inline")
# Room is checked before the commit and taken after it. The spare threads are for calls that pass together,
# since one that has started must never wait here with nobody renewing its lease.
_for_started = ThreadPoolExecutor(
    settings.WORKER_THREADS + DATABASE_THREADS * settings.MAX_PARALLEL_IN_TURN, thread_name_prefix="started"
)

Progress = Future[Call | None]


def after_commit(advance: Callable[[], Call | None], *, has_started: bool = False) -> Progress:
    """Gives the call as it was last committed, or None if that is not known."""
    progress: Progress = Future()
    progress.set_running_or_notify_cancel()  # so that a request that stops waiting cannot cancel it

    def work() -> None:
        call = None
        try:
            call = advance()
        finally:
            progress.set_result(call)

    transaction.on_commit(lambda: (_for_started if has_started else _for_queued).submit(work))
    return progress


def drain() -> None:
    _for_queued.shutdown()
    _for_started.shutdown()
