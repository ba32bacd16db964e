"""An image of the host's Python and the libraries it links, made with no registry. Linux only."""

import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from sandbox.errors import Missing
from sandbox.interpreter import Interpreter

RECIPE = 1  # raise it when the contents change, so that engines get a new image
LEFT_OUT = re.compile(
    r"(site|dist)-packages|test|tests|idlelib|tkinter|turtledemo|ensurepip|lib2to3|config-.*"
    r"|_tkinter\..*|_test.*|sitecustomize\..*|.*\.opt-[12]\.pyc"
)
# What manylinux wheels expect of a system, and what glibc loads late.
ALSO_LINKED = (
    "stdc++.so.6 gcc_s.so.1 dl.so.2 pthread.so.0 rt.so.1 util.so.1 resolv.so.2 nss_files.so.2 z.so.1"
)
LINKS = {"lib": "usr/lib", "lib64": "usr/lib", "usr/lib64": "lib", "usr/local/lib64": "lib"}
LINKS |= {"usr/local/bin/python": "python3"}
TEXTS = {
    "etc/passwd": "root:x:0:0::/:/bin/false\nnobody:x:65534:65534::/tmp:/bin/false\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "etc/nsswitch.conf": "hosts: files\n",
}
CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def architecture() -> str:
    return ARCHITECTURES.get(platform.machine(), platform.machine())


def write_image(python: Interpreter, tag: str, archive: IO[bytes]) -> None:
    """For `docker load`. Equal files give an equal image id, which matters because approvals bind it."""
    with tempfile.TemporaryFile() as layer, tarfile.open(fileobj=archive, mode="w") as image:
        _write_layer(python, layer)
        size = layer.tell()
        layer.seek(0)
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
        layer.seek(0)
        image.addfile(_entry("layer.tar", size=size), layer)
        config = {
            "architecture": architecture(),
            "os": "linux",
            "config": {"Env": ["PATH=/usr/local/bin", f"SSL_CERT_FILE=/{CERTIFICATES}"], "Cmd": ["python3"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        _add_text(image, "config.json", json.dumps(config))
        manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
        _add_text(image, "manifest.json", json.dumps(manifest))


def _write_layer(python: Interpreter, layer: IO[bytes]) -> None:
    files = _files(python)
    folders = {str(folder) for name in (*files, *TEXTS, *LINKS) for folder in Path(name).parents[:-1]}
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name in sorted({*folders, "tmp"}):
            tar.addfile(_entry(name, type=tarfile.DIRTYPE, mode=0o1777 if name == "tmp" else 0o755))
        for name, target in LINKS.items():
            tar.addfile(_entry(name, type=tarfile.SYMTYPE, linkname=target))
        for name, text in TEXTS.items():
            _add_text(tar, name, text)
        for name, path in sorted(files.items()):
            status = path.stat()
            with path.open("rb") as file:  # bytecode is valid only while its source keeps its time
                tar.addfile(_entry(name, size=status.st_size, mtime=int(status.st_mtime)), file)


def _files(python: Interpreter) -> dict[str, Path]:
    library = Path(python.library)
    files = {f"usr/local/lib/{library.name}/{path.relative_to(library)}": path for path in _walk(library)}
    files["usr/local/bin/python3"] = Path(python.executable)
    shared = _linked([Path(python.executable), *(path for path in files.values() if path.suffix == ".so")])
    libc = next(path for path in shared if path.name.startswith(("libc.", "ld-musl")))
    extra = [path for name in ALSO_LINKED.split() if (path := libc.with_name(f"lib{name}")).exists()]
    files |= {f"usr/lib/{path.name}": path for path in (*shared, *extra, *_linked(extra))}
    files |= {str(path)[1:]: path for path in _walk(Path("/usr/share/zoneinfo"))}
    if python.certificates:
        files[CERTIFICATES] = Path(python.certificates)
    return files


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir() if folder.is_dir() else ():
        if LEFT_OUT.fullmatch(path.name) or path.name in ("posix", "right", "localtime"):
            continue
        if path.is_file():
            yield path
        elif not path.is_symlink():
            yield from _walk(path)


def _linked(programs: list[Path]) -> list[Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    found = sorted({Path(path) for path in re.findall(r"(/\S+) \(0x", listing)})
    if programs and not found:
        raise Missing("The host's Python cannot be made into an image. Set SECONDKEY_SANDBOX_IMAGE.")
    return found


def _entry(name: str, **fields: object) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    for field, value in {"mode": 0o755, **fields}.items():
        setattr(entry, field, value)
    return entry


def _add_text(tar: tarfile.TarFile, name: str, text: str) -> None:
    tar.addfile(_entry(name, size=len(text), mode=0o644), io.BytesIO(text.encode()))
