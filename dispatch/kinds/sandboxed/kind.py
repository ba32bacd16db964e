"""What the kinds that run in a sandbox share: the profile, apply-time checks, and what reviewers are told."""

import hashlib
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.conf import settings

from dispatch.catalog.kind import Kind
from dispatch.catalog.schema.document import Bundle
from dispatch.catalog.schema.http import CredentialConfig
from dispatch.catalog.schema.sandbox import SandboxConfig, SecretReference
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.kinds.sandboxed.sandboxes import sandbox_settings
from sandbox.egress import HostPattern
from sandbox.profile import Mount, Profile
from sandbox.step import Limits
from secondkey_common.caching import cached_property

if TYPE_CHECKING:
    from dispatch.catalog.in_force import Catalog

NEED_A_CONTAINER = ("image", "cpus")
NEED_ISOLATION = ("requirements", "pids", "disk", "mounts", "tunnels")
RESERVED_TARGETS = ("/proc", "/sys", "/dev", "/.secondkey")


def _overlap(first: list[str], second: list[str]) -> bool:
    return any(HostPattern.parse(one).overlaps(HostPattern.parse(other)) for one in first for other in second)


def _named_in(egress: list[str], hosts: list[str]) -> list[str]:
    """A wider wildcard does not count, or a tool that fetches any URL would hold every credential."""
    return [
        host
        for host in hosts
        if any(HostPattern.parse(host).includes(HostPattern.parse(each)) for each in egress)
    ]


def sandbox_of(tool: ToolConfig) -> SandboxConfig:
    """Code that a model wrote gets gVisor or stronger, unless the file names another rung."""
    if tool.builtin == "python" and "isolation" not in tool.sandbox.model_fields_set:
        return tool.sandbox.model_copy(update={"isolation": "gvisor"})
    return tool.sandbox


class SandboxedKind(Kind):
    prefer = ""
    may_lack_python = False
    # Whether it runs a model's code, which gets no credential by default and shares no sandbox with a tool.
    runs_untrusted_code = False

    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        self.sandbox = sandbox = sandbox_of(self.tool)
        self.limits = Limits(self.tool.timeout, sandbox.output, sandbox.transfer, sandbox.cpu_time)
        self.profile = Profile(
            isolation=sandbox.isolation,
            prefer=self.prefer,
            image=sandbox.image or "",
            requirements=tuple(sorted(sandbox.requirements)),
            lend_python=bool(self.may_lack_python and sandbox.image and not sandbox.requirements),
            memory=sandbox.memory,
            pids=sandbox.pids,
            cpus=sandbox.cpus,
            disk=sandbox.disk or sandbox.memory // 2,
            mounts=tuple(Mount(each.source, each.target, each.writable) for each in sandbox.mounts),
            tunnels=tuple(sorted(sandbox.tunnels)),
        )
        if sandbox.lifetime == "run":
            # Code left running by one tool can use what the next is given, so they must be given the same.
            same = (
                self.runs_untrusted_code and self.tool.effect,
                self.profile.lend_python,
                sandbox.model_dump_json(),
            )
            self.shared_state = hashlib.sha256(repr(same).encode()).hexdigest()[:16]

    @cached_property
    def credentials(self) -> dict[str, CredentialConfig]:
        known, named = self.bundle.config.credentials, self.sandbox.credentials
        if named is not None or self.runs_untrusted_code:
            return {name: known[name] for name in named or () if name in known}
        hosts = {name: _named_in(self.sandbox.egress, entry.hosts) for name, entry in known.items()}
        return {
            name: entry.model_copy(update={"hosts": hosts[name]})
            for name, entry in known.items()
            if hosts[name]
        }

    def credential_names(self) -> list[str]:
        return list(self.credentials)

    @property
    def secrets(self) -> list[str]:
        """Those that the sandbox itself is given."""
        return [value.secret for value in self.sandbox.env.values() if isinstance(value, SecretReference)]

    def files(self) -> dict[str, Any]:
        """The `files` to put in the sandbox, and the `entry` among them."""
        return {"files": {}, "entry": ""}

    def least_isolation(self) -> str:
        return self.sandbox.isolation

    def bound(self) -> Any:
        entries = {
            name: entry.model_dump(mode="json", exclude_unset=True)
            for name, entry in self.credentials.items()
        }
        return {"source": self.files()["files"], "credentials": entries}

    def openings(self, isolation: str) -> Iterator[str]:
        sandbox = self.sandbox
        if isolation == "none":
            yield "runs with no isolation: it has the worker's files and network"
        if sandbox.tunnels:
            yield f"can open connections that are not examined to {', '.join(sandbox.tunnels)}"
        if self.secrets:
            yield f"can read the secret {', '.join(self.secrets)}"
        for mount in sandbox.mounts:
            yield f"can {'read and change' if mount.writable else 'read'} {mount.source} on the host"
        if sandbox.inspect_egress == "any" and self.inspects:
            yield "its inspection may send any request, before anyone approves"
        if self.shared_state:
            yield "shares its sandbox with the run's earlier calls"

    def problems(self) -> list[str]:
        return [*self._rung_problems(), *self._credential_problems(), *self._mount_problems()]

    def _rung_problems(self) -> Iterator[str]:
        isolation = self.sandbox.isolation
        unmet = {"none": NEED_A_CONTAINER + NEED_ISOLATION, "process": NEED_A_CONTAINER}.get(isolation, ())
        for key in unmet:
            if key in self.sandbox.model_fields_set and getattr(self.sandbox, key):
                least = "container" if key in NEED_A_CONTAINER else "process"
                yield f"sandbox.{key}: it needs `isolation: {least}` or stronger, not {isolation}"

    def _credential_problems(self) -> Iterator[str]:
        for name in self.sandbox.credentials or ():
            if name not in self.credentials:
                yield f"sandbox.credentials: there is no credential named {name!r}"
            elif not _overlap(self.credentials[name].hosts, self.sandbox.egress):
                yield f"sandbox.credentials: {name!r} is for no host under `egress`"
        for (one, first), (other, second) in combinations(self.credentials.items(), 2):
            same_header = {*map(str.lower, first.all_headers)} & {*map(str.lower, second.all_headers)}
            if same_header and _overlap(first.hosts, second.hosts):
                yield f"sandbox.credentials: {one!r} and {other!r} set the same header; list one"

    def _mount_problems(self) -> Iterator[str]:
        if (
            self.sandbox.mounts
            and self.sandbox.isolation == "microvm"
            and not sandbox_settings().microvm_runtime
        ):
            yield "sandbox.mounts: a QEMU guest shares no folder with the host"
        for mount in self.sandbox.mounts:
            source, data = Path(mount.source).resolve(), Path(settings.DATA_FOLDER)
            if data.is_relative_to(source) or source.is_relative_to(data):
                yield f"sandbox.mounts: {mount.source} would expose Secondkey's own keys and data"
            elif any(path.is_socket() for path in (source, source / "docker.sock")):
                yield f"sandbox.mounts: {mount.source} would expose a socket; use `tunnels` instead"
            if mount.target == "/tmp" or any(map(Path(mount.target).is_relative_to, RESERVED_TARGETS)):
                yield f"sandbox.mounts: the sandbox needs {mount.target} for itself"


def sandboxed_kinds(catalog: "Catalog") -> Iterator[SandboxedKind]:
    for tool in catalog.tools.values():
        kind = getattr(tool.kind, "program", tool.kind)  # an MCP server's, if it is run here
        if isinstance(kind, SandboxedKind):
            yield kind


def tools_by_profile(catalog: "Catalog") -> dict[Profile, list[str]]:
    profiles: dict[Profile, list[str]] = {}
    for kind in sandboxed_kinds(catalog):
        profiles.setdefault(kind.profile, []).append(kind.name)
    return profiles
