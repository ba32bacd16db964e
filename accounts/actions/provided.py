"""Users whom an identity provider vouches for."""

import hashlib
from collections.abc import Callable
from typing import Any

from allauth.socialaccount.models import SocialAccount

from accounts import names
from accounts.actions.common import changing
from accounts.actions.users import add_user, change_user, end_sessions, note_change, remove_second_factors
from accounts.identity import SingleSignOn
from accounts.models import Tenant, User
from audit.errors import Forbidden, Refusal

ACTOR = "gateway"


class NotAdmitted(Forbidden):
    def __init__(self, message: str, user: User | None = None) -> None:
        super().__init__(message)
        self.user = user


def provider_key(config: SingleSignOn) -> str:
    """A subject means something only to its issuer, so a new issuer starts with no accounts."""
    issuer = hashlib.sha256(config.issuer.rstrip("/").encode()).hexdigest()[:32]
    return f"{config.tenant}/{issuer}"


def admit(config: SingleSignOn, claims: dict[str, Any]) -> User:
    """Add or update the user that the claims describe, and refuse one who is left with no role."""
    if not Tenant.objects.filter(name=config.tenant).exists():
        raise Refusal(f"SECONDKEY_OIDC_TENANT names {config.tenant!r}, and there is no such tenant.")
    subject, fields = str(claims["sub"]), _profile(config, claims)
    with changing(config.tenant):
        known = SocialAccount.objects.filter(provider=provider_key(config), uid=subject).first()
        user: User | None = known and known.user
        if user:
            # The provider's word holds even for the last admin. The command line can make another.
            change_user(user, actor=ACTOR, keep_an_admin=False, **fields)
        elif fields["roles"]:
            user = _add(
                config, subject, str(claims.get(config.name_claim) or fields["email"] or subject), fields
            )
    if user is None or not fields["roles"]:
        raise NotAdmitted("You are in none of the provider's groups that may use Secondkey.", user)
    return user


def _profile(config: SingleSignOn, claims: dict[str, Any]) -> dict[str, Any]:
    claimed = claims.get(config.groups_claim)
    groups = [each for each in (claimed if isinstance(claimed, list) else [claimed]) if isinstance(each, str)]
    # A user is the principal with their email, so an unverified one would let them pose as anybody.
    email = str(claims.get("email", "")) if claims.get("email_verified") in (True, "true") else ""
    bare = [group.removeprefix("/") for group in groups]  # Keycloak sends paths
    return {
        "roles": [role for role, wanted in config.groups_for_role.items() if {*wanted} & {*groups, *bare}],
        "groups": [group for group in bare if _passes(lambda text: names.labels([text], "a group"), group)],
        "email": email if _passes(names.email_address, email) else "",
    }


def _passes(check: Callable[[str], object], text: str) -> bool:
    try:
        check(text)
    except Refusal:
        return False
    return True


def _add(config: SingleSignOn, subject: str, name: str, fields: dict[str, Any]) -> User:
    """Never joined to an existing user by name or email, which people can often edit at the provider."""
    try:
        user = add_user(config.tenant, name, actor=ACTOR, principal_ids=[subject], **fields)
    except Refusal as refusal:
        raise NotAdmitted(
            f"{refusal} An operator can join you to a user with: secondkey user sso NAME {subject!r}"
        ) from refusal
    SocialAccount.objects.create(user=user, provider=provider_key(config), uid=subject)
    return user


def hand_to_provider(user: User, config: SingleSignOn, subject: str, *, actor: str) -> None:
    """From now on this user signs in only as that subject."""
    if user.tenant_id != config.tenant:
        raise Refusal(f"Single sign-on is for the tenant {config.tenant!r}.")
    [subject] = names.principals([subject])
    accounts = SocialAccount.objects.filter(provider=provider_key(config))
    with changing(config.tenant):
        if taken := accounts.filter(uid=subject).exclude(user=user).first():
            raise Refusal(f"That subject already signs in as {taken.user.name}.")
        accounts.update_or_create(provider=provider_key(config), user=user, defaults={"uid": subject})
        change_user(user, actor=actor, principal_ids=[*user.principal_ids, subject])
        user.set_unusable_password()
        user.save(update_fields=["password"])
        remove_second_factors(user, actor=actor)
        end_sessions(user, actor=actor)
        note_change(user, "joined to single sign-on", actor=actor)
