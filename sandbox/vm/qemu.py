"""One QEMU process, inside the `process` rung's confinement. All that it is given comes as open files."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from sandbox.errors import Missing, Unavailable
from sandbox.profile import MB, Mount, Profile
from sandbox.rungs.local import confined, launch

PROGRAM = "qemu-system-x86_64"
KVM = Path("/dev/kvm")
Command = tuple[str, dict[str, Any]]
# The memory is a file of its own, so it is left out of the saved state.
_GREETING: list[Command] = [
    ("qmp_capabilities", {}),
    ("migrate-set-capabilities", {"capabilities": [{"capability": "x-ignore-shared", "state": True}]}),
]
_SECCOMP = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"


@dataclass(frozen=True)
class Machine:
    """What a snapshot and its clones must agree on."""

    accel: str  # kvm or tcg
    memory: int
    processors: int


def find_qemu() -> tuple[Path, str]:
    """The program, and its version."""
    if (found := shutil.which(PROGRAM)) is None:
        raise Missing(f"{PROGRAM} is not installed. On Debian: apt install qemu-system-x86")
    return (path := Path(found).resolve()), _version(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=2)
def _version(path: Path, _as_it_is_now: int) -> str:
    return subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout.split(
        "\n"
    )[0]


def in_qemu(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


class Qemu:
    """`stream` leads to the runner, and `control` to the guest's first process."""

    def __init__(
        self,
        machine: Machine,
        ram: int,
        files: list[int],
        arguments: list[str],
        *,
        timeout: float,
        shares: bool,
    ) -> None:
        """It writes to `ram` only if it `shares` it. It is stopped until `load` or `start`."""
        with ExitStack() as theirs, ExitStack() as on_failure:
            pairs = [socket.socketpair() for _ in range(3)]
            ends = [theirs.enter_context(pair[1]).fileno() for pair in pairs]
            self.stream, self.control, self._monitor = (on_failure.enter_context(pair[0]) for pair in pairs)
            program = find_qemu()[0]
            command = [str(program), *_arguments(machine, ram, *ends, shares=shares), *arguments]
            mounts = [Mount(prefix := str(program.parents[1]), prefix)] * (not program.is_relative_to("/usr"))
            devices = [KVM] * (machine.accel == "kvm")
            command, options = confined(command, Profile(disk=MB), mounts, theirs, devices)
            options["pass_fds"] += [ram, *files, *ends]
            self.process = launch(
                "microvm", command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **options
            )
            on_failure.pop_all()
        for each in (self.stream, self.control, self._monitor):
            each.settimeout(timeout)
        self._timeout, self._unread = timeout, b""

    def start(self) -> None:
        self.execute(*_GREETING, ("cont", {}))

    def save(self) -> bytes:
        """The state of its devices. The guest stops, and its memory stays as it then is."""
        with self._migrate("migrate") as pipe, pipe.makefile("rb") as file:
            return file.read()

    def load(self, state: bytes) -> None:
        with self._migrate("migrate-incoming", *_GREETING) as pipe:
            pipe.sendall(state)

    def _migrate(self, command: str, *first: Command) -> socket.socket:
        ours, theirs = socket.socketpair()
        ours.settimeout(self._timeout)
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            self.execute(
                *first,
                ("getfd", {"fdname": "state"}),
                (command, {"uri": "fd:state"}),
                files=[theirs.fileno()],
            )
            on_failure.pop_all()
        return ours

    def execute(self, *commands: Command, files: Sequence[int] = ()) -> None:
        lines = (json.dumps({"execute": name, "arguments": arguments}) + "\n" for name, arguments in commands)
        self._monitor.settimeout(self._timeout)
        socket.send_fds(self._monitor, ["".join(lines).encode()], files)
        left, deadline = len(commands), time.monotonic() + self._timeout
        while left:
            line = self._line(deadline)
            if b'"error"' in line[:10]:
                raise ConnectionError(line.decode(errors="replace").strip())
            left -= line.startswith(b'{"return"')

    def _line(self, deadline: float) -> bytes:
        """A guest can cause events, so the deadline is for the whole answer."""
        while b"\n" not in self._unread:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._monitor.settimeout(left)
            if len(self._unread) > MB or not (more := self._monitor.recv(65536)):
                raise ConnectionError("QEMU ended")
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line

    def failure(self, error: Exception, console: str = "") -> Unavailable:
        """Ends it, and says why it did not work."""
        said = (self.end()[-800:] + console).strip() or (
            "it did not answer in time" if isinstance(error, TimeoutError) else error
        )
        return Unavailable(f"The virtual machine did not start: {said}")

    def end(self) -> str:
        """Gives its last words."""
        assert self.process.stderr
        self.process.kill()
        self.process.wait()
        for each in (self.stream, self.control, self._monitor):
            each.close()
        with suppress(OSError, ValueError), self.process.stderr as errors:
            os.set_blocking(errors.fileno(), False)
            return os.read(errors.fileno(), 65536).decode(errors="replace")
        return ""


def _arguments(
    machine: Machine, ram: int, stream: int, control: int, monitor: int, *, shares: bool
) -> list[str]:
    memory = f"id=ram,size={machine.memory},mem-path={in_qemu(ram)},share={'on' if shares else 'off'}"
    options = [
        ("-machine", "microvm,memory-backend=ram,rtc=on,pcie=off,usb=off"),
        *(
            [("-accel", "kvm"), ("-cpu", "host")]
            if machine.accel == "kvm"
            else [("-accel", "tcg,tb-size=64"), ("-cpu", "Nehalem-v1,+rdrand")]
        ),
        ("-m", f"{machine.memory // MB}M"),
        ("-smp", str(machine.processors)),
        ("-object", f"memory-backend-file,{memory}"),
        ("-sandbox", _SECCOMP),
        ("-display", "none"),
        ("-device", "virtio-serial-device,max_ports=3"),
        ("-chardev", f"socket,id=stream,fd={stream}"),
        ("-device", "virtserialport,chardev=stream,nr=1"),
        ("-chardev", f"socket,id=control,fd={control}"),
        ("-device", "virtserialport,chardev=control,nr=2"),
        ("-chardev", f"socket,id=monitor,fd={monitor}"),
        ("-mon", "monitor,mode=control"),
    ]
    return ["-nodefaults", "-no-user-config", "-no-reboot", *(word for option in options for word in option)]
