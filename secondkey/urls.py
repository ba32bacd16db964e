from django.urls import include, path

urlpatterns = [
    path("", include("accounts.urls")),
    path("approvals/", include("approvals.urls")),
    path("audit/", include("audit.urls")),
    path("settings/", include("secondkey.admin.urls")),
    path("", include("secondkey.pages.urls")),
]
