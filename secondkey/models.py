"""What the database knows of the keys that are kept outside it, and of its upgrade and restores."""

from django.db import models

from accounts.vault import EncryptedField


class KeyMark(models.Model):
    """A key that this database's contents depend on."""

    fingerprint = models.CharField(primary_key=True, max_length=16)
    purpose = models.CharField(max_length=20)


class KeyHolder(models.Model):
    """A running process, and the keys that it has. A rotation waits for every one of them."""

    name = models.CharField(primary_key=True, max_length=200)
    fingerprints = models.JSONField()  # as Keys.fingerprints
    seen_at = models.DateTimeField()


class Conversion(models.Model):
    """A step that an upgrade has yet to finish. See secondkey.conversion."""

    step = models.CharField(primary_key=True, max_length=100)
    reached = models.BigIntegerField(default=0)


class Tombstone(models.Model):
    """See secondkey.operations.backup.tombstones."""

    kind = models.CharField(max_length=20)
    subject = models.TextField(blank=True)
    value = EncryptedField(null=True)
    at = models.DateTimeField(null=True)
