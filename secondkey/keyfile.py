"""The instance's keys. They live in a private file, so a copy of the database alone reveals nothing."""

import hashlib
import json
import os
import re
import secrets
import stat
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

NAME = "keys.json"


@dataclass(frozen=True, repr=False)
class Keys:
    """Each key is 32 bytes in hexadecimal. In a list, the first is in use and the rest only read."""

    session: str
    hashing: str
    encryption: list[str]
    signing: list[str]
    # For each list whose rotation has not finished, the fingerprint of its new key.
    incoming: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for purpose, keys in self.by_purpose().items():
            if not keys or not all(re.fullmatch("[0-9a-f]{64}", key) for key in keys):
                raise ValueError(f"each {purpose} key must be 64 hexadecimal digits")

    def by_purpose(self) -> dict[str, list[str]]:
        return {
            "session": [self.session],
            "hashing": [self.hashing],
            "encryption": self.encryption,
            "signing": self.signing,
        }

    def fingerprints(self) -> dict[str, list[str]]:
        return {purpose: list(map(fingerprint, keys)) for purpose, keys in self.by_purpose().items()}


def new_key() -> str:
    return secrets.token_hex(32)


def new_keys() -> Keys:
    return Keys(new_key(), new_key(), [new_key()], [new_key()])


def fingerprint(key: str) -> str:
    """Safe to show and to store."""
    return hashlib.sha256(bytes.fromhex(key)).hexdigest()[:16]


def load_or_create(path: Path) -> Keys:
    """New keys are no licence to use a database that has others: see secondkey.keys.matching."""
    if not path.exists():
        try:
            write(path, new_keys(), replace=False)
        except OSError as error:
            raise ImproperlyConfigured(f"{path} cannot be made: {error.strerror}.") from error
    return load(path)


def load(path: Path) -> Keys:
    try:
        return Keys(**json.loads(path.read_bytes()))
    except OSError as error:
        raise ImproperlyConfigured(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, TypeError) as error:
        raise ImproperlyConfigured(
            f"{path} is damaged ({error}). Put a good copy in its place, "
            "or move it aside and run: secondkey restore FILE --replace"
        ) from error


def write(path: Path, keys: Keys, *, replace: bool) -> None:
    """Write the file whole or not at all. Of two processes that start together, the first wins."""
    path = path.resolve()
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        try:
            json.dump(asdict(keys), draft, indent=2)
            draft.flush()
            if replace:
                _inherit_access(Path(draft.name), path)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                (os.replace if replace else os.link)(draft.name, path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    sync_folder(path.parent)


def _inherit_access(new: Path, old: Path) -> None:
    """So that a command run by root does not lock the service's own user out."""
    with suppress(FileNotFoundError, PermissionError):
        status = old.stat()
        new.chmod(stat.S_IMODE(status.st_mode))
        os.chown(new, status.st_uid, status.st_gid)


def sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
