"""What a sandbox is started with. Tools with equal profiles draw on one pool, so nothing here is secret."""

from dataclasses import dataclass
from ipaddress import ip_address

from sandbox.egress import HostPattern

LADDER = ("none", "process", "container", "gvisor", "microvm")
MB = 1024**2


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Profile:
    isolation: str = "container"  # the least that will do
    prefer: str = ""  # a stronger rung to use where there is one
    image: str = ""  # empty for the default image
    requirements: tuple[str, ...] = ()
    lend_python: bool = False  # the image may have no Python, so the runner brings its own
    memory: int = 128 * MB
    pids: int = 64
    cpus: float = 1
    disk: int = 64 * MB
    mounts: tuple[Mount, ...] = ()
    tunnels: tuple[str, ...] = ()

    @property
    def loopback_names(self) -> dict[str, str]:
        """The address inside the sandbox that stands for each tunnel's host."""
        hosts = sorted({host for host, _ in self._exact_tunnels()})
        return {host: _own_loopback(host) or f"127.0.9.{number}" for number, host in enumerate(hosts, 1)}

    @property
    def hosts_entries(self) -> dict[str, str]:
        names = {"localhost": "127.0.0.1", **self.loopback_names}
        return {host: address for host, address in names.items() if not _is_address(host)}

    @property
    def hosts_file(self) -> str:
        return "".join(f"{address} {name}\n" for name, address in self.hosts_entries.items())

    @property
    def forwards(self) -> list[tuple[str, str, int]]:
        """Each forwarded port: its target, and the address and port to listen on."""
        return [(f"{host}:{port}", self.loopback_names[host], port) for host, port in self._exact_tunnels()]

    def _exact_tunnels(self) -> list[tuple[str, int]]:
        patterns = map(HostPattern.parse, self.tunnels)
        return sorted({(each.host, each.port) for each in patterns if each.port and not each.is_wildcard})


@dataclass(frozen=True)
class Settings:
    """What one worker allows itself."""

    instance: str  # names the installation on its containers, so that others on the engine are left alone
    pool_size: int = 2
    most_running: int = 8
    most_waiting: int = 32  # for each tenant
    most_kept: int = 32
    queue_seconds: float = 60
    start_seconds: float = 20
    gvisor_runtime: str = "runsc"
    microvm_runtime: str = ""
    microvm_kernel: str = ""
    microvm_accel: str = "auto"
    microvm_snapshots: str = ""  # where they are, if not in the usual cache
    packages: str = ""  # where the `process` rung's requirements are, if not in the usual cache


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _own_loopback(host: str) -> str:
    if host == "localhost":
        return "127.0.0.1"
    return host if host.startswith("127.") and _is_address(host) else ""
