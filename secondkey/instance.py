"""Whether the settings lead to an instance. Finding out creates nothing."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connection

from secondkey import keyfile
from secondkey_common.errors import Refusal

_MARK = "secondkey_keymark"  # a table that every release has


class NoInstance(Refusal):
    """There is no instance here."""


def place() -> str:
    if connection.vendor == "postgresql":
        return f"the PostgreSQL database {connection.settings_dict['NAME']}, with {settings.DATA_FOLDER}"
    return str(settings.DATA_FOLDER)


def has_database() -> bool:
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return False
    return _MARK in connection.introspection.table_names()


def require() -> None:
    """A command that made an empty instance instead would report that all is well, or frozen."""
    if not has_database():
        raise NoInstance(
            f"There is no Secondkey instance in {place()}. Check SECONDKEY_DATA and SECONDKEY_DATABASE_URL. "
            "To make one, run `secondkey apply FILE` or `secondkey serve`."
        )
    if not (path := Path(settings.DATA_FOLDER, keyfile.NAME)).exists():
        raise Refusal(
            f"The database holds an instance, but {path} is missing. Point SECONDKEY_DATA at the folder "
            "that has it, or put it back. Every backup holds a copy: see docs/guides/backups.md."
        )


def make_folder() -> None:
    try:
        Path(settings.DATA_FOLDER).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(f"SECONDKEY_DATA: cannot use {settings.DATA_FOLDER}: {error.strerror}.") from error


def is_scaled() -> bool:
    return bool(settings.REDIS_URL) and connection.vendor == "postgresql"


@contextmanager
def served_alone() -> Iterator[None]:
    """Without Redis, each process would count the rate limits by itself, and hear of no other's calls."""
    if is_scaled():
        yield
        return
    make_folder()
    with Path(settings.DATA_FOLDER, "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(
                f"Another `secondkey serve` is using {settings.DATA_FOLDER}. Stop it first. "
                "Several at once need PostgreSQL and Redis: see docs/guides/operations.md."
            ) from None
        yield
