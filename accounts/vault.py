"""Encryption at rest and keyed hashing, under keys that are kept outside the database."""

import base64
import hashlib
import hmac
import json
import os
from functools import cache
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import models

NONCE_BYTES = 12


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
