"""Finding a Linux kernel for guests, and the modules that they need from it."""

import hashlib
import lzma
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import platformdirs

from sandbox.errors import Missing

# In the order of loading. One that has no file is taken to be built in.
MODULES = ("virtio_ring", "virtio", "virtio_mmio", "virtio_console")
UNPACKED = (platformdirs.user_cache_path("secondkey") / "kernel", Path("/var/cache/secondkey/kernel"))
HOW_TO_GET_ONE = f"""On Debian:
  apt-get download "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ {{print $2}}')"
  mkdir -p {UNPACKED[0]} && dpkg-deb -x linux-image-*.deb {UNPACKED[0]}
Or name a vmlinuz-VERSION in SECONDKEY_MICROVM_KERNEL, with its modules in ../lib/modules/VERSION."""


@dataclass(frozen=True)
class Kernel:
    path: Path
    modules: dict[str, bytes]
    hash: str  # of it and its modules

    @property
    def version(self) -> str:
        return self.path.name.removeprefix("vmlinuz-")


def find_kernel(named: str) -> Kernel:
    found = (
        path
        for root in (*UNPACKED, Path("/"))
        for path in sorted(root.glob("boot/vmlinuz-*"), key=lambda each: -each.lstat().st_mtime)
    )
    if (path := Path(named) if named else next(found, None)) is None:
        raise Missing(f"No kernel was found for virtual machines. {HOW_TO_GET_ONE}")
    try:
        status = path.stat()
        return _read(path.resolve(), status.st_size, status.st_ctime_ns)
    except OSError as error:
        raise Missing(f"The kernel {path} cannot be read: {error.strerror}. {HOW_TO_GET_ONE}") from error
    except lzma.LZMAError as error:
        raise Missing(f"A module of the kernel {path} is damaged. {HOW_TO_GET_ONE}") from error


@lru_cache(maxsize=4)
def _read(path: Path, *_as_it_is_now: int) -> Kernel:
    version, modules = path.name.removeprefix("vmlinuz-"), {}
    folders = [path.parent.parent / each / "modules" / version for each in ("lib", "usr/lib")]
    for name in MODULES:
        files = (file for each in folders for file in each.glob(f"kernel/drivers/*/{name}.ko*"))
        if file := next((each for each in files if each.suffix in (".ko", ".xz")), None):
            modules[name] = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
    return Kernel(path, modules, hashlib.sha256(b"".join((path.read_bytes(), *modules.values()))).hexdigest())
