"""Stand-ins for the python, postgres and redis images, made from this Debian machine's own packages."""

import io
import re
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from tests.support.needs import ROOT
from tests.support.postgres import postgres_programs

SYSTEM = ["bash", "dash", "coreutils", "libc-bin", "libstdc++6", "tzdata"]  # ldd is a bash script
NOT_NEEDED = re.compile(
    r"libllvm.*|postgresql(-client)?-common|locales.*|debconf|dpkg|base-files|perl.*|adduser"
)
ACCOUNTS = {"root": 0, "postgres": 999, "redis": 998, "nobody": 65534}
MERGED = ("bin", "sbin", "lib", "lib64")
# As much of the official image's entry point as compose.yaml relies on.
START_POSTGRES = """#!/bin/sh -e
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    echo "$POSTGRES_PASSWORD" > /tmp/password
    initdb --username="$POSTGRES_USER" --pwfile=/tmp/password --encoding=UTF8 --no-sync
    echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'\\nunix_socket_directories = '/tmp'\\njit = off" >> "$PGDATA/postgresql.conf"
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
fi
exec "$@"
"""


def fetch_wheels(folder):
    """The engine has no network, so the base image carries what pip will be asked for."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    with tempfile.TemporaryDirectory() as tools:
        subprocess.run(["/usr/bin/python3", "-m", "venv", tools], check=True)
        options = ["--quiet", "--wheel-dir", folder, "--constraint", ROOT / "requirements.lock"]
        subprocess.run([f"{tools}/bin/pip", "wheel", *options, *wanted], check=True, stdout=sys.stderr)


def make_bases(api, wheels):
    """Returns the variables that name them."""
    programs = postgres_programs()
    version = programs.parent.name

    def for_postgres(tar):
        _add(tar, "usr/bin/start-postgres", START_POSTGRES)
        _add(tar, "var/lib/postgresql/data", type=tarfile.DIRTYPE, uid=ACCOUNTS["postgres"], mode=0o700)

    return {
        "PYTHON_IMAGE": _image(
            api,
            "python",
            ["python3-venv"],
            ["ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"],
            lambda tar: tar.add(wheels, "wheels"),
        ),
        "POSTGRES_IMAGE": _image(
            api,
            "postgres",
            [f"postgresql-{version}", f"postgresql-client-{version}"],
            [f"ENV PATH={programs}:/usr/bin", 'ENTRYPOINT ["start-postgres"]'],
            for_postgres,
        ),
        "REDIS_IMAGE": _image(api, "redis", ["redis-server"], [], lambda tar: None),
    }


def _image(api, name, packages, changes, add_more):
    with tempfile.NamedTemporaryFile() as layer:
        with tarfile.open(fileobj=layer, mode="w") as tar:
            for folder in MERGED:
                _add(tar, folder, type=tarfile.SYMTYPE, linkname=f"usr/{folder}")
            for path in _files([*SYSTEM, *packages]):
                tar.add(path, recursive=False)
            _add(tar, "tmp", type=tarfile.DIRTYPE, mode=0o1777)
            _add(tar, "etc/passwd", "".join(f"{u}:x:{n}:{n}::/tmp:/bin/sh\n" for u, n in ACCOUNTS.items()))
            _add(tar, "etc/group", "".join(f"{user}:x:{number}:\n" for user, number in ACCOUNTS.items()))
            tar.add("/etc/ssl/certs/ca-certificates.crt")
            add_more(tar)
        layer.flush()
        api.import_image_from_file(layer.name, f"local-{name}", "latest", ["ENV PATH=/usr/bin", *changes])
    return f"local-{name}"


def _files(packages):
    listing = subprocess.check_output(
        ["dpkg-query", "-Wf", "${Package} ${Depends}, ${Pre-Depends}\n"], text=True
    )
    needs = dict(line.split(" ", 1) for line in listing.splitlines())
    found = set()
    while packages:
        name = packages.pop()
        if name in needs and name not in found and not NOT_NEEDED.fullmatch(name):
            found.add(name)
            packages += re.findall(r"(?:^|, )([a-z0-9][a-z0-9.+-]+)", needs[name])
    lines = subprocess.check_output(["dpkg-query", "-L", *found], text=True).splitlines()
    paths = {Path(line).parent.resolve() / Path(line).name for line in lines if line.startswith("/")}
    skipped = re.compile(rf"/usr/share/(doc|man|locale|info)/.*|/({'|'.join(MERGED)})?")
    return sorted(path for path in paths if path.exists() and not skipped.fullmatch(str(path)))


def _add(tar, name, text="", **fields):
    entry = tarfile.TarInfo(name)
    for field, value in {"mode": 0o755, "size": len(text), **fields}.items():
        setattr(entry, field, value)
    tar.addfile(entry, io.BytesIO(text.encode()))
