"""The shop's price list, on a PostgreSQL of the demo's own, if this machine has the programs for one."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from pathlib import Path

import psycopg

LEFT_OUT = "so the demo leaves out its SQL change."


def postgres_programs() -> Path | None:
    """Debian keeps them off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("[0-9][0-9]/bin/initdb"))
    initdb = found[-1] if found else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


@contextmanager
def price_list(say: Callable[[str], None]) -> Iterator[str | None]:
    """Its URL, or None."""
    url = None
    with ExitStack() as stack:
        if programs := postgres_programs():
            try:
                url = _start(programs, stack)
            except (OSError, LookupError, subprocess.CalledProcessError, psycopg.Error) as error:
                say(f"PostgreSQL could not be started ({error}), {LEFT_OUT}")
        else:
            say(f"PostgreSQL's server programs are not installed, {LEFT_OUT}")
        yield url


def _start(programs: Path, stack: ExitStack) -> str:
    """It listens only on a socket, in a folder that nobody else can enter."""
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="secondkey-demo-"))
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)

    def run(program: str, *arguments: str, check: bool = True) -> None:
        command = [str(programs / program), "-D", f"{folder}/data", *arguments]
        subprocess.run(command, user=user, cwd=folder, capture_output=True, check=check)

    run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync")
    stack.callback(run, "pg_ctl", "stop", "--mode=immediate", check=False)
    options = f"-p 5432 -k {shlex.quote(folder)} -c listen_addresses="
    run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "--options", options)
    with psycopg.connect(host=folder, port=5432, user="postgres", dbname="postgres") as admin:
        admin.execute(files("secondkey.demo").joinpath("files", "prices.sql").read_text())
    return psycopg.conninfo.make_conninfo(host=folder, port=5432, user="pricing", dbname="postgres")
