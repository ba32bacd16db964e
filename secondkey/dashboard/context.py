"""What the frame around every page shows."""

from functools import cache, partial
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from accounts import notices
from accounts.models import User
from approvals.queue import pending_count
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Freeze
from dispatch.policy.terms import Observation


class Section(NamedTuple):
    label: str
    icon: str
    paths: tuple[str, ...]  # the first is its link
    roles: tuple[str, ...]


EVERYONE = ("reviewer", "auditor", "admin")
SECTIONS = (
    Section("Live", "live", ("/", "/freezes/"), EVERYONE),
    Section("Approvals", "key", ("/approvals/",), ("reviewer", "admin")),
    Section("Runs", "runs", ("/runs/", "/calls/"), EVERYONE),
    Section("Audit", "audit", ("/audit/",), ("auditor", "admin")),
    Section("Insights", "insights", ("/insights/",), ("auditor", "admin")),
    Section("Catalog", "catalog", ("/catalog/",), ("auditor", "admin")),
    Section("Settings", "settings", ("/settings/",), ("admin",)),
)


def chrome(request: HttpRequest) -> dict[str, Any]:
    user = getattr(request, "user", None)
    if not isinstance(user, User):
        return {}
    return {
        "sections": [(each, _holds(each, request.path)) for each in SECTIONS if user.has_role(*each.roles)],
        "pending_count": cache(partial(pending_count, user.tenant_id)),
        "account_notices": partial(notices.unread, request, user),
        "freezes": Freeze.objects.filter(tenant_id=user.tenant_id).order_by("id"),
        "observing": SimpleLazyObject(partial(_observing, user.tenant_id)),
    }


def _observing(tenant: str) -> Observation | None:
    terms = current_catalog(tenant).config.observe
    return terms if terms and timezone.now() < terms.until else None


def _holds(section: Section, path: str) -> bool:
    return any(path == each if each == "/" else path.startswith(each) for each in section.paths)
