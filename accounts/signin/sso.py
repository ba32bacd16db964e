"""Single sign-on through OpenID Connect. At each sign-in, the provider's groups set the user's roles."""

import logging
from datetime import UTC, datetime
from typing import Any, cast

import requests
from allauth.account.utils import get_next_redirect_url
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialLogin
from allauth.socialaccount.providers import registry
from allauth.socialaccount.providers.openid_connect import views as openid
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from accounts.actions.provided import NotAdmitted, admit, provider_key
from accounts.identity import SingleSignOn
from accounts.models import User
from accounts.signin.events import record_failure
from secondkey_common.errors import Forbidden, NotFound, Unavailable

PROVIDER = "sso"
log = logging.getLogger(__name__)

# Not an installed app, because then every command would import it and its HTTP and JWT libraries.
registry.register(OpenIDConnectProvider)


def _configured() -> SingleSignOn:
    config: SingleSignOn | None = settings.SINGLE_SIGN_ON
    if config is None:
        raise NotFound("Single sign-on is not set up.")
    return config


def manages(user: User) -> bool:
    config = settings.SINGLE_SIGN_ON
    return bool(config and SocialAccount.objects.filter(user=user, provider=provider_key(config)).exists())


def redirect_to_provider(request: HttpRequest, next_url: str | None, *, afresh: bool) -> HttpResponse:
    # With max_age, the provider must say when the user last proved who they are.
    asked = {"prompt": "login", "max_age": 0} if afresh else {"max_age": settings.SESSION_COOKIE_AGE}
    provider = get_adapter().get_provider(request, PROVIDER)
    try:
        response = provider.redirect(request, "login", next_url, data={"afresh": afresh}, auth_params=asked)
    except (requests.RequestException, KeyError) as error:
        log.warning("Cannot read the identity provider's configuration: %r", error)
        raise Unavailable("The identity provider cannot be reached. Try again shortly.") from error
    return cast(HttpResponse, response)


@require_POST
def start(request: HttpRequest) -> HttpResponse:
    _configured()
    return redirect_to_provider(request, get_next_redirect_url(request), afresh=False)


@require_GET
def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    _configured()
    return cast(HttpResponse, openid.callback(request, provider_id))


class ProviderAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def list_apps(
        self, request: HttpRequest, provider: str | None = None, client_id: str | None = None
    ) -> list[Any]:
        config = settings.SINGLE_SIGN_ON
        if config is None or provider not in (None, PROVIDER):
            return []
        options = {
            "server_url": config.issuer.rstrip("/"),
            "scope": config.scopes.split(),
            "oauth_pkce_enabled": True,
        }
        app = SocialApp(
            provider=OpenIDConnectProvider.id,
            provider_id=PROVIDER,
            name=config.label,
            client_id=config.client_id,
            secret=config.client_secret,
            settings=options,
        )
        return [app]

    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: object) -> object:
        return sociallogin.user  # replaced in pre_social_login

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        config, told = _configured(), sociallogin.account.extra_data
        signed = told.get("id_token", {})
        if signed.get("sub") != told["userinfo"].get("sub"):
            raise Forbidden("The identity provider's answers disagree about who you are.")
        try:
            sociallogin.user = admit(config, told["userinfo"] | signed)
        except NotAdmitted as refusal:
            record_failure(request, refusal.user, str(refusal), config.tenant)
            raise
        if (proved_at := _proved_at(signed)) is None and sociallogin.state["data"]["afresh"]:
            raise Forbidden(
                "The identity provider did not say when you signed in, so this is no recent sign-in. "
                "An operator must have it put the auth_time claim in its ID tokens."
            )
        request.proved_at = proved_at  # type: ignore[attr-defined]
        request.provider_took_factor = config.always_mfa or _took_second_factor(signed)  # type: ignore[attr-defined]

    def on_authentication_error(self, request: HttpRequest, provider: object, **details: Any) -> None:
        if details.get("exception"):
            log.warning("Single sign-on failed: %r", details["exception"])
        raise Forbidden("Single sign-on was cancelled, took too long or was refused. Try again.")


def _proved_at(claims: dict[str, Any]) -> datetime | None:
    """The provider may have let the user through on an old session, so only its word on the time counts."""
    if type(at := claims.get("auth_time")) not in (int, float):
        return None
    return datetime.fromtimestamp(max(0, min(cast(float, at), timezone.now().timestamp())), UTC)


def _took_second_factor(claims: dict[str, Any]) -> bool:
    """By the methods of RFC 8176: `mfa`, or something known together with something held."""
    methods = claims.get("amr")
    used = set(map(str, methods)) if isinstance(methods, list) else set()
    return "mfa" in used or bool(used & {"pwd", "pin"} and used & {"otp", "hwk", "swk", "sms", "tel", "sc"})
