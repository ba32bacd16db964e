"""Secrets, beside where the catalog names them."""

from collections import defaultdict

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from accounts import actions
from accounts.models import Secret
from accounts.secrets import source_of
from accounts.signin.views import user_of
from dispatch.catalog.in_force import current_catalog
from dispatch.configuring.loading.shape import secrets_named
from secondkey.dashboard.settings.common import bound, done, errors_on, show
from secondkey.dashboard.settings.forms import SecretForm


def _uses(tenant: str) -> dict[str, list[str]]:
    uses = defaultdict(list)
    for place, name in secrets_named(current_catalog(tenant).config):
        uses[name].append(".".join(map(str, place[:-1])))
    return uses


def secrets(request: HttpRequest) -> HttpResponse:
    admin, form = user_of(request), bound(request, SecretForm, initial={"name": request.GET.get("name")})
    if form.is_valid():
        with errors_on(form):
            actions.set_secret(admin.tenant_id, actor=admin.actor, **form.cleaned_data)
            return done(request, request.path, f"Stored {form.cleaned_data['name']}.")
    stored = {
        each.name: (each.updated_at, source_of(each.value))
        for each in Secret.objects.filter(tenant_id=admin.tenant_id)
    }
    uses = _uses(admin.tenant_id)
    rows = [(name, *stored.get(name, (None, "")), uses.get(name, [])) for name in sorted({*stored, *uses})]
    return show(request, "secrets", "secrets", secrets=rows, form=form)


def remove(request: HttpRequest) -> HttpResponse:
    admin, name = user_of(request), request.POST.get("name", "")
    actions.remove_secret(admin.tenant_id, name, actor=admin.actor)
    return done(request, reverse("settings:secrets"), f"Removed {name}.")
