"""Work that recurs. Every worker does all of it, so there is no scheduler to lose."""

import logging
import threading

from django.utils.module_loading import import_string

from secondkey_common.threads import OUTAGES, borrowed_connection

logger = logging.getLogger(__name__)

# Each job, and the seconds between its runs. Each has a thread, so that a slow one delays no other.
JOBS = {
    "dispatch.calls.sweeper.sweep": 1.0,
    "dispatch.scheduling.affinity.heartbeat": 3.0,
    "secondkey.runtime.periodic.tend_sandboxes": 1.0,
    "audit.upkeep.tick": 0.5,
    "approvals.upkeep.tick": 1.0,
    "secondkey.operations.erasure.tick": 60.0,
    "accounts.notices.send_mail": 2.0,
    "dispatch.oauth.links.forget_expired": 600.0,
    "accounts.upkeep.forget_expired": 3600.0,
}


class Periodic:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=job, name=job[0], daemon=True) for job in JOBS.items()
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(timeout=5)

    def _repeat(self, job: str, seconds: float) -> None:
        while not self._stopping.wait(seconds):
            try:
                with borrowed_connection():
                    import_string(job)()
            except OUTAGES as error:
                logger.warning("%s could not use the database: %s", job, error)
            except Exception:
                logger.exception("%s failed", job)


def tend_sandboxes() -> None:
    from dispatch import changes
    from dispatch.kinds.sandboxed import sandboxes
    from dispatch.scheduling import queue

    sandboxes.tick()
    changes.publish({"type": "pool", "worker": queue.WORKER, "pool": sandboxes.snapshot()})
