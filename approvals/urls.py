from django.urls import path

from approvals import unknown_views, views

urlpatterns = [
    path("", views.queue_page),
    path("reject", views.reject_many),
    path("decided/", views.decided_page),
    path("grants/", views.grants_page),
    path("grants/<int:grant_id>/revoke", views.revoke_grant),
    path("unknown/", unknown_views.unknown_list),
    path("unknown/<slug:call_id>", unknown_views.unknown_page),
    path("unknown/<slug:call_id>/look", unknown_views.look_again),
    path("unknown/<slug:call_id>/settle", unknown_views.settle),
    path("<slug:call_id>", views.review_page),
    path("<slug:call_id>/approve", views.approve),
    path("<slug:call_id>/reject", views.reject),
    path("<slug:call_id>/reveal", views.reveal),
    path("<slug:call_id>/preview", views.preview_again),
    path("<slug:call_id>/edit", views.edit),
]
