"""Finding and making the images that sandboxes start from."""

import hashlib
import json
import os
import platform
import sys
import tarfile
import tempfile
import threading
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from docker.errors import ImageNotFound

from sandbox import packages
from sandbox.docker import host_image
from sandbox.docker.engine import Engine, connect, engine_errors
from sandbox.errors import Missing, Unavailable
from sandbox.guest.worker import PACKAGES
from sandbox.interpreter import host_interpreter
from sandbox.packages import Progress

PULLED_IMAGE = "python:3.13-slim"
_DESCRIBE = """
import json, os, platform, sys
mapped = {line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}
print(json.dumps({
    "version": "%d.%d" % sys.version_info[:2], "machine": platform.machine(), "libc": platform.libc_ver(),
    "executable": os.path.realpath(sys.executable), "libraries": sorted(mapped),
}))
"""
_making_default = threading.Lock()
VARIABLES = {
    "SECONDKEY_SANDBOX_IMAGE": (
        "The image for tools that name none. By default, Linux builds one from the host's Python, with no "
        f"registry, and other systems pull `{PULLED_IMAGE}`."
    ),
}


def _silently(_message: str) -> None:
    pass


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _inspect(engine: Engine, name: str) -> dict[str, Any] | None:
    with engine_errors():
        try:
            found: dict[str, Any] = engine.api.inspect_image(name)
        except ImageNotFound:
            return None
    return found


def ensure_default_image(progress: Progress = _silently) -> str:
    """The id of the default image, which is built or pulled if the engine does not have it."""
    return str(default_image(connect(), progress)["Id"])


def default_image(engine: Engine, progress: Progress = _silently) -> dict[str, Any]:
    chosen = os.environ.get("SECONDKEY_SANDBOX_IMAGE")
    from_host = not chosen and sys.platform == "linux" and engine.machine == platform.machine()
    name = chosen or PULLED_IMAGE
    if from_host:
        name = f"secondkey-python:{_short_hash(host_image.RECIPE, host_interpreter().version)}"
    if image := _inspect(engine, name):
        return image
    with _making_default:
        if not _inspect(engine, name):
            (_load_from_host if from_host else _pull)(engine, name, progress)
    return _existing(engine, name)


def find(engine: Engine, image: str, requirements: tuple[str, ...]) -> dict[str, Any]:
    """Only the default image is made on demand. A call never makes a worker fetch anything else."""
    base = _existing(engine, image) if image else default_image(engine)
    return _existing(engine, _name_with(base, requirements)) if requirements else base


def build(
    engine: Engine, image: str, requirements: tuple[str, ...], progress: Progress, *, again: bool
) -> str:
    """Make whatever `find` will look for, and give its id."""
    if image and not _inspect(engine, image):
        _pull(engine, image, progress)
    base = _existing(engine, image) if image else default_image(engine, progress)
    name = _name_with(base, requirements)
    if requirements and (again or not _inspect(engine, name)):
        with tempfile.TemporaryDirectory(prefix="secondkey-build-") as folder:
            installed = packages.install(requirements, describe(engine, base["Id"]), Path(folder), progress)
            progress(f"Saving {name}")
            _add_layer(engine, base["Id"], _as_layer(installed), name)
    return str(find(engine, image, requirements)["Id"])


@lru_cache(maxsize=16)
def describe(engine: Engine, image: str) -> dict[str, Any]:
    """What Python an image has."""
    output = run_once(engine, image, ["python3", "-I", "-S", "-c", _DESCRIBE])
    try:
        description: dict[str, Any] = json.loads(output)
    except ValueError:
        raise Missing(f"The image has no working python3: {output[-300:]}") from None
    return description


def run_once(engine: Engine, image: str, command: list[str], mounts: Iterable[dict[str, Any]] = ()) -> str:
    host = {"NetworkMode": "none", "CapDrop": ["ALL"], "AutoRemove": True, "Mounts": list(mounts)}
    config = {
        "Image": image,
        "Entrypoint": command,
        "User": "65534",
        "NetworkDisabled": True,
        "HostConfig": host,
    }
    with engine_errors():
        container = engine.slow.create_container_from_config(config)["Id"]
        output = engine.api.attach(container, stream=True)
        engine.api.start(container)
        return b"".join(output).decode(errors="replace")


def _name_with(base: dict[str, Any], requirements: tuple[str, ...]) -> str:
    return f"secondkey-tools:{_short_hash(base['Id'], sorted(requirements))}"


def _existing(engine: Engine, name: str) -> dict[str, Any]:
    if image := _inspect(engine, name):
        return image
    raise Missing(f"The engine has no image {name}. Run: secondkey sandbox build")


def _load_from_host(engine: Engine, name: str, progress: Progress) -> None:
    python = host_interpreter()
    progress(f"Building the sandbox image from {python.executable} (the first time only)")
    with tempfile.TemporaryFile() as archive, engine_errors():
        host_image.write_image(python, name, archive)
        archive.seek(0)
        _follow(engine.slow.load_image(archive, quiet=True), _silently)


def _pull(engine: Engine, name: str, progress: Progress) -> None:
    progress(f"Pulling {name}")
    with engine_errors():
        _follow(engine.slow.pull(name, stream=True, decode=True), progress)


def _follow(reports: Iterable[dict[str, Any]] | None, progress: Progress) -> None:
    for report in reports or ():
        if "errorDetail" in report or "error" in report:  # API 1.48 deprecates the latter
            said = (report.get("errorDetail") or {}).get("message") or report.get("error")
            raise Unavailable(f"The Docker engine failed: {said or 'it gave no reason'}")
        if "status" in report and not report.get("progressDetail"):
            progress(f"{report.get('id', '')} {report['status']}".strip())


def _as_layer(installed: Path) -> Path:
    def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", int(entry.mtime)
        return entry

    with tarfile.open(path := installed.with_suffix(".tar"), "w") as layer:
        layer.add(installed, PACKAGES.lstrip("/"), filter=owned_by_root)
    return path


def _add_layer(engine: Engine, base: str, layer: Path, name: str) -> None:
    with engine_errors(), layer.open("rb") as archive:
        container = engine.slow.create_container(base, ["python3"], network_disabled=True)["Id"]
        try:
            engine.slow.put_archive(container, "/", archive)
            engine.slow.commit(container, *name.split(":"), conf={"NetworkDisabled": False})
        finally:
            engine.slow.remove_container(container, v=True)
