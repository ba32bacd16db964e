"""Reading stored secrets. Only what sends them out or scrubs them does; no page or command shows one."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from accounts.models import Secret
from secondkey_common import plain_sql

MAX_SECRET_LENGTH = 64 * 1024

# What a row holds: the value, or where it is, as {"file": path} or {"env": name}.
Stored = str | dict[str, str]


def value_of(stored: Stored) -> str | None:
    """A file is read at each use, because Kubernetes and Vault replace it while the gateway runs."""
    if isinstance(stored, str):
        return stored
    text = _text_of(Path(stored["file"])) if "file" in stored else os.environ.get(stored["env"], "")
    text = text.rstrip("\r\n")
    return text if text.strip() and "\0" not in text and len(text) <= MAX_SECRET_LENGTH else None


def source_of(stored: Stored) -> str:
    """Blank if the value itself is stored."""
    return "" if isinstance(stored, str) else " ".join(*stored.items())


def _text_of(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > 4 * MAX_SECRET_LENGTH:  # a pipe would block
            return ""
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except (OSError, ValueError):
        return ""


def read_secret(tenant: str, name: str) -> str | None:
    if "\0" in name:  # PostgreSQL would raise
        return None
    secret = plain_sql.select_one(Secret, "tenant_id = %s AND name = %s", tenant, name)
    return None if secret is None else value_of(secret.value)


@dataclass
class Secrets:
    """All of a tenant's, read once and only if they are needed."""

    tenant: str

    @cached_property
    def by_name(self) -> dict[str, str]:
        stored = plain_sql.select(Secret, "tenant_id = %s", self.tenant)
        return {secret.name: value for secret in stored if (value := value_of(secret.value)) is not None}
