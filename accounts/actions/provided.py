"""Users whom an identity provider vouches for."""

import hashlib
from collections.abc import Callable
from typing import Any

from allauth.socialaccount.models import SocialAccount

from accounts import interventions, names
from accounts.actions.common import GATEWAY, changing
from accounts.actions.users import add_user, change_user, end_sessions, note_change, remove_second_factors
from accounts.identity import SingleSignOn, claim
from accounts.models import Intervention, Tenant, User
from secondkey_common.errors import Forbidden, Refusal

# Claims by which an agent may name the same person. People can edit some of them at some providers.
ALIAS_CLAIMS = ("email", "preferred_username", "upn", "unique_name")
MOST_ALIASES = 50
TOO_MANY_GROUPS = (
    "You are in too many groups for the identity provider to list them, so your roles cannot be known. "
    "An operator must have it send only the groups that are assigned to this application, "
    "or use application roles with SECONDKEY_OIDC_GROUPS_CLAIM=roles."
)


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
    # Entra's `sub` differs for each application. Its `oid` is the id that agents know.
    ids = [subject, *_ids_in(claims, "oid")]
    claimed_name = str(claim(claims, config.name_claim or "preferred_username") or "")
    with changing(config.tenant):
        known = SocialAccount.objects.filter(provider=provider_key(config), uid=subject).first()
        user: User | None = known and known.user
        if _groups_left_out(config, claims):
            raise NotAdmitted(TOO_MANY_GROUPS, user)
        if user:
            # The provider's word holds even for the last admin. The command line can make another.
            known_ids = [*user.principal_ids, *ids[1:], *_if_vouched(config, claimed_name, user.name)]
            change_user(user, actor=GATEWAY, keep_an_admin=False, principal_ids=known_ids, **fields)
        elif fields["roles"]:
            name = claimed_name or fields["email"] or subject
            ids += _if_vouched(config, claimed_name, name)
            user = _add(config, subject, name, {**fields, "principal_ids": ids})
        if user:
            aliases = dict.fromkeys([user.name, *_ids_in(claims, *ALIAS_CLAIMS), *(user.aliases or [])])
            user.aliases = list(aliases)[:MOST_ALIASES]
            user.save(update_fields=["aliases"])
    if user is None or not fields["roles"]:
        raise NotAdmitted("You are in none of the provider's groups that may use Secondkey.", user)
    return user


def _if_vouched(config: SingleSignOn, claimed: str, name: str) -> list[str]:
    """People can often choose their name, so it is a principal's only if the operator chose its claim."""
    return [name] if config.name_claim and claimed.casefold() == name.casefold() else []


def _ids_in(claims: dict[str, Any], *wanted: str) -> list[str]:
    texts = (claims[name] for name in wanted if isinstance(claims.get(name), str))
    return [text.strip() for text in texts if _passes(lambda each: names.principals([each]), text)]


def _groups_left_out(config: SingleSignOn, claims: dict[str, Any]) -> bool:
    """Above 200 groups, Entra sends a pointer to them in place of the claim."""
    elsewhere = claims.get("_claim_names")
    pointed_to = isinstance(elsewhere, dict) and config.groups_claim in elsewhere
    hinted = config.groups_claim == "groups" and claims.get("hasgroups") in (True, "true")
    return config.groups_claim not in claims and (pointed_to or hinted)


def _profile(config: SingleSignOn, claims: dict[str, Any]) -> dict[str, Any]:
    claimed = claim(claims, config.groups_claim)
    groups = [each for each in (claimed if isinstance(claimed, list) else [claimed]) if isinstance(each, str)]
    # A user is the principal with their email, so an unverified one would let them pose as anybody.
    is_verified = claims.get("email_verified", claims.get("xms_edov")) in (
        True,
        "true",
    )  # the latter is Entra's
    email = str(claims.get("email", "")) if is_verified else ""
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
        user = add_user(config.tenant, name, actor=GATEWAY, **fields)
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
        name = [user.name] if user.is_principal(user.name) else []
        change_user(user, actor=actor, principal_ids=[*user.principal_ids, *name, subject])
        user.set_unusable_password()
        user.save(update_fields=["password"])
        remove_second_factors(user, actor=actor)
        end_sessions(user, actor=actor)
        note_change(user, "joined to single sign-on", actor=actor)
        interventions.note(user, Intervention.What.SSO, actor=actor)
