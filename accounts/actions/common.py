"""What the actions share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import models, transaction
from django.utils import timezone

from accounts.events import Change, OfBearer
from accounts.models import Bearer, Tenant

GATEWAY = "gateway"  # the actor for what an identity provider says


@contextmanager
def changing(tenant: str) -> Iterator[None]:
    """A transaction in which nobody else changes this tenant's accounts. Calls are not held up."""
    with transaction.atomic():
        Tenant.objects.select_for_update(no_key=True).get(name=tenant)
        yield


def update(row: models.Model, wanted: dict[str, Any]) -> dict[str, Change]:
    """Store the fields that are given and differ. Returns the changes, for the event."""
    row.refresh_from_db()
    changes = {
        field: Change(before=getattr(row, field), after=value)
        for field, value in wanted.items()
        if value is not None and value != getattr(row, field)
    }
    for field in changes:
        setattr(row, field, wanted[field])
    row.save(update_fields=list(changes))
    return changes


def revoke(bearer: Bearer) -> bool:
    """Whether this is what revoked it. Of two that race, one wins."""
    now = timezone.now()
    won = type(bearer)._default_manager.filter(pk=bearer.pk, revoked_at=None).update(revoked_at=now)
    bearer.revoked_at = bearer.revoked_at or now
    return bool(won)


def described(bearer: Bearer) -> OfBearer:
    return {"hint": bearer.hint, "expires_at": bearer.expires_at.isoformat() if bearer.expires_at else None}
