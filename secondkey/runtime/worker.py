"""A Celery worker on threads, with the periodic jobs. The same class serves both sizes."""

import threading

from celery.worker import state
from django.conf import settings

from dispatch.scheduling import queue
from secondkey.celery import app, wake_worker
from secondkey.runtime.periodic import Periodic


class Worker:
    def __init__(self) -> None:
        self._periodic = Periodic()
        # Made before any thread sends a message: both import `celery.events`, and would deadlock on it.
        controller = app.WorkController(
            hostname=queue.WORKER,
            pool_cls="threads",
            concurrency=settings.WORKER_THREADS,
            queues=[app.conf.task_default_queue, queue.WORKER],
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        self._thread = threading.Thread(target=controller.start, name="celery", daemon=True)

    def start(self) -> None:
        state.should_stop = None
        self._thread.start()
        self._periodic.start()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def take_no_more(self) -> None:
        state.should_stop = 0
        wake_worker()

    def stop(self) -> None:
        """Finish the calls that have started. Those that have not stay queued for the next worker."""
        from dispatch.kinds.sandboxed import sandboxes

        self.take_no_more()
        self._thread.join()
        self._periodic.stop()
        sandboxes.shut_down()
