"""Threads that let a web process advance calls to remote tools itself. When all are busy, Celery does it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from django.conf import settings

logger = logging.getLogger(__name__)

_pool = ThreadPoolExecutor(settings.WORKER_THREADS, thread_name_prefix="inline")
_free = threading.Semaphore(settings.WORKER_THREADS)


def submit(advance: Callable[[str], object], call_id: str) -> bool:
    """Whether a thread took it."""

    def work() -> None:
        try:
            advance(call_id)
        except Exception:
            logger.exception("%s is left for the sweeper", call_id)
        finally:
            _free.release()

    if not _free.acquire(blocking=False):
        return False
    try:
        _pool.submit(work)
    except RuntimeError:  # shutting down
        _free.release()
        return False
    return True


def drain() -> None:
    _pool.shutdown()
