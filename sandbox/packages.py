"""Installing a tool's requirements in a folder. Wheels only, so no package's code runs on the host."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sandbox.errors import Missing

Progress = Callable[[str], object]


def install(requirements: tuple[str, ...], python: dict[str, Any], folder: Path, progress: Progress) -> Path:
    """Gives where they are, inside `folder`. The host's own installer settings, such as its index, apply."""
    target = folder / "packages"
    command = [*_installer(python, progress), "--target", str(target), "--only-binary=:all:"]
    command += ["--python-version", python["version"], "--", *requirements]
    said, env = [], {"UV_SYSTEM_CERTS": "1", **os.environ, "UV_LINK_MODE": "copy"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=folder, env=env
    ) as run:
        for line in filter(None, map(str.strip, run.stdout or ())):
            said.append(line)
            progress(line)
    if run.returncode:
        raise Missing(f"Could not install {', '.join(requirements)} from wheels: {' '.join(said[-2:])}")
    for path in (target, *target.rglob("*")):
        path.chmod(0o755)  # for the sandbox's user, whatever the umask
    return target


def _installer(python: dict[str, Any], progress: Progress) -> list[str]:
    machine, (libc, version) = python["machine"], python["libc"]
    glibc = int(version.split(".")[1]) if libc == "glibc" else 0
    uv = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)
    # pip picks wheels for the image's Python, but their dependencies for its own.
    suits_pip = python["version"].split(".")[:2] == [str(part) for part in sys.version_info[:2]]
    if find_spec("pip") and (suits_pip or not uv):
        if not suits_pip:
            progress(
                f"The sandbox has Python {python['version']}, so pip may miss a dependency. uv would not."
            )
        platforms = [f"manylinux_2_{minor}" for minor in range(glibc, 4, -1)] + ["manylinux2014"]
        platforms = platforms if glibc else ["musllinux_1_2", "musllinux_1_1"]
        quiet = [
            "--disable-pip-version-check",
            "--progress-bar=off",
            "--root-user-action=ignore",
            "--no-warn-conflicts",
        ]
        return [
            sys.executable,
            "-m",
            "pip",
            "install",
            *quiet,
            *(f"--platform={name}_{machine}" for name in platforms),
        ]
    if uv:
        system = "unknown-linux-musl" if not glibc else "manylinux_2_28" if glibc >= 28 else "manylinux2014"
        options = ["--compile-bytecode", "--python", sys.executable, f"--python-platform={machine}-{system}"]
        return [uv, "pip", "install", *options]
    raise Missing("Installing requirements needs pip or uv beside Secondkey.")
