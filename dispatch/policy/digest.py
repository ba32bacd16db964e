"""The digest that binds a vote to an effect. docs/reference/evidence.md gives the format."""

import hashlib
from collections.abc import Mapping
from typing import Any, TypedDict

from dispatch.policy.effect import Effect
from dispatch.values.strict import canonical

SALTED = ("arguments", "principal", "resource_id", "preview", "request")


class Subject(TypedDict):
    """Which round of which call."""

    tenant: str
    call: str
    round: int
    agent: str
    tool: str


def salted(effect: Effect) -> tuple[str, ...]:
    return (*SALTED, "accounts") if effect.accounts else SALTED


def bound(subject: Subject, effect: Effect, salts: Mapping[str, str]) -> dict[str, Any]:
    """The object that the digest hashes. A round opened in format 1 has no salt for a request."""
    return {
        **({"format": 2, "volatile": list(effect.volatile)} if "request" in salts else {"format": 1}),
        **subject,
        "tool_version": effect.tool_version,
        "resource_version": effect.version,
        **{name: hash_of(getattr(effect, name), bytes.fromhex(salt)) for name, salt in salts.items()},
    }


def hash_of(value: Any, salt: bytes = b"") -> str:
    return hashlib.sha256(salt + canonical(value).encode()).hexdigest()
