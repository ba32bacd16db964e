"""When to try again, and after how long."""

import random
from collections.abc import Callable
from typing import TypeVar

from dispatch.calls.job import Job
from dispatch.catalog.kind import Failure
from dispatch.scheduling.leases import Lease
from dispatch.transitions import Overtaken

T = TypeVar("T")

FIRST_DELAY = 0.2
# A longer Retry-After goes to the model instead, because waiting here holds a thread.
LONGEST_DELAY = 10


def delay_before_retry(job: Job, failure: Failure, attempts: int) -> float | None:
    """None when the failure is not worth another attempt."""
    if not failure.transient or attempts > job.tool.config.retries:
        return None
    if failure.retry_after is not None:
        return failure.retry_after if failure.retry_after <= LONGEST_DELAY else None
    return min(LONGEST_DELAY, FIRST_DELAY * 2.0 ** (attempts - 1) * random.uniform(1, 1.5))


def wait(lease: Lease, seconds: float) -> None:
    if lease.lost.wait(seconds):
        raise Overtaken


def with_retries(job: Job, lease: Lease, step: Callable[[], T]) -> T:
    """Repeat a step that has no effect for as long as it fails in a way that may pass."""
    attempts = 1
    while isinstance(outcome := step(), Failure):
        delay = delay_before_retry(job, outcome, attempts)
        if delay is None or job.is_approved:  # which is postponed instead, and keeps no thread
            break
        wait(lease, delay)
        attempts += 1
    return outcome
