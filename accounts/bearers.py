"""Making bearer credentials, and finding whose they are."""

import hashlib
import secrets
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal

from django.utils import timezone

from accounts.models import Agent, AgentKey, UserToken, in_force
from secondkey_common import plain_sql
from secondkey_common.threads import OUTAGES

# Distinct, so that a secret scanner can find a leaked one and a person can tell them apart.
KEY_PREFIX = "ska_"
TOKEN_PREFIX = "sku_"
LINK_PREFIX = "skl_"
HINT_LENGTH = 12
USE_NOTED_EVERY = timedelta(minutes=5)
_KEYS = f"""
    SELECT {plain_sql.columns(AgentKey)}, {plain_sql.columns(Agent)}
    FROM accounts_agentkey JOIN accounts_agent ON accounts_agent.id = agent_id
"""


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
    key = key_where("hash", hash_of(text))
    return key if key and key.is_valid() else None


def note_use(key: AgentKey) -> None:
    """Only now and then, so that a busy key costs its calls nothing."""
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at >= USE_NOTED_EVERY:
        with suppress(*OUTAGES):  # with a full disk, an agent can still ask how its calls stand
            AgentKey.objects.filter(id=key.id, last_used_at=key.last_used_at).update(last_used_at=now)


def key_where(column: Literal["id", "hash"], value: object) -> AgentKey | None:
    """With its agent."""
    for row in map(iter, plain_sql.query(f"{_KEYS} WHERE accounts_agentkey.{column} = %s", value)):
        key = plain_sql.built(AgentKey, row)
        key.agent = plain_sql.built(Agent, row)
        return key
    return None


def user_token(text: str) -> UserToken | None:
    tokens = UserToken.objects.select_related("user")
    return tokens.filter(in_force(), hash=hash_of(text), user__is_active=True).first()
