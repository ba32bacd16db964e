"""What every page shares: its security policy, the reader's time zone, and refusals shown as pages."""

import logging
from collections.abc import Callable
from datetime import UTC, tzinfo
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.cache import add_never_cache_headers

from secondkey_common.errors import Refusal
from secondkey_common.threads import OUTAGES

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
HEADINGS = {403: "Not allowed", 404: "Not found", 409: "This has changed", 429: "Try again shortly"}
logger = logging.getLogger(__name__)


class PageMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with timezone.override(zone_of(request)):
            response = self.get_response(request)
        # Browsers apply form-action to redirects too, and single sign-on and OAuth redirect to a provider.
        forms = "" if request.path.startswith(("/accounts/", "/connect/")) else "; form-action 'self'"
        response.headers.setdefault("Content-Security-Policy", POLICY + forms)
        add_never_cache_headers(response)
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, OUTAGES):  # plain text, because a page's frame needs the database too
            logger.warning("The database is unavailable: %s", exception)
            text = "The database is unavailable. Try again shortly."
            return HttpResponse(text, "text/plain", status=503, headers={"Retry-After": "1"})
        if not isinstance(exception, Refusal):
            return None
        context = {"heading": HEADINGS.get(exception.status, "That cannot be done"), "reason": str(exception)}
        return render(request, "error.html", context, status=exception.status)


def zone_of(request: HttpRequest) -> tzinfo:
    """The zone that static/js/times.js put in a cookie."""
    try:
        return ZoneInfo(unquote(request.COOKIES.get("zone", "")))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC
