"""Who is who: tenants, the people who sign in, and the agents that hold keys."""

from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from accounts.vault import EncryptedField

DEFAULT_TENANT = "default"


class Role(models.TextChoices):
    REVIEWER = "reviewer"
    AUDITOR = "auditor"
    ADMIN = "admin"


class Tenant(models.Model):
    name = models.SlugField(primary_key=True, max_length=63)
    created_at = models.DateTimeField(default=timezone.now)


class User(AbstractBaseUser):
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    name = models.CharField(max_length=150)
    # What is typed to sign in, in lower case: the name, or tenant/name outside the default tenant.
    username = models.CharField(max_length=214, unique=True)
    email = models.EmailField(blank=True)
    roles = models.JSONField(default=list)
    groups = models.JSONField(default=list)
    principal_ids = models.JSONField(default=list)
    is_active = models.BooleanField(default=True)
    # Raised to end every session that the user has.
    session_epoch = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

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
        known = (self.name, self.email, *self.principal_ids)
        return bool(principal_id) and principal_id.casefold() in {name.casefold() for name in known}


class Agent(models.Model):
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    name = models.CharField(max_length=150)
    roles = models.JSONField(default=list)
    acts_for = models.JSONField(default=list)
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
    invited = models.JSONField(default=dict)
    issued_by = models.CharField(max_length=200)


class Secret(models.Model):
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    name = models.CharField(max_length=150)
    value = EncryptedField()
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_secret_for_each_name")]
