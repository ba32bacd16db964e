"""What the database knows about the keys that are kept outside it: only their fingerprints."""

from django.db import models


class KeyMark(models.Model):
    """A key that this database's contents depend on."""

    fingerprint = models.CharField(primary_key=True, max_length=16)
    purpose = models.CharField(max_length=20)


class KeyHolder(models.Model):
    """A running process, and the keys that it has. A rotation waits for every one of them."""

    name = models.CharField(primary_key=True, max_length=200)
    fingerprints = models.JSONField()  # as Keys.fingerprints
    seen_at = models.DateTimeField()
