"""The Celery app. Messages carry ids and may be lost or repeated: the rows are the truth."""

import threading
from queue import Empty
from typing import Any

from celery import Celery
from celery.worker import state
from django.conf import settings
from kombu.transport import memory

_message_sent = threading.Event()


class WakingChannel(memory.Channel):
    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:
        super()._put(queue, message, **kwargs)  # type: ignore[no-untyped-call]
        _message_sent.set()


class WakingTransport(memory.Transport):
    """The in-process broker, woken by each message where kombu's would poll."""

    Channel = WakingChannel

    def drain_events(self, connection: Any, timeout: float | None = None, **kwargs: Any) -> None:
        assert self.cycle
        for wait in (0, timeout or 1):
            if state.should_stop is None:
                _message_sent.wait(wait)
                _message_sent.clear()
            if state.should_stop is not None:  # Celery asks for one more message after it is told to stop
                break
            try:
                self.cycle.get(self._deliver, timeout=timeout)  # type: ignore[no-untyped-call]
            except Empty:
                continue
            return
        raise TimeoutError


def wake_worker() -> None:
    _message_sent.set()


_redis_options = {**settings.REDIS_TIMEOUTS, "max_retries": 0, "global_keyprefix": settings.REDIS_PREFIX}
app = Celery("secondkey", include=["dispatch.tasks"], fixups=[])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost",
    broker_transport=None if settings.REDIS_URL else "secondkey.celery:WakingTransport",
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options=_redis_options if settings.REDIS_URL else {},
    task_default_queue="secondkey",  # which names the exchange and the routing key too
    task_publish_retry=False,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=1 if settings.REDIS_URL else 0,
)
app.set_default()
