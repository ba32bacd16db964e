"""Reading settings from environment variables, with errors that name the variable."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import platformdirs
from django.core.exceptions import ImproperlyConfigured


def data_folder() -> Path:
    folder = Path(os.environ.get("SECONDKEY_DATA") or platformdirs.user_data_dir("secondkey")).expanduser()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"SECONDKEY_DATA: cannot use {folder}: {error.strerror}.") from error
    return folder.resolve()


def whole_number(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if text and not (text.isascii() and text.isdigit()):
        raise ImproperlyConfigured(f"{name} must be a whole number, not {text!r}.")
    return int(text) if text else default


def public_url() -> str:
    url = (os.environ.get("SECONDKEY_URL") or "http://127.0.0.1:8000").rstrip("/")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path or parts.query:
        raise ImproperlyConfigured(f"SECONDKEY_URL must look like https://secondkey.example, not {url!r}.")
    return url


def database(folder: Path) -> dict[str, Any]:
    url = os.environ.get("SECONDKEY_DATABASE_URL")
    if url:
        return _postgresql(url)
    return {
        "ENGINE": "secondkey.sqlite",
        "NAME": folder / "secondkey.sqlite3",
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
        },
    }


def _postgresql(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError, conninfo

    malformed = ImproperlyConfigured(
        "SECONDKEY_DATABASE_URL must look like postgresql://user:password@host:5432/name."
    )
    try:
        options: dict[str, Any] = conninfo.conninfo_to_dict(url)
    except ProgrammingError:
        raise malformed from None  # psycopg's message would quote the password
    if "dbname" not in options:
        raise malformed
    named = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    connection = {setting: options.pop(option, "") for setting, option in named.items()}
    pool = {"min_size": 2, "max_size": whole_number("SECONDKEY_DATABASE_CONNECTIONS", 20), "timeout": 10}
    return {
        "ENGINE": "django.db.backends.postgresql",
        **connection,
        "OPTIONS": {"connect_timeout": 5, "prepare_threshold": 2, **options, "pool": pool},
    }
