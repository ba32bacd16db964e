"""Waiting for a worker to say what came of a reviewer's edit, or of a fresh look at the resource."""

import threading
import time
from collections.abc import Callable

from accounts.models import User
from approvals import access
from dispatch import changes
from dispatch.models import Approval
from secondkey_common.threads import release_connection

PATIENCE_SECONDS = 20
LOOK_SECONDS = 1  # in case the message is lost


def outcome_of_edit(user: User, call_id: str) -> Approval | None:
    """The latest round once the edit is decided. None if that takes long, as it does behind another write."""
    return latest_once(user, call_id, lambda each: each.state != Approval.State.EDITING, PATIENCE_SECONDS)


def latest_once(
    user: User, call_id: str, is_ready: Callable[[Approval], bool], seconds: float
) -> Approval | None:
    changed, ends_at = threading.Event(), time.monotonic() + seconds
    with changes.listening(lambda message: changed.set() if message.get("call") == call_id else None):
        while not is_ready(approval := access.access_approval(user, call_id)):
            if (left := ends_at - time.monotonic()) <= 0:
                return None
            release_connection()
            changed.wait(min(LOOK_SECONDS, left))
            changed.clear()
    return approval
