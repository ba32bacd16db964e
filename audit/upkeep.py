"""The audit log's background work."""

import logging
import time
from typing import Any

from audit.proof import sealing
from audit.proof.formats import Unproven
from secondkey_common.errors import NotFound

logger = logging.getLogger(__name__)

_COMPLAIN_EVERY = 60
_next_complaint: dict[str, float] = {}


def tick() -> None:
    """Seal and index new events. Any number of processes may call it, about once a second."""
    for tenant in sealing.tenants_behind():
        try:
            sealing.catch_up(tenant, seconds=1)
        except Exception as error:  # one tenant's trouble must not stop the others' logs
            if time.monotonic() >= _next_complaint.get(tenant, 0):
                _next_complaint[tenant] = time.monotonic() + _COMPLAIN_EVERY
                unexpected = not isinstance(error, Unproven)
                logger.error("Cannot seal the events of %s: %s", tenant, error, exc_info=unexpected)


def bring_up_to_date(tenant: str, *, seconds: float = 2) -> str:
    """Catch up before reading. Returns a warning for the reader if the newest events will be missing."""
    try:
        return (
            "" if sealing.catch_up(tenant, seconds=seconds) else "The newest events are still being indexed."
        )
    except Unproven as error:
        return f"New events are not being sealed or indexed. {error} Run: secondkey audit verify"


def checkpoint_now(tenant: str) -> dict[str, Any]:
    bring_up_to_date(tenant)
    if checkpoint := sealing.latest_checkpoint(tenant):
        return checkpoint
    raise NotFound("There is no checkpoint yet, because the log has no events.")
