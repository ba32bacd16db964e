from django.urls import path

from secondkey.dashboard.insights import replaying, views

app_name = "insights"
urlpatterns = [
    path("", views.overview, name="overview"),
    path("replay", replaying.replay, name="replay"),
]
