from django.db import models
from django.utils import timezone


class Event(models.Model):
    """One audit record. The hash outlives the payload, which may be erased."""

    tenant = models.CharField(max_length=63)
    kind = models.CharField(max_length=40)
    at = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=200)
    call_id = models.CharField(max_length=40, blank=True, db_index=True)
    payload = models.TextField(blank=True)
    salt = models.CharField(max_length=32, blank=True)
    payload_hash = models.CharField(max_length=64)
