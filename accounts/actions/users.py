from collections.abc import Iterable
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from allauth.mfa.models import Authenticator
from django.contrib.auth.hashers import make_password
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F

from accounts import events, interventions, names
from accounts.actions.common import GATEWAY, changing, described, revoke, update
from accounts.bearers import TOKEN_PREFIX, mint
from accounts.models import Intervention, Role, User, UserToken, in_force
from accounts.sessions import Proof
from audit.log import record
from secondkey_common.errors import NotFound, Refusal


def profile(
    *,
    roles: Iterable[str] | None = None,
    groups: Iterable[str] | None = None,
    principal_ids: Iterable[str] | None = None,
    email: str | None = None,
) -> events.Profile:
    """The fields that were given, checked."""
    fields = events.Profile()
    if roles is not None:
        fields["roles"] = names.user_roles(roles)
    if groups is not None:
        fields["groups"] = names.labels(groups, "a group")
    if principal_ids is not None:
        fields["principal_ids"] = names.principals(principal_ids)
    if email is not None:
        fields["email"] = names.email_address(email)
    return fields


def unused_name(tenant: str, name: str) -> str:
    name = names.user_name(name)
    if User.objects.filter(username=names.username(tenant, name)).exists():
        raise Refusal(f"There is already a user named {name!r}.")
    return name


def hashed(password: str | None) -> str:
    """Slow on purpose, so call it before the transaction."""
    if password is not None:
        try:
            validate_password(password)
        except ValidationError as error:
            raise Refusal(" ".join(error.messages)) from None
    return make_password(password)


def add_user(
    tenant: str,
    name: str,
    *,
    actor: str,
    roles: Iterable[str],
    groups: Iterable[str] = (),
    principal_ids: Iterable[str] = (),
    email: str = "",
    password: str | None = None,
) -> User:
    fields = profile(roles=roles, groups=groups, principal_ids=principal_ids, email=email)
    return create_user(tenant, name, fields, hashed(password), actor=actor)


def create_user(tenant: str, name: str, fields: events.Profile, password_hash: str, *, actor: str) -> User:
    with changing(tenant):
        name = unused_name(tenant, name)
        user = User.objects.create(
            tenant_id=tenant,
            name=name,
            username=names.username(tenant, name),
            password=password_hash,
            **fields,
        )
        record(events.USER_ADDED, tenant, actor, events.UserAdded(user=name, **fields))
    return user


def change_user(
    user: User, *, actor: str, is_active: bool | None = None, keep_an_admin: bool = True, **fields: Any
) -> None:
    """Set any of the fields of `profile`. Deactivating also ends the user's sessions, tokens and links."""
    wanted = profile(**fields)
    with changing(user.tenant_id):
        user.refresh_from_db()
        if keep_an_admin and (is_active is False or Role.ADMIN not in wanted.get("roles", user.roles)):
            _refuse_if_last_admin(user)
        if changes := update(user, {**wanted, "is_active": is_active}):
            payload = events.UserChanged(user=user.name, changes=changes)
            record(events.USER_CHANGED, user.tenant_id, actor, payload)
        if actor != GATEWAY:
            interventions.note_identity(user, changes, actor=actor)
        if "is_active" in changes and not user.is_active:
            end_sessions(user, actor=actor)
            for token in user.tokens.filter(in_force()):
                revoke_token(token, actor=actor)


def _refuse_if_last_admin(user: User) -> None:
    others = User.objects.filter(tenant_id=user.tenant_id, is_active=True).exclude(pk=user.pk)
    if user.has_role(Role.ADMIN) and not any(other.has_role(Role.ADMIN) for other in others):
        raise Refusal(f"{user.name} is the only admin. Make someone else an admin first.")


def set_group_members(tenant: str, group: str, members: Iterable[str], *, actor: str) -> None:
    """A group is a name that users carry, so it exists for as long as it has a member."""
    [group], wanted = names.labels([group], "a group"), set(members)
    with changing(tenant):
        users = list(User.objects.filter(tenant_id=tenant, is_active=True))
        if missing := sorted(wanted - {user.name for user in users}):
            raise NotFound(f"There is no active user named {missing[0]!r}.")
        for user in users:
            if (user.name in wanted) != (group in user.groups):
                change_user(user, actor=actor, groups=set(user.groups) ^ {group})


def note_change(user: User, what: str, *, actor: str) -> None:
    """Record a change to how the user signs in, which has no value to show."""
    with transaction.atomic():
        record(events.USER_CHANGED, user.tenant_id, actor, events.SignInChanged(user=user.name, change=what))


def set_password(user: User, password: str, *, actor: str) -> None:
    """Sessions are tied to the password, so this ends them."""
    user.password = hashed(password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        note_change(user, "password set", actor=actor)
        interventions.note(user, Intervention.What.PASSWORD, actor=actor)
        _revoke_session_tokens(user, actor)


@transaction.atomic
def end_sessions(user: User, *, actor: str) -> None:
    User.objects.filter(pk=user.pk).update(session_epoch=F("session_epoch") + 1)
    user.refresh_from_db(fields=["session_epoch"])
    for link in user.links.filter(in_force()):
        revoke(link)
    _revoke_session_tokens(user, actor)
    note_change(user, "signed out everywhere", actor=actor)


def _revoke_session_tokens(user: User, actor: str) -> None:
    for token in user.tokens.filter(in_force(), signed_in_at__isnull=False):
        revoke_token(token, actor=actor)


@transaction.atomic
def remove_second_factors(user: User, *, actor: str) -> None:
    """For someone who has lost their device and their recovery codes."""
    removed, _ = Authenticator.objects.filter(user=user).delete()
    if removed:
        note_change(user, "second factors removed", actor=actor)
        interventions.note(user, Intervention.What.FACTORS, actor=actor)


def require_active(user: User) -> None:
    if not user.is_active:
        raise Refusal(f"{user.name} is deactivated.")


@transaction.atomic
def issue_token(
    user: User, *, actor: str, can_vote: bool, lifetime: timedelta | None = None, proof: Proof | None = None
) -> str:
    """`proof` is that of the session in which the user asks for it. The token shows what the session does."""
    require_active(user)
    text, fields = mint(TOKEN_PREFIX, lifetime)
    if issued := interventions.note(user, Intervention.What.TOKEN, actor=actor):
        proof = Proof(under=[issued.id])
    token = UserToken.objects.create(user=user, can_vote=can_vote, **fields, **asdict(proof or Proof()))
    payload = events.TokenIssued(user=user.name, can_vote=can_vote, **described(token))
    record(events.TOKEN_ISSUED, user.tenant_id, actor, payload)
    return text


@transaction.atomic
def revoke_token(token: UserToken, *, actor: str) -> None:
    if revoke(token):
        payload = events.TokenRevoked(user=token.user.name, hint=token.hint)
        record(events.TOKEN_REVOKED, token.user.tenant_id, actor, payload)
