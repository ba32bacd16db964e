from django.urls import path, re_path

from secondkey.dashboard import calls, catalog, connecting, freezes, live, totals

CREDENTIAL = r"^connect/(?P<tenant>[-a-zA-Z0-9_]+)/(?P<credential>[-a-zA-Z0-9_.]+)"

urlpatterns = [
    path("connect/", connecting.own_connections),
    path("connect/<slug:link_id>/<slug:key>", connecting.link_page),
    re_path(rf"{CREDENTIAL}/callback$", connecting.callback),
    re_path(rf"{CREDENTIAL}/client\.json$", connecting.client_metadata),
    path("", live.live_page),
    path("waiting", live.waiting),
    path("calls/<slug:call_id>", calls.call_page),
    path("runs/", calls.run_list),
    path("runs/<slug:run_id>", calls.run_page),
    path("audit/total", totals.total_card),
    path("freezes/", freezes.choose),
    path("freezes/banner", freezes.banner),
    path("freezes/set", freezes.freeze),
    path("freezes/lift", freezes.lift),
    path("catalog/", catalog.tools),
    path("catalog/tools/<path:name>", catalog.tool),
    path("catalog/rules/", catalog.rules),
    path("catalog/budgets/", catalog.budgets),
    path("catalog/versions/", catalog.versions),
    path("catalog/versions/<int:number>", catalog.versions),
    path("catalog/try/", catalog.trial),
]
