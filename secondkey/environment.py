"""The instance's own variables and their defaults, and the database settings that follow from them."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import platformdirs
from django.core.exceptions import ImproperlyConfigured
from pydantic import Field, field_validator

from secondkey_common.variables import Variables, Whole


class Limits(Variables):
    """A tool's `timeout` and `max_result` are in its [configuration](configuration.md#tools)."""

    max_request_bytes: Whole = 4 * 1024 * 1024
    """The size of a request's body. A larger one gets 413."""
    max_argument_bytes: Whole = 1024 * 1024
    """The size of a call's arguments. Beyond it, the call is `invalid`."""
    max_preview_bytes: Whole = 256 * 1024
    """The size of a preview. Beyond it, unchanged lines are left out. If that is not enough, the reviewer
    sees a marked sample. A SQL write still shows [every row](sql-tools.md#what-is-shown-and-kept)."""
    max_nesting: Whole = 64
    """The depth of a call's arguments. Beyond it, the call is `invalid`."""
    max_calls_in_turn: Whole = 128
    """Calls in one turn. Beyond it, the turn is refused."""
    max_parallel_in_turn: Whole = 8
    """Calls of one turn that run at once. Its other calls wait."""
    max_tools: Whole = 5000
    """Tools in a catalog. Beyond it, `apply` refuses."""
    max_open_approvals: Whole = 200
    """Open approvals for each agent. Beyond it, a call is `denied`, as `too_many_approvals`."""
    max_queued_calls: Whole = 5000
    """Queued calls for each tenant. Beyond it, a request gets 429, with `Retry-After`."""
    max_open_requests: Whole = 10_000
    """Open requests for each web process. Beyond it, a request gets 503, with `Retry-After`."""


class Environment(Limits):
    """All settings are environment variables, read at start. Give every process the same ones."""

    data: Path = Field(default_factory=lambda: platformdirs.user_data_path("secondkey"))
    """The folder that holds `keys.json` and the embedded database. By default it is the user's data folder,
    such as `~/.local/share/secondkey`."""
    url: str = "http://127.0.0.1:8000"
    """The public address, for links, cookies and the `Host` check. If it is not set, `serve` uses the address
    that it listens on."""
    database_url: str = Field(default="", repr=False)
    """`postgresql://user:password@host:5432/name`. libpq's options and variables apply, such as
    `?sslmode=verify-full` and `PGPASSWORD`. Without it, the database is SQLite."""
    database_connections: Whole = 20
    """The most connections that one process opens to PostgreSQL."""
    redis_url: str = Field(default="", repr=False)
    """`redis://host:6379/0`, or `rediss://` for TLS, which always checks the certificate and its name.
    `?ssl_ca_certs=/path/ca.pem` adds an authority. With Redis, `serve` runs no worker."""
    metrics_token: str = Field(default="", repr=False)
    """A bearer token that reads every tenant's [metrics](telemetry.md#metrics), and gives no other access.
    Use a long random value."""
    trusted_proxies: str = "127.0.0.1,::1"
    """The addresses or networks whose `X-Forwarded-For` is trusted, separated by commas. If your proxy is not
    listed, all users share one sign-in rate limit."""
    session_minutes: Whole = 12 * 60
    """A session ends this long after sign-in, even if it is in use."""
    worker_threads: Whole = 32
    """Calls that one process works on at once. One tenant may use three quarters of them, and one tool half.
    Calls to one host may use three threads for each of the tenant's free threads: at most 18 of 32."""
    lease_seconds: Whole = 15
    """How long a silent process keeps its calls before another takes over."""

    @field_validator("url")
    @classmethod
    def _an_origin(cls, url: str) -> str:
        url = url.rstrip("/")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.path or parts.query:
            raise ValueError(f"must look like https://secondkey.example, not {url!r}")
        return url

    @field_validator("redis_url")
    @classmethod
    def _with_tls_checks(cls, url: str) -> str:
        """With TLS, the URL itself asks for the checks, because kombu makes none unless it is told to."""
        if url.startswith("redis://"):
            return url
        if not url.startswith("rediss://"):
            raise ValueError("must begin with redis:// or, for TLS, rediss://")
        address, _, query = url.partition("?")
        options, checks = dict(parse_qsl(query)), {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
        for name, needed in checks.items():
            if options.get(name, needed).lower().removeprefix("cert_") != needed:
                raise ValueError(
                    f"has {name}, which would leave Redis's certificate unchecked. Remove it, and "
                    "for a private authority add ?ssl_ca_certs=/path/to/ca.pem"
                )
        return f"{address}?{urlencode(options | checks)}"


def drop_celery_variables() -> None:
    """They are meant for some other application, and Celery would put them before our settings."""
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]


def database(given: Environment, folder: Path) -> dict[str, Any]:
    if given.database_url:
        return _postgresql(given.database_url, given.database_connections)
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


def _postgresql(url: str, connections: int) -> dict[str, Any]:
    from psycopg import ProgrammingError, conninfo

    from secondkey.postgresql import KEEPALIVES, Connection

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
    pool = {
        "connection_class": Connection,
        "min_size": 2,
        "max_size": connections,
        "timeout": 10,
        "reconnect_timeout": 5,  # then it starts afresh, where its pauses would grow to minutes
    }
    return {
        "ENGINE": "django.db.backends.postgresql",
        **connection,
        "OPTIONS": {"connect_timeout": 5, "prepare_threshold": 2, **KEEPALIVES, **options, "pool": pool},
    }
