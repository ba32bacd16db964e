"""Data keys. The database keeps each one wrapped by the encryption key in keys.json.

A rotation wraps them again and starts a new one for payloads, so it rewrites nothing that they encrypted.
"""

import os
import secrets
from binascii import a2b_base64, b2a_base64
from functools import lru_cache
from hashlib import blake2b, sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from secondkey_common import plain_sql

NONCE_BYTES = 12
# The key of whatever must come out the same every time, to be matched. So there is only ever one.
LOOKUPS = "lookups"


class Unreadable(ValueError):
    """This is not what `encrypt` made, or its data key is no longer in the database."""


class _Key(NamedTuple):
    id: str
    secret: bytes
    cipher: AESGCM


# Those that this process has unwrapped, by id and by purpose.
_keys: dict[str, _Key] = {}


def prepare() -> None:
    """Call when a database has been opened or filled, before anything is written to it."""
    forget()
    _add(LOOKUPS, settings.ENCRYPTION_KEYS[0])
    add_for(settings.ENCRYPTION_KEYS[0])
    _key(LOOKUPS)
    _key(_payloads_under(settings.ENCRYPTION_KEYS[0]))


def forget() -> None:
    """Call before turning to another database."""
    _keys.clear()


def add_for(encryption_key: bytes) -> None:
    """Make the data key for the payloads that are written while this encryption key is in use."""
    _add(_payloads_under(encryption_key), encryption_key)


@transaction.atomic
def wrap_again() -> None:
    """Under the encryption key in use."""
    key = settings.ENCRYPTION_KEYS[0]
    for (id,) in plain_sql.query("SELECT id FROM audit_datakey WHERE wrapped_by <> %s", _fingerprint(key)):
        plain_sql.execute(
            "UPDATE audit_datakey SET wrapped = %s, wrapped_by = %s WHERE id = %s",
            aes_key_wrap(key, _key(id).secret).hex(),
            _fingerprint(key),
            id,
        )


def encrypt(text: str) -> str:
    key, nonce = _key(_payloads_under(settings.ENCRYPTION_KEYS[0])), os.urandom(NONCE_BYTES)
    sealed = nonce + key.cipher.encrypt(nonce, text.encode(), None)
    return f"{key.id}.{b2a_base64(sealed, newline=False).decode()}"


def decrypt(stored: str) -> str:
    try:
        id, _, encoded = stored.partition(".")
        if len(id) != 8 or not id.isalnum():
            raise Unreadable
        raw = a2b_base64(encoded, strict_mode=True)
        return _key(id).cipher.decrypt(raw[:NONCE_BYTES], raw[NONCE_BYTES:], None).decode()
    except (InvalidTag, ValueError, TypeError, AttributeError) as error:  # SQLite takes any type
        raise Unreadable("A stored value cannot be decrypted.") from error


def lookup_key(use: str) -> bytes:
    """64 bytes for this use alone, which no rotation changes."""
    return _derived(_key(LOOKUPS).secret, use)


@lru_cache(maxsize=1024)
def _derived(secret: bytes, use: str) -> bytes:
    return blake2b(use.encode(), key=secret).digest()


@lru_cache(maxsize=16)
def _fingerprint(encryption_key: bytes) -> str:
    return sha256(encryption_key).hexdigest()[:16]


def _payloads_under(encryption_key: bytes) -> str:
    return f"payloads {_fingerprint(encryption_key)}"


def _add(purpose: str, encryption_key: bytes) -> None:
    # It looks first, so that a command which only reads needs no write lock.
    if not plain_sql.query("SELECT 1 FROM audit_datakey WHERE purpose = %s", purpose):
        plain_sql.execute(
            "INSERT INTO audit_datakey (id, purpose, wrapped, wrapped_by) VALUES (%s, %s, %s, %s)"
            " ON CONFLICT (purpose) DO NOTHING",
            secrets.token_hex(4),
            purpose,
            aes_key_wrap(encryption_key, secrets.token_bytes(32)).hex(),
            _fingerprint(encryption_key),
        )


def _key(name: str) -> _Key:
    """By its id or its purpose."""
    return _keys.get(name) or _unwrap(name)


def _unwrap(name: str) -> _Key:
    held = {_fingerprint(key): key for key in settings.ENCRYPTION_KEYS}
    for id, purpose, wrapped, wrapped_by in plain_sql.query(
        "SELECT id, purpose, wrapped, wrapped_by FROM audit_datakey WHERE id = %s OR purpose = %s", name, name
    ):
        try:
            secret = aes_key_unwrap(held[wrapped_by], bytes.fromhex(wrapped))
        except (KeyError, InvalidUnwrap, ValueError) as error:
            # Not Unreadable: the sealer would take good events for forgeries.
            raise ImproperlyConfigured(
                f"Data key {id} is damaged, or its encryption key, {wrapped_by}, is not in keys.json."
            ) from error
        _keys[id] = _keys[purpose] = key = _Key(id, secret, AESGCM(secret))
        return key
    raise Unreadable(f"The database has no data key {name}.")
