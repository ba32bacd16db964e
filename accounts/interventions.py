"""When someone other than its owner could have come to hold an account, and what follows for its votes."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from accounts.models import Intervention, Tenant, User
from accounts.sessions import Proof
from audit.marks import Marked, describe

What = Intervention.What
DAY = timedelta(days=1)
# So long after an address is replaced, it is still told. Otherwise replacing it would silence the rest.
FORMER_ADDRESS = timedelta(days=30)
MARK_VOTES = (What.LINK, What.PASSWORD, What.FACTORS, What.EMAIL, What.SSO, What.INVITATION)
# These work for as long as nobody changes them, so their day starts again at the first sign-in.
KEEP = (What.PASSWORD, What.SSO)


def note(user: User, what: str, *, actor: str, **former: Any) -> Intervention | None:
    """Call it in the transaction of the change. What owners do themselves leaves no row, as a rule."""
    now, is_own = timezone.now(), actor == user.actor
    # One's own link would otherwise turn a borrowed session into a clean one.
    behind = _behind(user.tenant_id, actor) if what == What.LINK or not is_own else []
    actors = list(dict.fromkeys([actor, *(each for each in behind if each != user.actor)]))
    by_another = actors != [user.actor]
    if not (by_another or former):
        return None
    is_news = by_another and what != What.INVITATION
    addresses = _addresses(user, former.get("email", "")) if is_news else []
    return Intervention.objects.create(
        user=user,
        what=what,
        actors=actors,
        former=former,
        at=now,
        marks_until=now + DAY if by_another and what in MARK_VOTES else None,
        awaits_sign_in=what in KEEP,
        is_news=is_news,
        mail_to=addresses or None,
        mail_at=now if addresses else None,
    )


def note_identity(user: User, changes: dict[str, Any], *, actor: str) -> None:
    """For the {field: {before, after}} of a change. The ids decide whose calls this user may not approve."""
    for field, what in (("email", What.EMAIL), ("principal_ids", What.PRINCIPALS)):
        if change := changes.get(field):
            before, after = (_folded(change[side]) for side in ("before", "after"))
            # An admin may neither shed an id to approve its calls, nor take one on to confirm them.
            doubtful = before ^ after if actor == user.actor else set() if actor == "cli" else before - after
            email = change["before"] if field == "email" else ""
            note(user, what, actor=actor, ids=sorted(doubtful), email=email)


def start_session(user: User) -> list[int]:
    """The interventions that a session which starts now stays marked by, however long it lasts."""
    now = timezone.now()
    user.interventions.filter(awaits_sign_in=True).update(awaits_sign_in=False, marks_until=now + DAY)
    return list(user.interventions.filter(marks_until__gt=now).values_list("id", flat=True))


def _folded(ids: str | Iterable[str]) -> set[str]:
    return {each.casefold() for each in ([ids] if isinstance(ids, str) else ids) if each}


def _user_behind(tenant: str, actor: str) -> User | None:
    kind, _, name = actor.partition(":")
    return User.objects.filter(tenant_id=tenant, name=name).first() if kind == "user" else None


def _behind(tenant: str, actor: str) -> list[str]:
    """Those who could have a session in the actor's own account."""
    if (admin := _user_behind(tenant, actor)) is None:
        return []
    since = timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)
    return [each for row in admin.interventions.filter(marks_until__gt=since) for each in row.actors]


def _addresses(user: User, just_replaced: str) -> list[str]:
    replaced = user.interventions.filter(what=What.EMAIL, at__gt=timezone.now() - FORMER_ADDRESS)
    return sorted({user.email, just_replaced, *(row.former["email"] for row in replaced)} - {""})


class Custody:
    """How sure it is, for one request, that the user is the one at the keyboard."""

    def __init__(self, user: User, proof: Proof) -> None:
        self.user, self.proof = user, proof

    @classmethod
    def of(cls, user: User) -> "Custody":
        return user.custody or cls(user, Proof())

    @cached_property
    def interventions(self) -> list[Intervention]:
        in_force = Q(marks_until__gt=timezone.now()) | Q(id__in=self.proof.under)
        return list(self.user.interventions.filter(in_force).order_by("id"))

    @cached_property
    def marks(self) -> list[dict[str, str]]:
        """The latest of each deed by each person."""
        found = (mark for row in self.interventions for mark in row.marks)
        return list({(mark["what"], mark["by"]): mark for mark in found}.values())

    @property
    def for_the_record(self) -> Marked:
        return {"marks": self.marks} if self.marks else {}

    @property
    def may_grant(self) -> bool:
        """The calls that a grant lets through carry no mark. A token is issued to be used unattended."""
        return all(row.what == What.TOKEN for row in self.interventions)

    def why_barred(self, principal_id: str, proposed_at: datetime) -> str:
        """Why this user has no say in a call for that principal, though a seat may admit them."""
        wanted = principal_id.casefold()
        for mark, holder in self._holders:
            if wanted in holder.names or wanted in holder._doubtful_ids(proposed_at):
                deed = describe(mark, "your account")
                return f"This call is for {holder.user.name}, and {deed}. Someone else must decide it."
        if wanted in self._doubtful_ids(proposed_at):
            return "An admin lately changed whether this call is for you, so someone else must decide it."
        if wanted in self.names and not self.user.is_principal(principal_id):
            return "This call seems to be made on your behalf, so someone else must decide it."
        return ""

    @cached_property
    def names(self) -> set[str]:
        user = self.user
        return _folded([user.name, user.email, *user.principal_ids, *(user.aliases or [])])

    @cached_property
    def _holders(self) -> list[tuple[dict[str, str], "Custody"]]:
        found = ((mark, _user_behind(self.user.tenant_id, mark["by"])) for mark in self.marks)
        return [(mark, Custody(admin, Proof())) for mark, admin in found if admin]

    @cached_property
    def _identity_changes(self) -> list[Intervention]:
        return list(self.user.interventions.filter(what__in=(What.EMAIL, What.PRINCIPALS)))

    def _doubtful_ids(self, proposed_at: datetime) -> set[str]:
        changes = (row for row in self._identity_changes if proposed_at < row.at + DAY)
        return {each for row in changes for each in row.former["ids"]}

    @cached_property
    def lacks_second_factor(self) -> bool:
        if not Tenant.objects.filter(name=self.user.tenant_id, requires_second_factor=True).exists():
            return False
        sources = (Authenticator.objects, SocialAccount.objects)
        return not (
            self.proof.second_factor and any(each.filter(user=self.user).exists() for each in sources)
        )
