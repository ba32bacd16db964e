"""One-time links: for the first admin, for an invited user, and for signing in."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction

from accounts import events, interventions
from accounts.actions.common import changing, described, revoke
from accounts.actions.users import create_user, hashed, profile, require_active, unused_name
from accounts.bearers import LINK_PREFIX, hash_of, mint
from accounts.models import DEFAULT_TENANT, Intervention, Link, Role, User, in_force
from audit.log import record
from secondkey_common.errors import NotFound

LIFETIMES = {
    Link.Purpose.FIRST_ADMIN: timedelta(days=1),
    Link.Purpose.INVITATION: timedelta(days=7),
    Link.Purpose.SIGN_IN: timedelta(hours=1),
}


class LinkSpent(NotFound):
    """This link has been used, has expired or was withdrawn."""


def _issue(tenant: str, purpose: Link.Purpose, actor: str, **more: Any) -> tuple[Link, str]:
    text, fields = mint(LINK_PREFIX, LIFETIMES[purpose])
    link = Link.objects.create(tenant_id=tenant, purpose=purpose, issued_by=actor, **fields, **more)
    return link, f"{settings.PUBLIC_URL}/accounts/link/{text}"


@transaction.atomic
def sign_in_link(user: User, *, actor: str = "cli") -> str:
    require_active(user)
    link, url = _issue(user.tenant_id, Link.Purpose.SIGN_IN, actor, user=user)
    payload = events.SignInLinkIssued(purpose=link.purpose, user=user.name, **described(link))
    record(events.LINK_ISSUED, user.tenant_id, actor, payload)
    interventions.note(user, Intervention.What.LINK, actor=actor)
    return url


@transaction.atomic
def first_admin_link() -> str | None:
    """None once there is any user. The links that earlier starts printed stop working then too."""
    if User.objects.exists():
        return None
    link, url = _issue(DEFAULT_TENANT, Link.Purpose.FIRST_ADMIN, "gateway", invited={"roles": Role.values})
    payload = events.LinkIssued(purpose=link.purpose, **described(link))
    record(events.LINK_ISSUED, DEFAULT_TENANT, "gateway", payload)
    return url


def invite(tenant: str, name: str, *, actor: str, **fields: Any) -> str:
    """The inviter fixes the name, because a user is also the principal with that name."""
    with changing(tenant):
        invited = events.Invitation(name=unused_name(tenant, name), **profile(**fields))
        for earlier in open_invitations(tenant):
            if earlier.invited["name"].lower() == invited["name"].lower():
                withdraw(earlier, actor=actor)
        link, url = _issue(tenant, Link.Purpose.INVITATION, actor, invited=invited)
        record(events.USER_INVITED, tenant, actor, events.UserInvited(**invited, **described(link)))
    return url


def open_invitations(tenant: str) -> list[Link]:
    return list(
        Link.objects.filter(in_force(), tenant_id=tenant, purpose=Link.Purpose.INVITATION).order_by("id")
    )


@transaction.atomic
def withdraw(link: Link, *, actor: str) -> None:
    if revoke(link):
        payload = events.LinkRevoked(purpose=link.purpose, user=link.invited["name"], hint=link.hint)
        record(events.LINK_REVOKED, link.tenant_id, actor, payload)


def find_link(text: str) -> Link:
    link = Link.objects.select_related("user").filter(in_force(), hash=hash_of(text)).first()
    if link is None or _is_superseded(link):
        raise LinkSpent
    return link


def _is_superseded(link: Link) -> bool:
    return link.purpose == Link.Purpose.FIRST_ADMIN and User.objects.exists()


def use_link(link: Link, *, name: str = "", password: str | None = None) -> User:
    """Spend the link, and return its user, who is made now unless it is a sign-in link."""
    password_hash = hashed(password)
    with changing(link.tenant_id):
        if _is_superseded(link) or not revoke(link):
            raise LinkSpent
        if link.user:
            return link.user
        fields = link.invited.copy()
        name = fields.pop("name", name)
        user = create_user(link.tenant_id, name, fields, password_hash, actor=link.issued_by)
        if link.issued_by.startswith("user:"):  # nothing shows that the admin passed the link on
            interventions.note(user, Intervention.What.INVITATION, actor=link.issued_by)
        return user
