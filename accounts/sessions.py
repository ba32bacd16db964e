"""What pages need to know about the browser's session."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone

RECENT = timedelta(minutes=5)
_SIGNED_IN_AT = "signed_in_at"
_SECOND_FACTOR = "second_factor"
_UNDER = "interventions"


@dataclass(frozen=True)
class Proof:
    """What a session, or a token that was made in one, shows of how its holder got in."""

    signed_in_at: datetime | None = None
    second_factor: bool = False
    under: list[int] = field(default_factory=list)  # the interventions that were in force then

    @property
    def is_recent(self) -> bool:
        return self.signed_in_at is not None and timezone.now() - self.signed_in_at < RECENT


def proof_of(request: HttpRequest) -> Proof:
    session = request.session
    return Proof(signed_in_at(request), session.get(_SECOND_FACTOR, False), session.get(_UNDER, []))


def signed_in_at(request: HttpRequest) -> datetime | None:
    """When the user last proved who they are, by signing in or by confirming it since."""
    at = request.session.get(_SIGNED_IN_AT)
    return None if at is None else datetime.fromisoformat(at)


def signed_in_recently(request: HttpRequest) -> bool:
    return proof_of(request).is_recent


def note_proof(request: HttpRequest, at: datetime | None) -> None:
    request.session[_SIGNED_IN_AT] = at and at.isoformat()


def note_second_factor(request: HttpRequest, was_given: bool = True) -> None:
    request.session[_SECOND_FACTOR] = was_given


def note_interventions(request: HttpRequest, ids: list[int]) -> None:
    request.session[_UNDER] = ids


def start_clock(request: HttpRequest) -> None:
    """End the session at a fixed time. Django would otherwise extend it whenever it is written to."""
    request.session.set_expiry(timedelta(seconds=settings.SESSION_COOKIE_AGE))


def reauthenticate_url(next: str) -> str:
    return f"/accounts/confirm/?{urlencode({'next': next})}"


def second_factor_url(next: str) -> str:
    return f"{reauthenticate_url(next)}&second_factor"
