"""Agents, and every bearer credential."""

from datetime import timedelta

from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from accounts import actions
from accounts.models import Agent, AgentKey, UserToken, in_force
from accounts.signin.views import user_of
from secondkey.dashboard.settings.common import bound, done, errors_on, show, show_once, shown_once
from secondkey.dashboard.settings.forms import AgentForm, LifetimeForm, NewAgentForm
from secondkey.dashboard.settings.reach import reach_of
from secondkey.dashboard.settings.snippets import snippets
from secondkey_common.errors import Malformed

OVERLAP = timedelta(hours=24)


def _agent(request: HttpRequest, id: int) -> Agent:
    return get_object_or_404(Agent, tenant_id=user_of(request).tenant_id, id=id)


def _page_of(agent: Agent) -> str:
    return reverse("settings:agent", args=[agent.id])


def agents(request: HttpRequest) -> HttpResponse:
    admin, form = user_of(request), bound(request, NewAgentForm)
    if form.is_valid():
        with errors_on(form):
            added, key = actions.add_agent(admin.tenant_id, actor=admin.actor, **form.cleaned_data)
            return show_once(request, _page_of(added), key)
    active = Prefetch("keys", AgentKey.objects.filter(in_force()), to_attr="active_keys")
    rows = Agent.objects.filter(tenant_id=admin.tenant_id).prefetch_related(active).order_by("name")
    return show(request, "agents", "agents", agents=rows, form=form)


def agent(request: HttpRequest, id: int) -> HttpResponse:
    row = _agent(request, id)
    form = bound(request, AgentForm, initial={"roles": row.roles, "acts_for": row.acts_for})
    if form.is_valid():
        with errors_on(form):
            actions.change_agent(row, actor=user_of(request).actor, **form.cleaned_data)
            return done(request, request.path, f"Saved {row.name}.")
    key, reach = shown_once(request), reach_of(_agent(request, id))  # as stored, if a change was refused
    context = {
        "keys": row.keys.order_by("-id"),
        "key": key,
        "reach": reach,
        "snippets": snippets(key),
        "lifetime": LifetimeForm(),
    }
    return show(request, "agents", "agent", agent=row, form=form, **context)


def issue_key(request: HttpRequest, id: int) -> HttpResponse:
    row, form, actor = _agent(request, id), LifetimeForm(request.POST), user_of(request).actor
    if not form.is_valid():
        raise Malformed("Choose one of the lifetimes on offer.")
    if "rotate" in request.POST:
        key = actions.rotate_keys(row, actor=actor, overlap=OVERLAP, **form.cleaned_data)
    else:
        key = actions.issue_key(row, actor=actor, **form.cleaned_data)
    return show_once(request, _page_of(row), key)


def keys(request: HttpRequest) -> HttpResponse:
    tenant = user_of(request).tenant_id
    agent_keys = AgentKey.objects.filter(in_force(), agent__tenant_id=tenant).select_related("agent")
    tokens = UserToken.objects.filter(in_force(), user__tenant_id=tenant).select_related("user")
    return show(request, "keys", "keys", keys=agent_keys.order_by("-id"), tokens=tokens.order_by("-id"))


def revoke_key(request: HttpRequest, id: int) -> HttpResponse:
    admin = user_of(request)
    key = get_object_or_404(AgentKey, agent__tenant_id=admin.tenant_id, id=id)
    actions.revoke_key(key, actor=admin.actor)
    back = _page_of(key.agent) if "from_agent" in request.POST else reverse("settings:keys")
    return done(request, back, f"Revoked {key.hint}.")


def revoke_token(request: HttpRequest, id: int) -> HttpResponse:
    admin = user_of(request)
    token = get_object_or_404(UserToken, user__tenant_id=admin.tenant_id, id=id)
    actions.revoke_token(token, actor=admin.actor)
    return done(request, reverse("settings:keys"), f"Revoked {token.hint}.")
