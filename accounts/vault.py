"""Encryption at rest and keyed hashing, under keys that are kept outside the database."""

import base64
import hashlib
import hmac
import json
import os
import re
from functools import cache
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import models

from audit import datakeys

NONCE_BYTES = 12
_KEY_ID = re.compile("[0-9a-f]{8}:")


class NotEncrypted(ImproperlyConfigured, ValueError):
    """Its message never has the value, which may be anything."""


def key_id(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:8]


@cache
def _cipher(wanted: str) -> AESGCM:
    for key in settings.ENCRYPTION_KEYS:
        if key_id(key) == wanted:
            return AESGCM(key)
    raise ImproperlyConfigured(
        f"The database was encrypted with key {wanted}, which is not in this instance's keys.json."
    )


def encrypt(text: str) -> str:
    current, nonce = key_id(settings.ENCRYPTION_KEYS[0]), os.urandom(NONCE_BYTES)
    sealed = _cipher(current).encrypt(nonce, text.encode(), None)
    return f"{current}:{base64.b64encode(nonce + sealed).decode()}"


def decrypt(stored: str) -> str:
    if not _KEY_ID.match(stored):
        raise NotEncrypted(
            "The database holds a plain value where an encrypted one belongs. It is damaged, or another "
            "program or an earlier release wrote to it. Restore a backup."
        )
    used, _, encoded = stored.partition(":")
    raw = base64.b64decode(encoded)
    return _cipher(used).decrypt(raw[:NONCE_BYTES], raw[NONCE_BYTES:], None).decode()


def keyed_hash(*parts: str) -> str:
    """A hash to match values by, which the database alone gives no way to guess from."""
    return hmac.digest(settings.HASHING_KEY, json.dumps(parts).encode(), "sha256").hex()


class EncryptedField(models.Field):
    """Any JSON value, encrypted. None is stored as NULL, which is also how a value is erased."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Any:
        return None if value is None else json.loads(decrypt(value))

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else encrypt(json.dumps(value))


@cache
def _matching_cipher(key: bytes) -> AESSIV:
    return AESSIV(key)


class MatchableField(models.TextField):
    """Text, encrypted so that equal values stay equal: it can be looked up whole, and be unique.

    A copy of the database shows which rows share a value. Blank is stored as it is.
    """

    def get_lookup(self, lookup_name: str) -> Any:
        """Any other would compare ciphertext, and quietly give the wrong rows."""
        return super().get_lookup(lookup_name) if lookup_name in ("exact", "in", "isnull") else None

    def from_db_value(self, value: str | None, *_: object) -> str | None:
        try:
            return value and self._cipher().decrypt(base64.b64decode(value, validate=True), None).decode()
        except InvalidTag as error:
            raise ValueError(f"A stored {self.name} cannot be decrypted.") from error

    def get_prep_value(self, value: str | None) -> str | None:
        return value and base64.b64encode(self._cipher().encrypt(value.encode(), None)).decode()

    def _cipher(self) -> AESSIV:
        return _matching_cipher(datakeys.lookup_key("columns"))
