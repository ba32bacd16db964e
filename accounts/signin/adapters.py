"""Where Secondkey differs from django-allauth's defaults."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.authentication import get_authentication_records
from allauth.mfa.adapter import DefaultMFAAdapter
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from accounts import interventions, vault
from accounts.models import User
from accounts.sessions import (
    note_interventions,
    note_proof,
    note_second_factor,
    signed_in_recently,
    start_clock,
)
from accounts.signin.events import method_name, record_failure, record_sign_in
from secondkey_common.errors import Forbidden


def _refuse_if_deactivated(request: HttpRequest, user: User) -> None:
    if not user.is_active:
        record_failure(request, user, "deactivated")
        raise Forbidden("Your account is deactivated. An admin can activate it again.")


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    error_messages = DefaultAccountAdapter.error_messages | {
        "username_password_mismatch": "That name and password do not match.",
        "too_many_login_attempts": "Too many failed attempts. Wait five minutes, then try again.",
    }

    def pre_login(self, request: HttpRequest, user: User, **_: Any) -> None:
        """Every way of signing in passes here once its first step has succeeded."""
        method = get_authentication_records(request, user)[-1]["method"]
        _refuse_if_deactivated(request, user)
        # A link comes from an admin or the command line, and is the way in when the provider is down.
        provider = settings.SINGLE_SIGN_ON
        if provider and provider.is_only_way and method not in ("socialaccount", "link"):
            record_failure(request, user, "single sign-on is required")
            raise Forbidden(f"Sign in with {provider.label}.")

    def login(self, request: HttpRequest, user: User) -> None:
        _refuse_if_deactivated(request, user)  # again, since a second factor takes time
        steps = get_authentication_records(request, user)
        record_sign_in(request, user, list(dict.fromkeys(map(method_name, steps))))
        super().login(request, user)
        note_proof(request, getattr(request, "proved_at", timezone.now()))
        gave_factor = any(step["method"] == "mfa" for step in steps)
        note_second_factor(request, gave_factor or getattr(request, "provider_took_factor", False))
        note_interventions(request, interventions.start_session(user))
        start_clock(request)

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        user = User.objects.filter(username=credentials["username"]).first()
        reason = "unknown name" if user is None else "wrong password" if user.is_active else "deactivated"
        record_failure(request, user, reason)

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        # allauth's key includes the Host header, whose port a guesser could vary to get fresh attempts.
        return f"name:{credentials['username']}"

    def is_reauthentication_required(self, **_: Any) -> bool:
        return not signed_in_recently(self.request)

    def get_reauthentication_methods(self, user: User) -> list[dict[str, str]]:
        explanation = {"id": "confirm", "description": "Sign in again", "url": reverse("account_confirm")}
        return super().get_reauthentication_methods(user) or [explanation]

    def is_safe_url(self, url: str) -> bool:
        return url_has_allowed_host_and_scheme(url, self.request.get_host())

    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        if message_template != "account/messages/logged_in.txt":  # the frame says who is signed in
            super().add_message(request, level, message_template, *args, **kwargs)


class SecondFactorAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return vault.encrypt(text)

    def decrypt(self, encrypted_text: str) -> str:
        return vault.decrypt(encrypted_text)

    def get_totp_issuer(self) -> str:
        return "Secondkey"

    def generate_authenticator_name(self, user: User, type: str) -> str:
        return f"Passkey {user.authenticator_set.filter(type=type).count() + 1}"  # type: ignore[attr-defined]
