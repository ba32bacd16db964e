from django.urls import path

from approvals.plans import views

urlpatterns = [
    path("plan_<slug:id>", views.plan_page),
    path("plan_<slug:id>/standing", views.standing),
    path("plan_<slug:id>/approve", views.approve),
    path("plan_<slug:id>/reject", views.reject),
    path("plan_<slug:id>/reveal", views.reveal),
]
