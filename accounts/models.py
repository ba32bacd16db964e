"""Who is who: tenants, the people who sign in, and the agents that hold keys."""

from datetime import datetime
from fnmatch import fnmatchcase

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone

from accounts.vault import EncryptedField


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
    # What is typed to sign in: the name, or tenant/name outside the default tenant.
    username = models.CharField(max_length=214, unique=True)
    email = models.EmailField(blank=True)
    roles = models.JSONField(default=list)
    groups = models.JSONField(default=list)
    principal_ids = models.JSONField(default=list)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)

    USERNAME_FIELD = "username"
    objects = BaseUserManager["User"]()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_user_for_each_name")]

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


class AgentKey(Bearer):
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="keys")


class UserToken(Bearer):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    can_vote = models.BooleanField(default=False)


class Secret(models.Model):
    tenant = models.ForeignKey(Tenant, models.PROTECT)
    name = models.CharField(max_length=150)
    value = EncryptedField()
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_secret_for_each_name")]
