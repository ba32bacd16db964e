"""One-time links, and a user's own account."""

import json
from collections.abc import Callable
from datetime import datetime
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
from django.utils import timezone
from django.utils.http import urlencode
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from fido2.webauthn import AuthenticationResponse, RegistrationResponse

from accounts import actions, notices
from accounts.access import find_token
from accounts.interventions import Custody
from accounts.links import find_link, use_link
from accounts.models import Link, Role, User, in_force
from accounts.sessions import proof_of, reauthenticate_url, signed_in_recently
from accounts.signin import sso
from accounts.signin.forms import FirstAdminForm, NewPasswordForm
from secondkey_common.errors import Forbidden, Refusal
from secondkey_common.viewers import role_required

View = Callable[..., HttpResponse]
form_page = require_http_methods(["GET", "HEAD", "POST"])


def user_of(request: HttpRequest) -> User:
    user = cast(User, request.user)
    user.custody = user.custody or Custody(user, proof_of(request))
    return user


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
    """allauth's forms crash on an answer that lacks a part, and take one from any subdomain or port."""
    answer = RegistrationResponse if new else AuthenticationResponse

    @wraps(view)
    def checking(request: HttpRequest) -> HttpResponse:
        if text := request.POST.get("credential"):
            try:
                asker = answer.from_dict(json.loads(text)).response.client_data
            except (KeyError, RecursionError, TypeError, ValueError) as error:
                raise Refusal("The passkey's answer cannot be read. Go back and try again.") from error
            if asker.cross_origin or asker.origin not in (
                settings.PUBLIC_URL,
                f"{request.scheme}://{request.get_host()}",
            ):
                raise Refusal("The passkey answered another site's page. Use it on Secondkey's own.")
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
    return _account_page(request)


def _account_page(request: HttpRequest, new_token: str = "") -> HttpResponse:
    user = user_of(request)
    factors = Authenticator.objects.filter(user=user).order_by("id")
    context = {
        "is_managed": sso.manages(user),
        "has_app": factors.filter(type="totp").exists(),
        "passkeys": factors.filter(type="webauthn"),
        "recovery": factors.filter(type="recovery_codes").first(),
        "tokens": user.tokens.filter(in_force()).order_by("id"),
        "ends_at": request.session.get_expiry_date(),
        "new_token": new_token,
        "changes": notices.in_words(notices.news_for(user)),
        "lacks_second_factor": user.has_role(Role.REVIEWER) and Custody.of(user).lacks_second_factor,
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
    methods = get_adapter().get_reauthentication_methods(request.user)
    if "second_factor" in request.GET and not is_managed:
        methods = [each for each in methods if each["id"].startswith("mfa_")]
        if not methods:
            return redirect("account")
    if is_managed or methods[0]["id"] == "confirm":
        return render(request, "account/confirm.html", {"is_managed": is_managed})
    return redirect(f"{methods[0]['url']}?{urlencode({'next': next_url})}")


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
def dismiss_notices(request: HttpRequest) -> HttpResponse:
    """Only those that the page showed: one may have come since."""
    try:
        up_to = datetime.fromisoformat(request.POST.get("up_to", "")).astimezone()
    except (OverflowError, ValueError):
        raise Refusal("Say up to which time the notices were read.") from None
    response = redirect(get_next_redirect_url(request) or "/")
    notices.dismiss(user_of(request), up_to, response)
    return response


@role_required(Role.REVIEWER)
@require_POST
@never_cache
def make_token(request: HttpRequest) -> HttpResponse:
    """It carries the session's proof to the API, and so it ends with the session."""
    if not signed_in_recently(request):
        return redirect(reauthenticate_url("/accounts/"))
    user, lifetime = user_of(request), request.session.get_expiry_date() - timezone.now()
    proof = proof_of(request)
    token = actions.issue_token(user, actor=user.actor, can_vote=True, lifetime=lifetime, proof=proof)
    return _account_page(request, token)


@login_required
@require_POST
def revoke_token(request: HttpRequest, hint: str) -> HttpResponse:
    user = user_of(request)
    actions.revoke_token(find_token(user, hint), actor=user.actor)
    messages.success(request, f"Revoked {hint}.")
    return redirect("account")
