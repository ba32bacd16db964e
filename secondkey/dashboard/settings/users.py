"""Users, and invitations to become one."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from accounts import actions, links
from accounts.models import Link, Role, User
from accounts.signin import sso
from accounts.signin.events import FACTORS
from accounts.signin.views import user_of
from secondkey.dashboard.settings.common import bound, done, errors_on, show, show_once, shown_once
from secondkey.dashboard.settings.forms import InvitationForm, UserForm


def _user(request: HttpRequest, id: int) -> User:
    return get_object_or_404(User, tenant_id=user_of(request).tenant_id, id=id)


def _page_of(user: User) -> str:
    return reverse("settings:user", args=[user.id])


def users(request: HttpRequest) -> HttpResponse:
    rows = User.objects.filter(tenant_id=user_of(request).tenant_id).prefetch_related("authenticator_set")
    context = {"is_required": user_of(request).tenant.requires_second_factor}
    return show(request, "users", "users", users=rows.order_by("-is_active", "username"), **context)


def set_second_factor(request: HttpRequest, is_required: bool) -> HttpResponse:
    admin = user_of(request)
    actions.require_second_factor(admin.tenant_id, is_required, actor=admin.actor)
    words = "now needs" if is_required else "no longer needs"
    return done(request, reverse("settings:users"), f"Voting {words} a second factor.")


def user(request: HttpRequest, id: int) -> HttpResponse:
    admin, row = user_of(request), _user(request, id)
    form = bound(request, UserForm, initial={field: getattr(row, field) for field in UserForm.base_fields})
    if form.is_valid():
        with errors_on(form):
            actions.change_user(row, actor=admin.actor, **form.cleaned_data)
            stepped_down = row == admin and not row.has_role(Role.ADMIN)
            return done(request, "/" if stepped_down else request.path, f"Saved {row.name}.")
    factors = sorted({FACTORS[each.type] for each in row.authenticator_set.all()})  # type: ignore[attr-defined]
    context = {"link": shown_once(request), "is_managed": sso.manages(row), "factors": factors}
    return show(request, "users", "user", person=row, form=form, **context)


def set_active(request: HttpRequest, id: int, is_active: bool) -> HttpResponse:
    row = _user(request, id)
    actions.change_user(row, actor=user_of(request).actor, is_active=is_active)
    return done(request, _page_of(row), f"{'Activated' if is_active else 'Deactivated'} {row.name}.")


def sign_in_link(request: HttpRequest, id: int) -> HttpResponse:
    row = _user(request, id)
    return show_once(request, _page_of(row), links.sign_in_link(row, actor=user_of(request).actor))


def sign_out(request: HttpRequest, id: int) -> HttpResponse:
    row = _user(request, id)
    actions.end_sessions(row, actor=user_of(request).actor)
    return done(request, _page_of(row), f"Signed {row.name} out everywhere.")


def remove_factors(request: HttpRequest, id: int) -> HttpResponse:
    row = _user(request, id)
    actions.remove_second_factors(row, actor=user_of(request).actor)
    return done(request, _page_of(row), f"{row.name} now has no second factor.")


def invitations(request: HttpRequest) -> HttpResponse:
    admin, form = user_of(request), bound(request, InvitationForm)
    if form.is_valid():
        with errors_on(form):
            return show_once(
                request, request.path, links.invite(admin.tenant_id, actor=admin.actor, **form.cleaned_data)
            )
    context = {"invitations": links.open_invitations(admin.tenant_id), "provider": settings.SINGLE_SIGN_ON}
    return show(request, "invitations", "invitations", link=shown_once(request), form=form, **context)


def withdraw(request: HttpRequest, id: int) -> HttpResponse:
    admin = user_of(request)
    link = get_object_or_404(Link, tenant_id=admin.tenant_id, purpose=Link.Purpose.INVITATION, id=id)
    links.withdraw(link, actor=admin.actor)
    return done(
        request, reverse("settings:invitations"), f"Withdrew the invitation for {link.invited['name']}."
    )
