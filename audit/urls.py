from django.urls import path

from audit import views

app_name = "audit"
urlpatterns = [
    path("", views.search, name="search"),
    path("overview", views.search_overview, name="overview"),
    path("filter", views.add_filters, name="filter"),
    path("export", views.export, name="export"),
    path("verify", views.verify_log, name="verify"),
    path("checkpoint.json", views.checkpoint_file, name="checkpoint"),
    path("calls/<str:call_id>/receipt", views.receipt, name="receipt"),
    path("calls/<str:call_id>/receipt.json", views.receipt_file, name="receipt_file"),
]
