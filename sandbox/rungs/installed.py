"""Requirements for the `process` rung, kept in folders that its sandboxes mount."""

import hashlib
import os
import platform
import tempfile
from pathlib import Path

import platformdirs

from sandbox import packages
from sandbox.errors import Missing
from sandbox.interpreter import host_interpreter


class Installed:
    """A folder is named for the versions in it, and never changes. A link leads to the latest build."""

    def __init__(self, folder: str) -> None:
        # Root's sandboxes run as nobody, who can enter neither root's home nor the data folder.
        cache = platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path
        self.folder = Path(folder).absolute() if folder else cache("secondkey") / "packages"

    def find(self, requirements: tuple[str, ...]) -> Path:
        if not (link := self._link(requirements)).is_dir():
            raise Missing(
                f"{', '.join(requirements)} is not installed in {self.folder}. Run: secondkey sandbox build"
            )
        return link.resolve()

    def build(self, requirements: tuple[str, ...], progress: packages.Progress, *, again: bool) -> Path:
        if again or not self._link(requirements).is_dir():
            try:
                self._install(requirements, progress)
            except OSError as error:
                raise Missing(
                    f"Cannot install in {self.folder}: {error.strerror}. Set SECONDKEY_SANDBOX_PACKAGES."
                ) from error
        return self.find(requirements)

    def _install(self, requirements: tuple[str, ...], progress: packages.Progress) -> None:
        for folder in [each for each in (*reversed(self.folder.parents), self.folder) if not each.exists()]:
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        python = {
            "version": ".".join(host_interpreter().version.split(".")[:2]),
            "machine": platform.machine(),
            "libc": platform.libc_ver(),
        }
        with tempfile.TemporaryDirectory(dir=self.folder) as draft:
            installed = packages.install(requirements, python, Path(draft), progress)
            versions = sorted(each.name for each in installed.glob("*.dist-info"))
            if not (final := self.folder / f"packages-{_hash(python, versions)}").exists():
                installed.rename(final)
            (link := Path(draft, "link")).symlink_to(final.name)
            link.replace(self._link(requirements))

    def _link(self, requirements: tuple[str, ...]) -> Path:
        return self.folder / _hash(host_interpreter().version, sorted(requirements))


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
