"""A guest's root file system, made from a Docker image. It is all in memory, so the guest needs no disk."""

import json
import stat
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from itertools import count
from pathlib import PurePosixPath
from typing import IO, Any

from sandbox.box import ENVIRONMENT
from sandbox.docker import images, lent_python
from sandbox.docker.engine import Engine, engine_errors
from sandbox.errors import Missing
from sandbox.profile import MB, Profile
from sandbox.vm.kernel import Kernel

INIT = files("sandbox.vm").joinpath("init.py").read_text("utf-8")
LARGEST_IMAGE = 1024 * MB
_inodes = count(1)
_Entry = tuple[str, int, bytes, int, tuple[int, int]]  # path, mode, contents or target, time, owner


def write_initramfs(
    archive: IO[bytes], engine: Engine, image: dict[str, Any], kernel: Kernel, *, lent: str, profile: Profile
) -> list[str]:
    """Gives the command that starts it. `lent` is the image whose Python runs it, if not its own."""
    for entry in _exported(engine, image["Id"]):
        _add(archive, *entry)
    if lent:
        for path, *rest in _exported(engine, lent):
            if PurePosixPath(path).is_relative_to("usr"):
                _add(archive, lent_python.PLACE[1:] + path.removeprefix("usr"), *rest)  # type: ignore[arg-type]
    variables = dict(each.partition("=")[::2] for each in image["Config"].get("Env") or ())
    config = {
        "modules": list(kernel.modules),
        "limits": {
            "memory.max": profile.memory,
            "pids.max": profile.pids,
            "cpu.max": f"{round(profile.cpus * 100_000)} 100000" if profile.cpus % 1 else "max",
        },
        "disk": profile.disk,
        "hosts": profile.hosts_file,
        "environment": variables | ENVIRONMENT,
    }
    _add(archive, ".vm", stat.S_IFDIR | 0o700)
    own = {**kernel.modules, "init.py": INIT.encode(), "config.json": json.dumps(config).encode()}
    for name, data in own.items():
        _add(archive, f".vm/{name}", stat.S_IFREG | 0o600, data)
    _add(archive, "TRAILER!!!", 0)
    archive.flush()
    python = (
        lent_python.command(engine, lent) if lent else [images.describe(engine, image["Id"])["executable"]]
    )
    return [*python, "-I", "-B", "-u", "-X", "utf8", "/.vm/init.py"]


def _exported(engine: Engine, image: str) -> Iterator[_Entry]:
    with tempfile.TemporaryFile() as file:
        with engine_errors():
            container = engine.slow.create_container(image, ["none"], network_disabled=True)["Id"]
            try:
                for chunk in engine.slow.export(container):
                    if file.tell() + len(chunk) > LARGEST_IMAGE:
                        raise Missing(f"A guest's image is held in memory: {LARGEST_IMAGE // MB}MB at most.")
                    file.write(chunk)
            finally:
                engine.slow.remove_container(container, v=True)
        file.seek(0)
        with tarfile.open(fileobj=file) as tar:
            for member in tar:
                # The kernel brings its own /dev/console, which an export has as an empty file.
                if member.name.startswith("dev/"):
                    continue
                name, mode, owner = member.name, member.mode & 0o1777, (member.uid, member.gid)
                if member.isdir():
                    yield name, stat.S_IFDIR | mode, b"", 0, owner
                elif member.issym() or member.islnk():
                    target = ("/" * member.islnk() + member.linkname).encode(errors="surrogateescape")
                    yield name, stat.S_IFLNK | 0o777, target, 0, owner
                elif contents := tar.extractfile(member):
                    yield name, stat.S_IFREG | mode, contents.read(), int(member.mtime) % 2**32, owner


def _add(
    archive: IO[bytes],
    path: str,
    mode: int,
    data: bytes = b"",
    mtime: int = 0,
    owner: tuple[int, int] = (0, 0),
) -> None:
    """In cpio's `newc` format."""
    name = path.encode(errors="surrogateescape") + b"\0"
    fields = (next(_inodes), mode, *owner, 1, mtime, len(data), 0, 0, 0, 0, len(name), 0)
    for part in (b"070701" + b"%08x" * 13 % fields + name, data):
        archive.write(part)
        archive.write(b"\0" * (-len(part) % 4))
