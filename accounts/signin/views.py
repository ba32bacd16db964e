"""One-time links, and a user's own account."""

import json
from collections.abc import Callable
from functools import wraps
from typing import cast

from allauth.account.adapter import get_adapter
from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import get_next_redirect_url, perform_login
from allauth.account.views import LoginView
from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import logout, update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import urlencode
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from fido2.webauthn import AuthenticationResponse, RegistrationResponse

from accounts import actions
from accounts.access import find_token
from accounts.links import find_link, use_link
from accounts.models import Link, User, in_force
from accounts.sessions import reauthenticate_url, signed_in_recently
from accounts.signin import sso
from accounts.signin.forms import FirstAdminForm, NewPasswordForm
from audit.errors import Forbidden, Refusal

View = Callable[..., HttpResponse]
form_page = require_http_methods(["GET", "HEAD", "POST"])


def user_of(request: HttpRequest) -> User:
    return cast(User, request.user)


def own_credentials(view: View) -> View:
    """For pages that change how a user signs in."""

    @login_required
    @wraps(view)
    def guarded(request: HttpRequest, **kwargs: object) -> HttpResponse:
        # A password or passkey would outlive their removal at the provider.
        if sso.manages(user_of(request)):
            raise Forbidden("Your identity provider manages how you sign in.")
        return view(request, **kwargs)

    return guarded


def factor_page(view: View) -> View:
    """One of allauth's pages, made to commit a change together with its event."""

    @wraps(view)
    def committing(request: HttpRequest, **kwargs: object) -> HttpResponse:
        return (transaction.atomic(view) if request.method == "POST" else view)(request, **kwargs)

    return own_credentials(committing)


def takes_passkey(view: View, *, new: bool = False) -> View:
    """allauth's forms crash on an answer that lacks one of its parts."""
    answer = RegistrationResponse if new else AuthenticationResponse

    @wraps(view)
    def checking(request: HttpRequest) -> HttpResponse:
        if text := request.POST.get("credential"):
            try:
                answer.from_dict(json.loads(text))
            except (KeyError, RecursionError, TypeError, ValueError) as error:
                raise Refusal("The passkey's answer cannot be read. Go back and try again.") from error
        return view(request)

    return checking


def sign_in(request: HttpRequest) -> HttpResponse:
    context = {"provider": settings.SINGLE_SIGN_ON, "has_users": User.objects.exists()}
    return cast(HttpResponse, LoginView.as_view(extra_context=context)(request))


@form_page
def follow_link(request: HttpRequest, text: str) -> HttpResponse:
    """Only a POST spends the link: chat apps and mail scanners GET whatever they see."""
    link = find_link(text)
    form_class = {Link.Purpose.FIRST_ADMIN: FirstAdminForm, Link.Purpose.INVITATION: NewPasswordForm}.get(
        Link.Purpose(link.purpose)
    )
    form = form_class(request.POST if request.method == "POST" else None) if form_class else None
    if request.method == "POST" and form is None:
        return _enter(request, use_link(link))
    if form is not None and form.is_valid():
        try:
            user = use_link(
                link, name=form.cleaned_data.get("name", ""), password=form.cleaned_data["password"]
            )
        except Refusal as refusal:
            form.add_error(None, str(refusal))
        else:
            return _enter(request, user)
    return render(request, "account/link.html", {"link": link, "form": form})


def _enter(request: HttpRequest, user: User) -> HttpResponse:
    """A link stands in for the password. A second factor is still asked for."""
    logout(request)
    record_authentication(request, user, "link")
    return cast(HttpResponse, perform_login(request, user, redirect_url=get_next_redirect_url(request)))


@login_required
@require_safe
def account(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    factors = Authenticator.objects.filter(user=user).order_by("id")
    context = {
        "is_managed": sso.manages(user),
        "has_app": factors.filter(type="totp").exists(),
        "passkeys": factors.filter(type="webauthn"),
        "recovery": factors.filter(type="recovery_codes").first(),
        "tokens": user.tokens.filter(in_force()).order_by("id"),
        "ends_at": request.session.get_expiry_date(),
    }
    return render(request, "account/account.html", context)


@own_credentials
@form_page
def password(request: HttpRequest) -> HttpResponse:
    """A recent sign-in stands in for the old password, so a link also serves someone who forgot it."""
    if not signed_in_recently(request):
        return redirect(reauthenticate_url(request.path))
    user, form = user_of(request), NewPasswordForm(request.POST or None)
    if not form.is_valid():
        return render(request, "account/password.html", {"form": form})
    actions.set_password(user, form.cleaned_data["password"], actor=user.actor)
    update_session_auth_hash(request, user)
    messages.success(request, "Your password is set, and your other sessions have ended.")
    return redirect("account")


@login_required
@form_page
def confirm(request: HttpRequest) -> HttpResponse:
    """Have the user prove again who they are, by whatever means they have."""
    next_url = get_next_redirect_url(request) or "/"
    is_managed = sso.manages(user_of(request))
    if is_managed and request.method == "POST":
        return sso.redirect_to_provider(request, next_url, afresh=True)
    method = get_adapter().get_reauthentication_methods(request.user)[0]
    if is_managed or method["id"] == "confirm":
        return render(request, "account/confirm.html", {"is_managed": is_managed})
    return redirect(f"{method['url']}?{urlencode({'next': next_url})}")


@login_required
@require_POST
def end_other_sessions(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    actions.end_sessions(user, actor=user.actor)
    update_session_auth_hash(request, user)
    messages.success(request, "Your other sessions have ended.")
    return redirect("account")


@login_required
@require_POST
def revoke_token(request: HttpRequest, hint: str) -> HttpResponse:
    user = user_of(request)
    actions.revoke_token(find_token(user, hint), actor=user.actor)
    messages.success(request, f"Revoked {hint}.")
    return redirect("account")
