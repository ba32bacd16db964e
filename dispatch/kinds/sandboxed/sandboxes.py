"""This process's sandboxes, set up from the environment on first use."""

import hashlib
import hmac
import threading
from typing import Any, Literal

from django.conf import settings
from pydantic import Field

from dispatch.models import Call
from dispatch.policy.endings import Status
from sandbox.fleet import Fleet
from sandbox.profile import Settings
from secondkey_common.variables import Positive, Variables, Whole


# The fields are named as in `Settings`, which has the defaults.
class _Machines(Variables):
    """These are for tools with `isolation: microvm`. See [virtual
    machines](sandboxes.md#virtual-machines)."""

    microvm_runtime: str | None = None
    """A runtime registered with Docker, such as Kata with Firecracker, to use in place of QEMU."""
    microvm_kernel: str | None = None
    """The guest's kernel. By default it is the newest `boot/vmlinuz-*` in `~/.cache/secondkey/kernel`,
    `/var/cache/secondkey/kernel` or `/`. Its virtio modules are read from `../lib/modules/VERSION`, unless
    they are built in."""
    microvm_accel: Literal["auto", "kvm", "tcg"] | None = None
    """`kvm`, or `tcg` for emulation. `auto` uses KVM only if a trial guest boots with it."""
    microvm_snapshots: str | None = None
    """The folder for snapshots, by default `~/.cache/secondkey/snapshots`. A snapshot that has been unused
    for two weeks is removed at the next build."""


class _Given(_Machines):
    """These apply to each worker. See [sandboxes](sandboxes.md)."""

    pool_size: Whole | None = Field(None, validation_alias="SECONDKEY_SANDBOX_POOL")
    """Sandboxes kept ready for each profile (rung, image, limits, mounts, tunnels) that was used in the last
    15 minutes, for up to 16 profiles."""
    most_running: Positive | None = Field(None, validation_alias="SECONDKEY_MAX_SANDBOXES")
    """Sandboxes in use at once. A free place goes to the waiting tenant that has the fewest."""
    most_waiting: Whole | None = Field(None, validation_alias="SECONDKEY_SANDBOX_QUEUE")
    """Calls of one tenant that may wait for a place. Beyond it, a call fails with `sandbox_unavailable`."""
    queue_seconds: Positive | None = Field(None, validation_alias="SECONDKEY_SANDBOX_QUEUE_SECONDS")
    """How long a call may wait for a place."""
    start_seconds: Positive | None = Field(None, validation_alias="SECONDKEY_SANDBOX_START_SECONDS")
    """How long to wait for each answer from the engine, and for a sandbox to start."""
    most_kept: Positive | None = Field(None, validation_alias="SECONDKEY_MAX_KEPT_SANDBOXES")
    """Sandboxes kept for runs. Beyond it, the one unused for longest is ended. Sandboxes of runs that wait
    for a reviewer are ended last, unless they take over half the places."""
    packages: str | None = Field(None, validation_alias="SECONDKEY_SANDBOX_PACKAGES")
    """The folder for the `requirements` of tools with `isolation: process`. By default it is
    `~/.cache/secondkey/packages`, or `/var/cache/secondkey/packages` for root."""
    gvisor_runtime: str | None = None
    """The name of gVisor's runtime in Docker."""


_lock = threading.Lock()
_fleet: Fleet | None = None


def sandbox_settings() -> Settings:
    chosen = _Given.read().model_dump(exclude_none=True)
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
    held = Call.objects.filter(run_id__in=fleet().kept.runs(), status=Status.PENDING_APPROVAL)
    fleet().tick(set(held.values_list("run_id", flat=True)))


def best_isolation() -> str:
    """`container`, `process` or `none`."""
    return fleet().ladder.best()


def shut_down() -> None:
    global _fleet
    with _lock:
        closing, _fleet = _fleet, None
    if closing:
        closing.close()
