"""Who is who: tenants, the people who sign in, and the agents that hold keys."""

from datetime import datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from accounts.sessions import Proof
from accounts.vault import EncryptedField

if TYPE_CHECKING:
    from accounts.interventions import Custody

DEFAULT_TENANT = "default"


class Role(models.TextChoices):
    REVIEWER = "reviewer"
    AUDITOR = "auditor"
    ADMIN = "admin"


class Tenant(models.Model):
    name = models.SlugField(primary_key=True, max_length=63)
    requires_second_factor = models.BooleanField(default=False)  # for voting
    created_at = models.DateTimeField(default=timezone.now)


class User(AbstractBaseUser):
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    name = models.CharField(max_length=150)
    # What is typed to sign in, in lower case: the name, or tenant/name outside the default tenant.
    username = models.CharField(max_length=214, unique=True)
    email = models.EmailField(blank=True)
    roles = models.JSONField(default=list)
    groups = models.JSONField(default=list)
    principal_ids = EncryptedField(default=list)
    # Ids that an identity provider gave, unverified. They bar votes on those ids' calls, and allow nothing.
    aliases = EncryptedField(null=True)
    is_active = models.BooleanField(default=True)
    # Raised to end every session that the user has.
    session_epoch = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    # Not stored. Set for a request, from its session or token.
    custody: "Custody | None" = None

    USERNAME_FIELD = "username"
    objects = BaseUserManager["User"]()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_user_for_each_name")]

    @property
    def actor(self) -> str:
        return f"user:{self.name}"

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}:{self.session_epoch}"

    def has_role(self, *roles: str) -> bool:
        return self.is_active and any(role in self.roles for role in roles)

    def is_principal(self, principal_id: str) -> bool:
        """Whether a call made for this principal is made for this user. Case is ignored."""
        name = "" if self.name in (self.aliases or ()) else self.name
        known = (name, self.email, *self.principal_ids)
        return bool(principal_id) and principal_id.casefold() in {each.casefold() for each in known}


class Agent(models.Model):
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    name = models.CharField(max_length=150)
    roles = models.JSONField(default=list)
    acts_for = EncryptedField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_agent_for_each_name")]

    def may_act_for(self, principal_id: str) -> bool:
        return any(fnmatchcase(principal_id, pattern) for pattern in self.acts_for)


def in_force() -> models.Q:
    """Bearer.is_valid, as a filter."""
    return models.Q(revoked_at=None) & (models.Q(expires_at=None) | models.Q(expires_at__gt=timezone.now()))


class Bearer(models.Model):
    """A bearer credential. Only its hash is stored, with a few characters to recognise it by."""

    hash = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=20)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    def is_valid(self, now: datetime | None = None) -> bool:
        return self.revoked_at is None and (
            self.expires_at is None or (now or timezone.now()) < self.expires_at
        )

    @property
    def state(self) -> str:
        return "revoked" if self.revoked_at else "active" if self.is_valid() else "expired"


class AgentKey(Bearer):
    """A key, or a standing trust in the JWTs that one issuer gives to one client.

    A call refers to this row and not to the JWT, so a JWT may expire while its call is held.
    """

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="keys")
    issuer = models.CharField(max_length=500, blank=True)
    client_id = models.CharField(max_length=200, blank=True)
    # For a trust: audience, jwks_url, principal_claim and attribute_claims.
    terms = models.JSONField(default=dict)
    last_used_at = models.DateTimeField(null=True)  # see bearers.note_use

    # Not stored. The principal that the presented JWT names: id, attributes and perhaps locale.
    verified_principal: dict[str, Any] | None = None

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["issuer", "client_id"],
                condition=models.Q(revoked_at=None) & ~models.Q(issuer=""),
                name="one_agent_for_each_client",
            )
        ]


class UserToken(Bearer):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    can_vote = models.BooleanField(default=False)
    signed_in_at = models.DateTimeField(null=True)  # None unless it was made in a session
    second_factor = models.BooleanField(default=False)
    under = models.JSONField(default=list)

    @property
    def proof(self) -> Proof:
        return Proof(self.signed_in_at, self.second_factor, self.under)


class Link(Bearer):
    """A one-time link. Using it revokes it."""

    class Purpose(models.TextChoices):
        FIRST_ADMIN = "first_admin"
        INVITATION = "invitation"
        SIGN_IN = "sign_in"

    tenant = models.ForeignKey(Tenant, models.PROTECT)
    purpose = models.CharField(max_length=20, choices=Purpose)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="links")
    # The user that an invitation makes: name, email, roles, groups and principal_ids.
    invited = EncryptedField(default=dict)
    issued_by = models.CharField(max_length=200)


class Intervention(models.Model):
    """A change after which someone other than its owner could hold an account, or pass for another."""

    class What(models.TextChoices):
        LINK = "link"
        PASSWORD = "password"
        FACTORS = "factors"
        TOKEN = "token"
        EMAIL = "email"
        PRINCIPALS = "principals"
        SSO = "sso"
        INVITATION = "invitation"

    user = models.ForeignKey(User, models.PROTECT, related_name="interventions")
    what = models.CharField(max_length=20, choices=What)
    actors = EncryptedField()  # who did it, then those who could have held that actor's account
    former = EncryptedField()  # for a change of identity: the `email` before, and the `ids` in doubt
    at = models.DateTimeField(default=timezone.now)
    marks_until = models.DateTimeField(null=True)  # None: it marks only the votes of a token that names it
    awaits_sign_in = models.BooleanField(default=False)

    is_news = models.BooleanField(default=False)  # whether the owner is told
    seen_at = models.DateTimeField(null=True)
    mail_to = EncryptedField(null=True)  # the addresses that are still owed mail
    mail_at = models.DateTimeField(null=True, db_index=True)

    @property
    def marks(self) -> list[dict[str, str]]:
        at = self.at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        mark, (actor, *behind) = {"what": self.what, "at": at}, self.actors
        direct = [{**mark, "by": actor}] if actor != self.user.actor else []
        return direct + [{**mark, "by": each, "through": actor} for each in behind]


class Secret(models.Model):
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    name = models.CharField(max_length=150)
    value = EncryptedField()
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_secret_for_each_name")]
