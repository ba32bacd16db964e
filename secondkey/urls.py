from django.urls import include, path, re_path

from secondkey.api import no_such_route, routes
from secondkey.operations.telemetry import scraping
from secondkey.runtime import health

urlpatterns = [
    path("api/v1/", no_such_route),  # where Ninja would give a page
    path("api/v1/", routes()),
    re_path("^api(?:/|$)", no_such_route),
    path("healthz", health.ready),
    path("metrics", scraping.metrics),
    path("", include("accounts.urls")),
    path("approvals/", include("approvals.plans.urls")),
    path("approvals/", include("approvals.urls")),
    path("audit/", include("audit.urls")),
    path("insights/", include("secondkey.dashboard.insights.urls")),
    path("settings/", include("secondkey.dashboard.settings.urls")),
    path("", include("secondkey.dashboard.urls")),
]
