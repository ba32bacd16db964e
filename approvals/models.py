from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Tenant
from accounts.vault import EncryptedField


class Delivery(models.Model):
    """One notification for one destination: a row of the outbox."""

    class Route(models.TextChoices):
        CHANNEL = "channel"
        WEBHOOK = "webhook"

    class State(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        FAILED = "failed"
        DROPPED = "dropped"  # there was no longer a reason to send it

    id = models.CharField(primary_key=True, max_length=40)  # also the webhook-id
    tenant = models.ForeignKey(Tenant, models.PROTECT, db_index=False)
    route = models.CharField(max_length=10, choices=Route)
    destination = models.CharField(max_length=100)
    event = models.CharField(max_length=20)
    call_id = models.CharField(max_length=40, blank=True)
    data = EncryptedField(null=True)  # redacted, and erased once the row has stopped waiting

    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    attempts = models.PositiveSmallIntegerField(default=0)
    error = EncryptedField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    # The next attempt, or the end of the lease on the one under way. None once it has stopped waiting.
    due_at = models.DateTimeField(null=True, default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="deliveries_due"),
            models.Index(fields=["tenant", "id"], name="deliveries_by_tenant"),
        ]
