"""The reviewers' side's periodic work. Any number of processes may do it at once."""

import time

from approvals import escalation
from approvals.notifications import sending

TIDY_SECONDS = 3600
_tidied_at = float("-inf")


def tick() -> None:
    global _tidied_at
    sending.start_due()
    escalation.chase_due()
    if time.monotonic() - _tidied_at > TIDY_SECONDS:
        _tidied_at = time.monotonic()
        sending.forget_old()
