"""Secondkey at either size, in real processes. Each part can be killed with SIGKILL and started again."""

import json
import os
import signal
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psycopg

from tests.support.clients import AgentClient, PersonClient
from tests.support.docker import PrivateEngine
from tests.support.forks import Forks
from tests.support.ports import free_port
from tests.support.postgres import Postgres, new_database, postgres_programs
from tests.support.redis import Redis, has_redis
from tests.support.waiting import eventually


def can_scale():
    return bool(postgres_programs() and has_redis())


class Service:
    """One `serve` or `worker`, through all its lives."""

    def __init__(self, forks, *arguments):
        self._forks, self._arguments, self.process = forks, arguments, None

    def start(self, first=()):
        """It exits if the database goes while it starts, and is then started again, as by a supervisor."""
        for _ in range(5):
            self.process = self._forks.start(*self._arguments, first=first)
            if "is ready" in self.process.says("is ready|The database could not be used").output:
                return
            self.process.wait()
        raise RuntimeError(self.process.output)

    def kill(self):
        self.process.kill()


class Web(Service):
    def __init__(self, forks, port):
        super().__init__(forks, "serve", "--port", port)
        self.url = f"http://127.0.0.1:{port}"


class MortalPostgres(Postgres):
    def kill(self):
        """The server and every backend at once, as when its container is killed."""
        server = int((self.folder / "data/postmaster.pid").read_text().split()[0])
        os.kill(server, signal.SIGSTOP)  # so that it starts and reaps no backend meanwhile
        _kill_all([*map(int, Path(f"/proc/{server}/task/{server}/children").read_text().split()), server])
        # It takes a process that is dead but not yet reaped for a server that still runs.
        for lock in ("data/postmaster.pid", f".s.PGSQL.{self.port}.lock"):
            (self.folder / lock).unlink()


class MortalEngine(PrivateEngine):
    def kill(self):
        files = [self.folder / "pid", self.folder / "run/containerd/containerd.pid"]
        _kill_all([int(file.read_text()) for file in files])
        self.stop()
        for file in files:  # as with PostgreSQL's
            file.unlink()


def _kill_all(pids):
    def is_alive(pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        return False

    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, pids)))


class Deployment(ExitStack):
    """Entering it starts the servers that Secondkey needs, and `start` starts Secondkey."""

    def __init__(self, folder, *, scaled=False, docker=False, durable=False, **settings):
        super().__init__()
        self.folder, self._scaled, self._docker, self._durable = folder, scaled, docker, durable
        self._ports = [free_port() for _ in range(2 if scaled else 1)]
        self.settings = {
            "SECONDKEY_DATA": str(folder / "data"),
            "SECONDKEY_URL": f"http://127.0.0.1:{self._ports[0]}",
            "SECONDKEY_DATABASE_URL": "",
            "SECONDKEY_REDIS_URL": "",
            "DOCKER_HOST": f"unix://{folder}/no-engine",
            **settings,
        }
        self.parts = {}

    def __enter__(self):
        with ExitStack() as stack:
            if self._scaled:
                self.parts["postgresql"] = stack.enter_context(MortalPostgres(durable=self._durable))
                self.parts["redis"] = stack.enter_context(Redis(self.folder))
                self.settings["SECONDKEY_DATABASE_URL"] = new_database(self.parts["postgresql"].url)
                self.settings["SECONDKEY_REDIS_URL"] = self.parts["redis"].url
            if self._docker:
                self.parts["docker"] = stack.enter_context(MortalEngine())
                self.settings["DOCKER_HOST"] = self.parts["docker"].host
            self.forks = stack.enter_context(Forks(self.folder, self.settings))
            self.push(stack.pop_all())
        self.webs = [Web(self.forks, port) for port in self._ports]
        self.workers = [Service(self.forks, "worker") for _ in range(2 if self._scaled else 0)]
        for name, services in {"web": self.webs, "worker": self.workers}.items():
            self.parts |= {f"{name} {number}": each for number, each in enumerate(services, 1)}
        return self

    def guard(self, config, token, **secrets):
        """Apply a catalog, and give each web process an `agent` and a `reviewer`, who has every role."""
        file = self.folder / "secondkey.yaml"
        file.write_text(json.dumps(config))
        key, user_token = self.run(
            file, token, *map("=".join, secrets.items()), module="tests.support.furnish"
        ).split()[-2:]
        for web in self.webs:
            web.agent, web.reviewer = AgentClient(web.url, key), PersonClient(web.url, user_token)

    def start(self):
        for service in (*self.webs, *self.workers):
            service.start()

    def run(self, *arguments, **options):
        """What a command printed. It must succeed."""
        process = self.forks.start(*arguments, **options)
        assert process.wait(300) == 0, process.output
        return process.output

    def rows(self, query):
        """Read from the database itself, past the gateway."""
        if url := self.settings["SECONDKEY_DATABASE_URL"]:
            connection = psycopg.connect(url)
        else:
            connection = sqlite3.connect(Path(self.settings["SECONDKEY_DATA"]) / "secondkey.sqlite3")
        with closing(connection):
            return connection.execute(query).fetchall()
