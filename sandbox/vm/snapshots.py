"""Booting a guest once, and keeping it. A snapshot is named for all that went into it."""

import errno
import fcntl
import hashlib
import json
import math
import os
import re
import shutil
import tempfile
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any

from sandbox.box import guest_sources
from sandbox.docker.engine import Engine
from sandbox.errors import Busy, Missing, Unavailable
from sandbox.memory_files import memory_file, seal
from sandbox.profile import MB, Profile
from sandbox.vm.initramfs import INIT, write_initramfs
from sandbox.vm.kernel import Kernel
from sandbox.vm.machine import VirtualMachine
from sandbox.vm.qemu import Machine, Qemu, find_qemu, in_qemu

RECIPE = 2  # raise it when the machine, the kernel's options or the files change
KERNEL_MEMORY = 96 * MB
UNUSED_SECONDS = 14 * 86400
TURN_SECONDS = 300  # for another's boot to end
_BLOCK = 64 * 1024
_DRAFT = "secondkey-draft-"


@dataclass(frozen=True)
class Recipe:
    engine: Engine
    image: dict[str, Any]
    lent: str  # the image whose Python runs the runner, if not its own
    kernel: Kernel
    accel: str
    profile: Profile

    @cached_property
    def name(self) -> str:
        parts = (self.image["Id"], self.lent, self.kernel.hash, self.accel, replace(self.profile, prefer=""))
        return hashlib.sha256(repr((*parts, find_qemu()[1], _ours())).encode()).hexdigest()[:32]


class Damaged(Missing):
    """A snapshot is not what was saved, or has gone."""


class Snapshot:
    """Its memory is sealed, so a QEMU that is taken over cannot change what the next clone gets."""

    def __init__(self, folder: Path) -> None:
        self.ram = memory_file()
        weakref.finalize(self, self.ram.close)
        try:
            self.machine = Machine(**json.loads((folder / "machine.json").read_text()))
            self.state = (folder / "state").read_bytes()
            with (folder / "ram").open("rb") as file:
                found = _checksum(self.machine, self.state, _copy_sparsely(file, self.ram))
            if found != (folder / "checksum").read_text():
                raise ValueError("its checksum differs")
        except (OSError, ValueError, TypeError) as error:
            raise Damaged(f"The snapshot {folder} cannot be used: {error}") from error
        seal(self.ram)

    def restore(self, timeout: float) -> Qemu:
        arguments = ["-incoming", "defer", "-option-rom", "linuxboot_dma.bin", "-serial", "null"]
        qemu = Qemu(self.machine, self.ram.fileno(), [], arguments, timeout=timeout, shares=False)
        try:
            qemu.load(self.state)
        except OSError as error:
            raise qemu.failure(error) from error
        return qemu


def ensure(store: Path, recipe: Recipe, timeout: float, *, again: bool = False) -> bool:
    """Whether it had to be made."""
    folder = store / recipe.name
    if folder.is_dir() and not again:
        with suppress(OSError):  # it may be read-only, or have just gone
            os.utime(folder)
        return False
    try:
        replaced = _inode(folder)
        with _alone_in(store):
            if folder.is_dir() and (not again or _inode(folder) != replaced):  # another has just made it
                return again
            for old in filter(_is_stale, store.iterdir()):
                shutil.rmtree(old, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=store, prefix=_DRAFT) as draft:
                (new := Path(draft, "new")).mkdir(0o700)
                _boot(new, recipe, timeout)
                if folder.exists():  # only now, so that it serves meanwhile, and outlasts a failed boot
                    folder.rename(Path(draft, "old"))
                new.rename(folder)
    except OSError as error:
        raise Missing(
            f"Cannot save a snapshot in {store}: {error.strerror}. Set SECONDKEY_MICROVM_SNAPSHOTS."
        ) from error
    return True


def _inode(folder: Path) -> int | None:
    with suppress(FileNotFoundError):
        return folder.stat().st_ino
    return None


def _is_stale(path: Path) -> bool:
    """The folder may hold other things than snapshots."""
    if re.fullmatch("[0-9a-f]{32}", path.name) and os.access(path / "machine.json", os.R_OK):
        return time.time() - path.stat().st_mtime > UNUSED_SECONDS
    return path.name.startswith(_DRAFT)


@contextmanager
def _alone_in(store: Path) -> Iterator[None]:
    store.mkdir(0o700, parents=True, exist_ok=True)
    lock = os.open(store, os.O_RDONLY)
    try:
        deadline = time.monotonic() + TURN_SECONDS
        while not _take(lock):
            if time.monotonic() > deadline:
                raise Busy(f"Another process is still making a snapshot in {store}.")
            time.sleep(0.05)
        yield
    finally:
        os.close(lock)


def _take(lock: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _boot(folder: Path, recipe: Recipe, timeout: float) -> None:
    profile = recipe.profile
    with ExitStack() as stack:
        kernel, initramfs, console, ram = files = [stack.enter_context(memory_file()) for _ in range(4)]
        kernel.write(recipe.kernel.path.read_bytes())
        init, *given = write_initramfs(
            initramfs, recipe.engine, recipe.image, recipe.kernel, lent=recipe.lent, profile=profile
        )
        size = initramfs.tell()
        # The archive stays in memory until it is unpacked, and small files take whole pages.
        memory = size * 1.25 + max(size, profile.memory * 1.05) + KERNEL_MEMORY
        processors = min(math.ceil(profile.cpus), os.cpu_count() or 1)
        machine = Machine(recipe.accel, math.ceil(memory / (4 * MB)) * 4 * MB, processors)
        ram.truncate(machine.memory)
        options = f"{_kernel_options(recipe.accel)} rdinit={init} -- {' '.join(given)}"
        arguments = ["-S", "-kernel", in_qemu(kernel.fileno()), "-initrd", in_qemu(initramfs.fileno())]
        arguments += ["-append", options, "-serial", f"file:{in_qemu(console.fileno())}"]
        qemu = Qemu(
            machine, ram.fileno(), [each.fileno() for each in files], arguments, timeout=timeout, shares=True
        )
        stack.callback((box := VirtualMachine(profile, qemu)).destroy)
        try:
            qemu.start()
            qemu.control.recv(100)  # the guest drops what is sent before it listens
            box.boot(timeout, cgroup=True, packages=bool(profile.requirements), rlimits={})
            box.rehearse(before_snapshot=True)
            box.reset()
            state = qemu.save()
        except (OSError, Unavailable) as error:
            raise qemu.failure(error, _before_the_panic(console)) from error
        _save(folder, machine, state, ram)


def _save(folder: Path, machine: Machine, state: bytes, ram: IO[bytes]) -> None:
    """What a crash leaves half written fails the checksum, so nothing need be synced."""
    (folder / "state").write_bytes(state)
    (folder / "machine.json").write_text(json.dumps(asdict(machine)))
    with (folder / "ram").open("wb") as file:
        (folder / "checksum").write_text(_checksum(machine, state, _copy_sparsely(ram, file)))


def _checksum(machine: Machine, state: bytes, of_ram: int) -> str:
    return f"{zlib.crc32(repr(machine).encode() + state, of_ram):08x}"


def _kernel_options(accel: str) -> str:
    options = "console=ttyS0 loglevel=1 edd=off reboot=t panic=-1 rootfstype=ramfs random.trust_cpu=on"
    if accel == "kvm":
        return options
    # An emulated guest reads the host's own cycle counter, and cannot time it reliably. It has no
    # speculation to guard against, and those guards would flush the emulator's caches all the time.
    rate = _processor()[0]
    return f"{options} tsc=reliable tsc_early_khz={rate} lpj={rate * 4} no_timer_check mitigations=off"


@cache
def _processor() -> tuple[int, str]:
    """The rate of its cycle counter in kHz, and its features."""
    said = dict(re.findall(r"(?m)^(bogomips|flags)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    return round(float(said["bogomips"]) / 2) * 1000, said["flags"]


@cache
def _ours() -> str:
    return hashlib.sha256(
        repr((RECIPE, INIT, sorted(guest_sources().items()), _processor())).encode()
    ).hexdigest()


def _copy_sparsely(source: IO[bytes], target: IO[bytes]) -> int:
    """Gives the CRC of what it copied."""
    target.truncate(os.fstat(source.fileno()).st_size)
    at, zeros, crc = 0, bytes(_BLOCK), 0
    while block := os.pread(source.fileno(), _BLOCK, at):
        if block != zeros and os.pwrite(target.fileno(), block, at) < len(block):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        at, crc = at + _BLOCK, zlib.crc32(block, crc)
    return crc


def _before_the_panic(console: IO[bytes]) -> str:
    said, panic, _ = console.read(_BLOCK).decode(errors="replace").partition(" Comm: ")
    return said[-1500:].rpartition("\n")[0] if panic else said[-1500:]
