"""What `secondkey doctor` finds. Each check uses the real thing, and each fault says how to mend it."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from secondkey.instance import NoInstance
from secondkey.startup import open_tenant, set_up_django

if TYPE_CHECKING:
    from dispatch.catalog.in_force import Catalog
    from sandbox.rungs.ladder import Ladder

LOW_DISK = 1024**3
REMEDIES = {
    "none": "Use a stronger rung.",
    "process": "It needs Linux 5.14 or later, with /proc mounted.",
    "container": "See the warnings of `docker info`, and enable the cgroup controllers that it lacks.",
    "gvisor": 'Use a current runsc, registered with "runtimeArgs": ["--network=none"].',
    "microvm": "Check that a guest starts with this kernel or runtime, and has cgroups for its limits.",
}
WITHOUT_GVISOR = (
    " A model's code needs gVisor; see docs/reference/sandboxes.md. To let it share the host's kernel"
    " instead, give the tool `sandbox: {isolation: container}`."
)


class Verdict(StrEnum):
    OK = "ok"
    ABSENT = "absent"  # a fault only if a tool needs it, which is said under Tools
    WARNING = "warning"
    FAULT = "FAULT"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    subject: str
    detail: str


def examine(tenant: str) -> Iterator[tuple[str, Iterable[Finding]]]:
    """Sections, each worked out as it is read, because trying the sandboxes takes some seconds."""
    try:
        set_up_django()
        from dispatch.kinds.sandboxed.sandboxes import sandbox_settings
        from sandbox.rungs.ladder import Ladder

        ladder = Ladder(sandbox_settings())
    except ImproperlyConfigured as error:
        yield "Settings", [Finding(Verdict.FAULT, "environment", str(error))]
        return
    yield "Settings", _settings()
    database = _database(tenant)
    yield "Database", [database]
    has_data = database.verdict == Verdict.OK
    yield "Broker", _broker(has_data)
    yield "Sandboxes", (finding for name in ladder.rungs for finding in _rung(name, ladder))
    if has_data:
        from dispatch.catalog.in_force import current_catalog

        catalog = current_catalog(tenant)
        yield "Tools", [*_tools(catalog, ladder), *_secrets(catalog, tenant), *_retention(catalog)]
        if catalog.config.observe:
            yield "Policy", [_observing(catalog, tenant)]


def _settings() -> Iterator[Finding]:
    from accounts.checks import unsafe_for_public

    folder = settings.DATA_FOLDER
    free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
    room = f"{settings.DATA_FOLDER}, with {free / 1024**3:.1f} GB free"
    if free < LOW_DISK:
        yield Finding(Verdict.WARNING, "data folder", f"{room}. No call runs unless it can be recorded.")
    else:
        yield Finding(Verdict.OK, "data folder", room)
    faults = unsafe_for_public()
    yield from (Finding(Verdict.WARNING, "before serving a network", fault) for fault in faults)
    if not faults:
        yield Finding(Verdict.OK, "address", settings.PUBLIC_URL)


def _database(tenant: str) -> Finding:
    from accounts.models import Tenant

    try:
        open_tenant(tenant)
        began = time.perf_counter()
        with transaction.atomic():
            Tenant.objects.filter(name=tenant).update(name=tenant)
    except NoInstance as error:
        return Finding(Verdict.FAULT, "instance", str(error))
    except DatabaseError as error:
        setting = "SECONDKEY_DATABASE_URL" if connection.vendor == "postgresql" else "SECONDKEY_DATA"
        return Finding(
            Verdict.FAULT, connection.display_name, f"{' '.join(str(error).split())}. Check {setting}."
        )
    took = (time.perf_counter() - began) * 1000
    version = ".".join(map(str, connection.get_database_version()))
    return Finding(
        Verdict.OK, connection.display_name, f"version {version}, migrated; a write took {took:.0f} ms"
    )


def _broker(has_data: bool) -> Iterator[Finding]:
    import redis

    from dispatch.models import Worker

    if not settings.REDIS_URL:
        yield Finding(Verdict.OK, "in process", "`secondkey serve` runs the worker")
        return
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=3, socket_connect_timeout=3) as client:
            client.publish(f"{settings.REDIS_PREFIX}doctor", "")
    except (redis.RedisError, ValueError) as error:
        yield Finding(Verdict.FAULT, "Redis", f"{error} Check SECONDKEY_REDIS_URL.")
        return
    yield Finding(Verdict.OK, "Redis", "it takes messages")
    lately = timezone.now() - timedelta(seconds=settings.LEASE_SECONDS)
    if has_data and (count := Worker.objects.filter(seen_at__gt=lately).count()):
        yield Finding(Verdict.OK, "workers", f"{count} running")
    elif has_data:
        yield Finding(Verdict.WARNING, "workers", "none is running. Start one with: secondkey worker")


def _rung(name: str, ladder: "Ladder") -> Iterator[Finding]:
    from sandbox.docker.engine import connect
    from sandbox.errors import Unavailable
    from sandbox.rungs.trials import try_rung

    rung = ladder.rungs[name]
    try:
        rung.check()
    except Unavailable as error:
        yield Finding(Verdict.ABSENT, name, str(error))
        return
    try:
        faults = dict(try_rung(name, rung))
    except Unavailable as error:
        yield Finding(Verdict.FAULT, name, f"{error} {REMEDIES[name]}")
        with suppress(Unavailable):
            if ladder.reaper.has_strays:
                ladder.reaper.sweep(connect())
        return
    held = ", ".join(label for label, fault in faults.items() if not fault)
    yield Finding(
        Verdict.OK, name, "; ".join(filter(None, (rung.describe(), f"held for {held or 'nothing'}")))
    )
    verdict = Verdict.WARNING if name == "none" else Verdict.FAULT
    for label, fault in faults.items():
        if fault:
            yield Finding(verdict, f"{name}, {label}", f"{fault}. {REMEDIES[name]}")


def _tools(catalog: "Catalog", ladder: "Ladder") -> Iterator[Finding]:
    from dispatch.kinds.sandboxed.kind import tools_by_profile
    from sandbox.errors import Unavailable

    profiles = tools_by_profile(catalog)
    if not profiles:
        yield Finding(Verdict.OK, "catalog", "no tool needs a sandbox")
    for profile, tools in profiles.items():
        names = ", ".join(tools)
        try:
            box = ladder.rung_for(profile).start(profile)
        except Unavailable as error:
            choice = WITHOUT_GVISOR * (profile.isolation == profile.prefer)
            yield Finding(Verdict.FAULT, names, f"cannot start on {profile.isolation}. {error}{choice}")
            continue
        box.destroy()
        if box.isolation == "none":
            yield Finding(Verdict.WARNING, names, "runs with no isolation")
        elif box.openings:
            yield Finding(Verdict.WARNING, names, "; ".join(box.openings))
        elif profile.prefer and box.isolation in ("process", "container"):
            yield Finding(
                Verdict.WARNING, names, f"runs a model's code on {box.isolation}. Set up {profile.prefer}."
            )
        else:
            yield Finding(Verdict.OK, names, f"starts on {box.isolation}")


def _observing(catalog: "Catalog", tenant: str) -> Finding:
    from dispatch.configuring.apply import agents_of
    from dispatch.configuring.observing import switched_off

    if lines := switched_off(catalog, agents_of(tenant), timezone.now()):
        return Finding(Verdict.WARNING, "observe", f"{lines[0]} {'; '.join(lines[1:])}.")
    return Finding(Verdict.OK, "observe", "it has ended, so every rule is enforced")


def _retention(catalog: "Catalog") -> Iterator[Finding]:
    from dispatch.values.units import LEAST_RETENTION

    if (retention := catalog.config.retention) and retention < LEAST_RETENTION:
        detail = f"{retention:g} seconds is less than a day, so nothing is erased. Apply one such as 90d."
        yield Finding(Verdict.WARNING, "retention", detail)


def _secrets(catalog: "Catalog", tenant: str) -> Iterator[Finding]:
    from accounts.models import Secret
    from accounts.secrets import read_secret, source_of
    from dispatch.kinds.sandboxed.kind import sandboxed_kinds

    credentials = catalog.config.credentials.values()
    names = {name for each in credentials for name in each.secrets}
    names |= {name for kind in sandboxed_kinds(catalog) for name in kind.secrets}
    names |= {tool.sql.connection.secret for tool in catalog.config.tools.values() if tool.sql}
    for name in sorted(names):
        if read_secret(tenant, name) is None:
            row = Secret.objects.filter(tenant_id=tenant, name=name).first()
            unset = f"it is not set. Run: secondkey secret set {name}"
            fault = f"the {source_of(row.value)} has no usable value here" if row else unset
            yield Finding(Verdict.FAULT, f"secret {name}", fault)
