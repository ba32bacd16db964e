"""The rungs that need no engine: `none` and `process`."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from sandbox.box import ENVIRONMENT, Box, Remains, Rung, runner_arguments
from sandbox.channel import Channel
from sandbox.errors import Missing, Unavailable
from sandbox.guest.worker import PACKAGES
from sandbox.interpreter import host_interpreter
from sandbox.memory_files import memory_file
from sandbox.packages import Progress
from sandbox.profile import Mount, Profile, Settings
from sandbox.rungs.installed import Installed
from sandbox.rungs.seccomp import compiled_filter

NOBODY = 65534
PATH = "/usr/local/bin:/usr/bin:/bin"
SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
SYSTEM_FILES = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/pki/tls/certs")

# The kernel ends a bubblewrap sandbox when the *thread* that started it ends, so one lasting thread does.
_launcher = ThreadPoolExecutor(1, thread_name_prefix="sandbox-launcher")


def launch(isolation: str, command: list[str], **popen: Any) -> "subprocess.Popen[bytes]":
    popen |= {"stderr": subprocess.PIPE, "start_new_session": True, "cwd": "/"}
    try:
        return _launcher.submit(lambda: subprocess.Popen(command, **popen)).result()
    except OSError as error:
        raise Unavailable(f"The {isolation} sandbox did not start: {error}") from error


class LocalBox(Box):
    def __init__(self, isolation: str, profile: Profile, command: list[str], **popen: Any) -> None:
        ours, theirs = socket.socketpair()
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            self.process = launch(isolation, command, stdin=theirs, stdout=theirs, **popen)
            on_failure.pop_all()
        super().__init__(isolation, profile, Channel(ours))

    def booted(self, timeout: float, **options: Any) -> "LocalBox":
        try:
            self.boot(timeout, **options)
        except BaseException:
            self.destroy()
            raise
        return self

    def last_words(self) -> str:
        assert self.process.stderr
        with suppress(OSError, ValueError):
            os.set_blocking(self.process.stderr.fileno(), False)
            return os.read(self.process.stderr.fileno(), 4096).decode(errors="replace")
        return ""

    def remains(self, *, ended: bool) -> Remains:
        with suppress(subprocess.TimeoutExpired):
            return Remains(self.process.wait(1) if ended else None)
        return Remains()

    def destroy(self) -> None:
        self.channel.release()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)  # with no isolation, only the runner knows what to clear away
        self.process.kill()
        self.process.wait()
        assert self.process.stderr
        self.process.stderr.close()


class BubblewrapBox(LocalBox):
    def over_memory(self) -> bool:
        """Each process has its own rlimit. This adds them up, through the sandbox's own /proc."""
        pid, total = self.process.pid, 0
        with suppress(OSError, IndexError):
            first = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
            folders = [each for each in Path(f"/proc/{first}/root/proc").iterdir() if each.name.isdigit()]
            total = sum(_kilobytes(each / "status", "RssAnon:", "RssShmem:") for each in folders)
            if total * 1024 > self.profile.memory:  # slower, but counts what forks share only once
                total = sum(
                    _kilobytes(each / "smaps_rollup", "Pss_Anon:", "Pss_Shmem:")
                    or _kilobytes(each / "status", "RssAnon:", "RssShmem:")
                    for each in folders
                )
        return total * 1024 > self.profile.memory


def _kilobytes(path: Path, *keys: str) -> int:
    with suppress(OSError):
        lines = path.read_text(errors="replace").split("\n")
        return sum(int(line.split()[1]) for line in lines if line.startswith(keys))
    return 0


class Unconfined(Rung):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def check(self) -> None:
        host_interpreter()

    def describe(self) -> str:
        return "no isolation"

    def start(self, profile: Profile) -> Box:
        command = [host_interpreter().executable, *runner_arguments()]
        box = LocalBox("none", profile, command, env={**ENVIRONMENT, "PATH": os.environ.get("PATH", PATH)})
        rlimits = {"RLIMIT_DATA": profile.memory} if sys.platform == "linux" else {}
        return box.booted(
            self.settings.start_seconds, scratch="", tidy=True, rlimits={**rlimits, "RLIMIT_CORE": 0}
        )


class Bubblewrap(Rung):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._works = False
        self._installed = Installed(settings.packages)

    def check(self) -> None:
        if self._works:
            return
        check_bubblewrap()
        try:
            self.start(Profile("process")).destroy()
        except Missing:
            raise
        except Unavailable as error:
            raise Missing(
                f"{error} It needs bubblewrap 0.8 or later, and unprivileged user namespaces."
            ) from error
        self._works = True

    def build(self, profile: Profile, progress: Progress, *, again: bool) -> str:
        return self._installed.build(profile.requirements, progress, again=again).name

    def image_for(self, profile: Profile) -> str:
        return self._installed.find(profile.requirements).name if profile.requirements else ""

    def start(self, profile: Profile) -> Box:
        packages = self._installed.find(profile.requirements) if profile.requirements else None
        mounts = [*profile.mounts, *([Mount(str(packages), PACKAGES)] if packages else ())]
        with ExitStack() as stack:
            command, options = confined(
                [host_interpreter().executable, *runner_arguments()], profile, mounts, stack
            )
            box = BubblewrapBox("process", profile, command, **options)
        rlimits = {"RLIMIT_DATA": profile.memory, "RLIMIT_NPROC": profile.pids, "RLIMIT_NOFILE": 1024}
        box.image = packages.name if packages else ""
        return box.booted(
            self.settings.start_seconds, packages=bool(packages), rlimits={**rlimits, "RLIMIT_CORE": 0}
        )


def check_bubblewrap() -> None:
    if sys.platform != "linux" or not shutil.which("bwrap"):
        raise Missing("bubblewrap is not installed. It needs Linux; on Debian: apt install bubblewrap")


def confined(
    command: list[str], profile: Profile, mounts: list[Mount], stack: ExitStack, devices: Sequence[Path] = ()
) -> tuple[list[str], dict[str, Any]]:
    """The command under bubblewrap, and Popen's options. Start it before `stack` closes."""
    passwd = f"nobody:x:{NOBODY}:{NOBODY}::/tmp:/bin/false\n"
    given = [
        _readable(data, stack) for data in (compiled_filter(), profile.hosts_file.encode(), passwd.encode())
    ]
    options: dict[str, Any] = {"env": {**ENVIRONMENT, "PATH": PATH}, "pass_fds": given}
    if os.geteuid() == 0:  # the limit on processes does not apply to root, even inside a user namespace
        options |= {"user": NOBODY, "group": NOBODY, "extra_groups": [each.stat().st_gid for each in devices]}
    return [*_bubblewrap(profile, mounts, devices, *given), *command], options


def _readable(data: bytes, stack: ExitStack) -> int:
    descriptor = stack.enter_context(memory_file()).fileno()
    os.pwrite(descriptor, data, 0)
    return descriptor


def _bubblewrap(
    profile: Profile, mounts: list[Mount], devices: Sequence[Path], seccomp: int, hosts: int, passwd: int
) -> list[str]:
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--disable-userns"]
    command += [
        "--die-with-parent",
        "--as-pid-1",
        "--new-session",
        "--cap-drop",
        "ALL",
        "--seccomp",
        str(seccomp),
    ]
    command += ["--uid", str(NOBODY), "--gid", str(NOBODY), "--hostname", "sandbox"]
    for folder in map(Path, SYSTEM_FOLDERS):
        if folder.is_symlink():
            command += ["--symlink", str(folder.readlink()), str(folder)]
        else:
            command += ["--ro-bind-try", str(folder), str(folder)]
    for path in (*SYSTEM_FILES, host_interpreter().prefix):
        command += ["--ro-bind-try", path, path]
    command += ["--ro-bind-data", str(hosts), "/etc/hosts", "--ro-bind-data", str(passwd), "/etc/passwd"]
    command += ["--proc", "/proc", "--dev", "/dev"]
    command += [
        "--size",
        str(profile.disk),
        "--tmpfs",
        "/tmp",
        "--size",
        str(profile.disk),
        "--tmpfs",
        "/dev/shm",
    ]
    for device in devices:
        command += ["--dev-bind", str(device), str(device)]
    for mount in mounts:
        command += ["--bind" if mount.writable else "--ro-bind", mount.source, mount.target]
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/", "--"]
