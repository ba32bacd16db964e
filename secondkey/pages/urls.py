from django.urls import path

from secondkey.pages import calls, catalog, freezes, live

urlpatterns = [
    path("", live.live_page),
    path("waiting", live.waiting),
    path("calls/<slug:call_id>", calls.call_page),
    path("runs/", calls.run_list),
    path("runs/<slug:run_id>", calls.run_page),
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
