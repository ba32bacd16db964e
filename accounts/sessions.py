"""What pages need to know about the browser's session."""

from datetime import UTC, datetime
from urllib.parse import urlencode

from django.http import HttpRequest

SIGNED_IN_AT = "signed_in_at"


def signed_in_at(request: HttpRequest) -> datetime | None:
    """When the user last proved who they are, by signing in or by confirming it since."""
    at = request.session.get(SIGNED_IN_AT)
    return None if at is None else datetime.fromtimestamp(at, UTC)


def reauthenticate_url(next: str) -> str:
    return f"/accounts/confirm/?{urlencode({'next': next})}"
