"""PgBouncer on loopback, in front of a test's own PostgreSQL."""

import os
import shutil
from contextlib import contextmanager

from tests.support.needs import lacking
from tests.support.ports import free_port
from tests.support.processes import Process


@contextmanager
def pgbouncer(postgres, **settings):
    """Gives the address that stands for `postgres.url`."""
    if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
        lacking("PgBouncer")
    port = free_port()
    own = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
    lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port} user=postgres", "[pgbouncer]"]
    lines += [f"{name} = {value}" for name, value in (own | settings).items()]
    (config := postgres.folder / f"pgbouncer-{port}.ini").write_text("\n".join(lines) + "\n")
    with Process([program, config], user="postgres" if os.geteuid() == 0 else None) as process:
        process.says("process up")
        yield f"postgresql://postgres@127.0.0.1:{port}"
