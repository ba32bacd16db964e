"""This process's sandboxes, set up from the environment on first use."""

import hashlib
import hmac
import os
import threading
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from sandbox.fleet import Fleet
from sandbox.profile import Settings

# Each variable, the setting it gives, and the least value that makes sense.
NUMBERS = {
    "SECONDKEY_SANDBOX_POOL": ("pool_size", 0),
    "SECONDKEY_MAX_SANDBOXES": ("most_running", 1),
    "SECONDKEY_SANDBOX_QUEUE": ("most_waiting", 0),
    "SECONDKEY_SANDBOX_QUEUE_SECONDS": ("queue_seconds", 1),
    "SECONDKEY_SANDBOX_START_SECONDS": ("start_seconds", 1),
    "SECONDKEY_MAX_KEPT_SANDBOXES": ("most_kept", 1),
}
RUNTIMES = {"SECONDKEY_GVISOR_RUNTIME": "gvisor_runtime", "SECONDKEY_MICROVM_RUNTIME": "microvm_runtime"}

_lock = threading.Lock()
_fleet: Fleet | None = None


def sandbox_settings() -> Settings:
    chosen: dict[str, Any] = {key: os.environ[name] for name, key in RUNTIMES.items() if os.environ.get(name)}
    for name, (key, least) in NUMBERS.items():
        if text := os.environ.get(name, "").strip():
            if not text.isdecimal() or int(text) < least:
                raise ImproperlyConfigured(
                    f"{name} must be a whole number of at least {least}, not {text!r}."
                )
            chosen[key] = int(text)
    # Every process of an installation has this key, and no other installation does.
    instance = hmac.new(settings.HASHING_KEY, b"sandbox instance", hashlib.sha256).hexdigest()[:16]
    return Settings(instance, **chosen)


def fleet() -> Fleet:
    global _fleet
    with _lock:
        _fleet = _fleet or Fleet(sandbox_settings())
        return _fleet


def snapshot(tenant: str | None = None) -> dict[str, Any]:
    """`pool` (ready, starting, kept) and `queue` (running, limit, waiting, most_waiting)."""
    return fleet().snapshot(tenant)


def tick() -> None:
    fleet().tick()


def best_isolation() -> str:
    """`container`, `process` or `none`."""
    return fleet().ladder.best()


def shut_down() -> None:
    global _fleet
    with _lock:
        closing, _fleet = _fleet, None
    if closing:
        closing.close()
