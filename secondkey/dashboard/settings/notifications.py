"""Where notifications go, and how the latest ones fared."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from accounts.signin.views import user_of
from approvals.models import Delivery
from approvals.notifications import outbox
from secondkey.dashboard.settings.common import done, show

LATEST = 50


def notifications(request: HttpRequest) -> HttpResponse:
    tenant = user_of(request).tenant_id
    destinations = [(*address, each) for address, each in outbox.current_destinations(tenant).items()]
    deliveries = Delivery.objects.filter(tenant_id=tenant).defer("data").order_by("-id")[:LATEST]
    is_sending = any(each.event == "test" and each.due_at for each in deliveries)
    context = {"destinations": destinations, "deliveries": deliveries, "is_sending": is_sending}
    return show(request, "notifications", "notifications", **context)


def send_test(request: HttpRequest) -> HttpResponse:
    admin, route, name = user_of(request), request.POST.get("route", ""), request.POST.get("name", "")
    outbox.send_test(admin.tenant_id, (route, name), user=admin.name)
    return done(request, reverse("settings:notifications"), f"A test is on its way to {name}.")
