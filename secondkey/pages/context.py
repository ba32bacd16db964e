"""What the frame around every page shows."""

from functools import partial
from typing import Any, NamedTuple

from django.http import HttpRequest

from accounts.models import User
from approvals.queue import pending_count
from dispatch.models import Freeze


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
        "pending_count": partial(pending_count, user.tenant_id),
        "freezes": Freeze.objects.filter(tenant_id=user.tenant_id).order_by("id"),
    }


def _holds(section: Section, path: str) -> bool:
    return any(path == each if each == "/" else path.startswith(each) for each in section.paths)
