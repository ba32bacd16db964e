"""What pages need to know about the browser's session."""

from datetime import datetime, timedelta
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone

RECENT = timedelta(minutes=5)
_SIGNED_IN_AT = "signed_in_at"


def signed_in_at(request: HttpRequest) -> datetime | None:
    """When the user last proved who they are, by signing in or by confirming it since."""
    at = request.session.get(_SIGNED_IN_AT)
    return None if at is None else datetime.fromisoformat(at)


def signed_in_recently(request: HttpRequest) -> bool:
    at = signed_in_at(request)
    return at is not None and timezone.now() - at < RECENT


def note_proof(request: HttpRequest, at: datetime | None) -> None:
    request.session[_SIGNED_IN_AT] = at and at.isoformat()


def start_clock(request: HttpRequest) -> None:
    """End the session at a fixed time. Django would otherwise extend it whenever it is written to."""
    request.session.set_expiry(timedelta(seconds=settings.SESSION_COOKIE_AGE))


def reauthenticate_url(next: str) -> str:
    return f"/accounts/confirm/?{urlencode({'next': next})}"
