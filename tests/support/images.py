"""Images made from the host's own programs, since tests cannot count on a registry."""

import io
import json
import re
import secrets
import shutil
import subprocess
import tarfile
from pathlib import Path


def _tar_of(programs, links, places):
    archive = io.BytesIO()
    paths = [shutil.which(name) for name in programs]
    libraries = set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *paths], text=True)))
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for path in paths:
            tar.add(path, f"usr/local/bin/{Path(path).name}")
        for path in libraries:
            tar.add(path, places(path))
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
    return archive.getvalue()


def image_of(api, *programs, changes=()):
    """These programs and nothing else: no Python. Gives its name."""
    tag = secrets.token_hex(4)
    layer = _tar_of(programs, {}, str)
    report = api.import_image_from_data(
        layer, "secondkey-tests", tag, changes=["ENV PATH=/usr/local/bin", *changes]
    )
    assert "error" not in json.loads(report.splitlines()[-1])
    return f"secondkey-tests:{tag}"


def image_with(api, base, *programs, links=None, tag=None):
    """The default image, and these programs."""
    tag = tag or secrets.token_hex(4)
    container = api.create_container(base, ["python3"])
    api.put_archive(container, "/", _tar_of(programs, links or {}, lambda path: f"usr/lib/{Path(path).name}"))
    api.commit(container, "secondkey-tests", tag)
    api.remove_container(container)
    return f"secondkey-tests:{tag}"
