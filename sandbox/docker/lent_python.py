"""Running the runner in an image that has no Python.

The default image's /usr is copied once into a volume. Mounted read-only in any other image, and started
through its own dynamic loader, it needs nothing from that image, not even a C library.
"""

import threading
from pathlib import PurePosixPath
from typing import Any

from sandbox.docker import images
from sandbox.docker.engine import Engine, engine_errors
from sandbox.errors import Missing

PLACE = "/.secondkey"
_filling = threading.Lock()


def lend_python(engine: Engine) -> tuple[list[str], dict[str, Any]]:
    """The command that starts it, and the mount that holds it."""
    image = images.default_image(engine)["Id"]
    volume = {"Type": "volume", "Source": f"secondkey-python-{image[-16:]}"}
    mount = {**volume, "Target": PLACE, "ReadOnly": True}
    with _filling:
        started = command(engine, image)
        if not _is_filled(engine, volume["Source"]):
            # Docker fills a new volume from the folder that it covers.
            images.run_once(engine, image, ["python3", "-V"], [{**volume, "Target": "/usr"}])
    return started, mount


def _is_filled(engine: Engine, name: str) -> bool:
    with engine_errors():
        return bool(engine.api.volumes({"name": name})["Volumes"])


def command(engine: Engine, image: str) -> list[str]:
    python = images.describe(engine, image)
    libraries = [PurePosixPath(path) for path in python["libraries"]]
    loader = next((path for path in libraries if path.name.startswith("ld-")), None)
    if not loader or not all(
        path.is_relative_to("/usr") for path in (*libraries, PurePosixPath(python["executable"]))
    ):
        raise Missing("To be lent to other images, the default image's Python must be wholly under /usr.")
    folders = sorted({_moved(path.parent) for path in libraries})
    return [
        _moved(loader),
        "--library-path",
        ":".join(folders),
        _moved(PurePosixPath(python["executable"])),
        "-S",
    ]


def _moved(path: PurePosixPath) -> str:
    return str(PLACE / path.relative_to("/usr"))
