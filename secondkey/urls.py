from django.urls import include, path

from secondkey import health
from secondkey.api import api, no_such_route
from secondkey.telemetry import scraping

urlpatterns = [
    path("api/v1/", api.urls),
    path("api/<path:rest>", no_such_route),
    path("healthz", health.ready),
    path("metrics", scraping.metrics),
    path("", include("accounts.urls")),
    path("approvals/", include("approvals.urls")),
    path("audit/", include("audit.urls")),
    path("insights/", include("secondkey.insights.urls")),
    path("settings/", include("secondkey.admin.urls")),
    path("", include("secondkey.pages.urls")),
]
