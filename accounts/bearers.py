"""Making bearer credentials, and finding whose they are."""

import hashlib
import secrets
from datetime import timedelta
from typing import Any

from django.utils import timezone

from accounts.models import Agent, AgentKey, UserToken, in_force
from audit import plain

# Distinct, so that a secret scanner can find a leaked one and a person can tell them apart.
KEY_PREFIX = "ska_"
TOKEN_PREFIX = "sku_"
LINK_PREFIX = "skl_"
HINT_LENGTH = 12


def hash_of(text: str) -> str:
    """A fast hash is enough: the text is random, so there is nothing to guess."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def mint(prefix: str, lifetime: timedelta | None) -> tuple[str, dict[str, Any]]:
    """A new credential, and the fields of the Bearer that stands for it."""
    text = prefix + secrets.token_hex(24)
    expires_at = None if lifetime is None else timezone.now() + lifetime
    return text, {"hash": hash_of(text), "hint": text[:HINT_LENGTH], "expires_at": expires_at}


def agent_key(text: str) -> AgentKey | None:
    """For a key or a JWT. A JWT may raise Forbidden, or Unavailable if its provider is down."""
    if "." in text:
        from accounts.jwts import trusted_key  # its libraries are slow to import, and often not needed

        return trusted_key(text)
    key = plain.select_one(AgentKey, "hash = %s", hash_of(text))
    if key is None or not key.is_valid():
        return None
    [key.agent] = plain.select(Agent, "id = %s", key.agent_id)
    return key


def user_token(text: str) -> UserToken | None:
    tokens = UserToken.objects.select_related("user")
    return tokens.filter(in_force(), hash=hash_of(text), user__is_active=True).first()
