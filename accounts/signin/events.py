"""Recording what django-allauth does."""

from typing import Any

from allauth.account.signals import authentication_step_completed
from allauth.mfa import signals as mfa
from allauth.mfa.models import Authenticator
from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone

from accounts import events
from accounts.actions.users import note_change
from accounts.models import DEFAULT_TENANT, User
from accounts.sessions import note_proof, note_second_factor
from audit.log import record

FACTORS = {"totp": "authenticator app", "webauthn": "passkey", "recovery_codes": "recovery codes"}


def method_name(step: dict[str, Any]) -> str:
    """For one of allauth's records of an authentication step."""
    if step["method"] == "mfa":
        return FACTORS[step["type"]]
    return "single sign-on" if step["method"] == "socialaccount" else str(step["method"])


@transaction.atomic
def record_sign_in(request: HttpRequest, user: User, methods: list[str], *, again: bool = False) -> None:
    payload = events.SignedIn(user=user.name, methods=methods, again=again, address=_address(request))
    record(events.USER_SIGNED_IN, user.tenant_id, user.actor, payload)


@transaction.atomic
def record_failure(
    request: HttpRequest, user: User | None, reason: str, tenant: str = DEFAULT_TENANT
) -> None:
    """An unknown name is left out, since it is often a password typed in the wrong box."""
    payload = events.SignInFailed(user=user.name if user else None, reason=reason, address=_address(request))
    record(events.USER_SIGN_IN_FAILED, user.tenant_id if user else tenant, "gateway", payload)


def _address(request: HttpRequest) -> str:
    return str(request.META.get("REMOTE_ADDR", ""))


@receiver(authentication_step_completed)
def _confirmed(request: HttpRequest, user: User, reauthenticated: bool = False, **step: Any) -> None:
    if reauthenticated:
        record_sign_in(request, user, [method_name(step)], again=True)
        note_proof(request, timezone.now())
        if step["method"] == "mfa":
            note_second_factor(request)


@receiver(mfa.authenticator_added)
def _factor_proved(request: HttpRequest, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type != Authenticator.Type.RECOVERY_CODES:
        note_second_factor(request)


@receiver(mfa.authentication_failed)
def _wrong_code(request: HttpRequest, user: User, **_: Any) -> None:
    record_failure(request, user, "wrong code")


# allauth's own signal for this comes after the commit.
@receiver(post_save, sender=Authenticator)
def _factor_saved(instance: Authenticator, created: bool, raw: bool, **_: Any) -> None:
    if created and not raw:
        note_change(instance.user, f"{FACTORS[instance.type]} added", actor=instance.user.actor)


@receiver(mfa.authenticator_removed)
def _factor_removed(user: User, authenticator: Authenticator, **_: Any) -> None:
    note_change(user, f"{FACTORS[authenticator.type]} removed", actor=user.actor)
