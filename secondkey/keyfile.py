"""The instance's keys. They live in a private file, so a copy of the database alone reveals nothing."""

import json
import os
import secrets
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


@dataclass(frozen=True)
class Keys:
    """Each key is 32 bytes in hexadecimal. In a list, the first is in use and the rest are retired."""

    session: str
    hashing: str
    encryption: list[str]
    signing: list[str]


def new_key() -> str:
    return secrets.token_hex(32)


def load_or_create(path: Path) -> Keys:
    if not path.exists():
        write(path, Keys(new_key(), new_key(), [new_key()], [new_key()]), replace=False)
    try:
        return Keys(**json.loads(path.read_text()))
    except (ValueError, TypeError) as error:
        raise ImproperlyConfigured(f"{path} is damaged ({error}). Restore it from a backup.") from error


def write(path: Path, keys: Keys, *, replace: bool) -> None:
    """Write the file whole or not at all. Of two processes that start together, the first wins."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        json.dump(asdict(keys), draft, indent=2)
        draft.flush()
        os.fsync(draft.fileno())
    try:
        (os.replace if replace else os.link)(draft.name, path)
    except FileExistsError:
        pass
    finally:
        Path(draft.name).unlink(missing_ok=True)
