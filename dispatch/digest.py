"""What a reviewer is shown, and the digest that binds a vote to it. docs/evidence.md gives the format."""

import hashlib
import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from dispatch.kinds.base import Inspection
from dispatch.models import Approval, Call
from dispatch.values.strict import canonical

FORMAT = 1
SALTED = ("arguments", "principal", "resource_id", "preview")


def _new_salts() -> dict[str, str]:
    return {name: secrets.token_hex(16) for name in SALTED}


@dataclass(frozen=True)
class Shown:
    arguments: dict[str, Any]
    principal: dict[str, Any] | None
    resource_id: str | None
    version: str | None
    preview: dict[str, Any] | None  # summary, before, after and link; `sample` when it was too large
    # For the reviewer's information. The version stands for these in the digest.
    resource: Any = None
    request: dict[str, Any] | None = None
    salts: dict[str, str] = field(default_factory=_new_salts)

    @classmethod
    def of(cls, approval: Approval) -> "Shown":
        return cls(**approval.shown)

    def bound(self, call: Call, round: int, tool_version: str) -> dict[str, Any]:
        """The object that the digest hashes."""
        return {
            "format": FORMAT,
            "tenant": call.tenant_id,
            "call": call.id,
            "round": round,
            "agent": call.agent.name,
            "tool": call.tool,
            "tool_version": tool_version,
            "resource_version": self.version,
            **{name: _hash(getattr(self, name), bytes.fromhex(self.salts[name])) for name in SALTED},
        }


def digest_of(bound: dict[str, Any]) -> str:
    return _hash(bound)


def preview_of(inspection: Inspection) -> dict[str, Any]:
    """A preview over the limit becomes a marked sample, whose hash still binds the whole of it."""
    preview = {name: getattr(inspection, name) for name in ("summary", "before", "after", "link")}
    size = len(canonical(preview).encode())
    if size <= settings.MAX_PREVIEW_BYTES:
        return preview
    share = settings.MAX_PREVIEW_BYTES // 8
    sampled = {name: _sample(value, share) for name, value in preview.items()}
    return {**sampled, "sample": {"bytes": size, "sha256": _hash(preview)}}


def _sample(value: Any, limit: int) -> Any:
    text = (
        value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False, sort_keys=True)
    )
    raw = text.encode()
    if len(raw) <= limit:
        return value
    return f"{raw[:limit].decode(errors='ignore')}\n[{len(raw) - limit:,} more bytes are not shown]"


def _hash(value: Any, salt: bytes = b"") -> str:
    return hashlib.sha256(salt + canonical(value).encode()).hexdigest()
