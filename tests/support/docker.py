"""A Docker engine for tests. Use the `docker_engine` fixture; it sets DOCKER_HOST for the whole process.

Run as root with dockerd installed, it is a private engine with gVisor registered, which leaves the
machine's own engine and network alone. Otherwise it is the engine that the user has.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
import pytest

from sandbox.docker.engine import connect
from sandbox.docker.images import ensure_default_image
from sandbox.errors import Unavailable
from tests.support.needs import lacking

# Ends the engine when its stdin does, so that even a killed test run leaves none behind.
# It has its own network namespace, because with no bridge dockerd deletes any docker0 that it can see.
_WATCHED = 'unshare --net dockerd --config-file "$0" </dev/null & read -r _; kill -CONT $!; kill $!; wait'


def can_start_an_engine():
    return sys.platform == "linux" and os.geteuid() == 0 and bool(shutil.which("dockerd"))


class PrivateEngine:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="sk-docker-"))
        self.host = f"unix://{self.folder}/docker.sock"
        runsc = shutil.which("runsc")
        config = {
            "hosts": [self.host],
            "data-root": f"{self.folder}/data",
            "exec-root": f"{self.folder}/run",
            "pidfile": f"{self.folder}/pid",
            "containerd-namespace": self.folder.name.replace("_", "x"),
            "cgroup-parent": "secondkey_tests.slice",
            "bridge": "none",
            "shutdown-timeout": 1,
            "runtimes": {"runsc": {"path": runsc, "runtimeArgs": ["--network=none"]}} if runsc else {},
            **dict.fromkeys(("iptables", "ip6tables", "ip-forward", "ip-masq"), False),
        }
        (self.folder / "daemon.json").write_text(json.dumps(config))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
        for mount in sorted((path for path in mounts if path.startswith(f"{self.folder}/")), reverse=True):
            subprocess.run(["umount", "--lazy", mount], check=False)
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        with (self.folder / "log").open("ab") as log:
            command = ["sh", "-c", _WATCHED, self.folder / "daemon.json"]
            self.shell = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with suppress(docker.errors.DockerException):
                self.api = docker.APIClient(self.host)
                return
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"dockerd did not start:\n{(self.folder / 'log').read_text()[-2000:]}")

    def stop(self):
        self.shell.stdin.close()
        self.shell.wait(60)

    @contextmanager
    def frozen(self):
        pid = int((self.folder / "pid").read_text())
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)


class UsersEngine:
    def __init__(self):
        self.api = connect().api


@contextmanager
def running_engine():
    """An engine that has the default image. Raises Unavailable if there is none to be had."""
    if not can_start_an_engine():
        ensure_default_image()
        yield UsersEngine()
        return
    with PrivateEngine() as engine, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", engine.host)
        ensure_default_image()
        yield engine


@pytest.fixture(scope="session")
def docker_engine():
    """Has `.api`, a docker.APIClient."""
    if not can_start_an_engine():
        try:
            connect()
        except Unavailable:
            lacking("a Docker engine")
    from dispatch.kinds.sandboxed import sandboxes

    with running_engine() as engine:
        yield engine
        sandboxes.shut_down()
