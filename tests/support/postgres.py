"""A throwaway PostgreSQL on loopback. As a module, it runs the command it is given beside one."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg

from secondkey.demo.database import postgres_programs
from tests.support.ports import free_port

SERVER_URL = "SECONDKEY_TEST_POSTGRES"


class Postgres:
    def __init__(self, *, durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="secondkey-postgres-"))
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}"
        self.options = f"-p {self.port} -k {self.folder} -c listen_addresses=127.0.0.1 -c max_connections=300"
        if not durable:
            self.options += " -c fsync=off"

    def __enter__(self):
        if os.geteuid() == 0:
            shutil.chown(self.folder, "postgres")
        self.run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.run("pg_ctl", "stop", "--mode=immediate", check=False)
        shutil.rmtree(self.folder)

    def start(self):
        self.run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", self.options)

    def run(self, program, *arguments, check=True):
        subprocess.run(
            [postgres_programs() / program, "-D", self.folder / "data", *arguments],
            user="postgres" if os.geteuid() == 0 else None,  # PostgreSQL refuses to run as root
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=check,
        )


def new_database(server_url):
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{server_url}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return f"{server_url}/{name}"


def database_settings():
    """The environment for a fresh database of the kind that this run of the suite is for."""
    server_url = os.environ.get(SERVER_URL)
    return {"SECONDKEY_DATABASE_URL": new_database(server_url) if server_url else ""}


if __name__ == "__main__":
    if not postgres_programs():
        sys.exit("PostgreSQL's server programs are not installed.")
    with Postgres() as server:
        status = subprocess.run(
            sys.argv[1:], env={**os.environ, SERVER_URL: server.url}, check=False
        ).returncode
    sys.exit(status)
