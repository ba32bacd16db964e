"""Build deploy/Dockerfile and run deploy/compose.yaml for real. It takes minutes, so it is not in the suite.

    .venv/bin/python -m tests.deploy.rehearse [FOLDER OF WHEELS]

It needs root on Debian, with docker.io, Compose, python3-venv, postgresql and redis-server. It pulls no
image, and uses a private engine in a network namespace of its own.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.deploy.bases import fetch_wheels, make_bases
from tests.support.docker import PrivateEngine
from tests.support.needs import ROOT

TOOL = """
import os, socket

def inspect(args, ctx):
    return {"id": "account/1", "version": "1", "resource": {}, "summary": "Close account 1"}

def run(args, ctx):
    interfaces = [name for _, name in socket.if_nameindex()]
    return {"uid": os.getuid(), "interfaces": interfaces, "sees_keys": os.path.exists("/data/keys.json")}
"""
CATALOG = {
    "version": 1,
    "tools": {
        "close": {"description": "Close.", "effect": "write", "high_impact": True, "python": "close.py"}
    },
    "rules": [{"name": "all", "then": "allow"}],
}


class Deployment:
    def __init__(self, engine, wheels):
        self.engine = engine
        self.enter = ["nsenter", "--net", "--target", (engine.folder / "pid").read_text().strip()]
        subprocess.run([*self.enter, "ip", "link", "set", "lo", "up"], check=True)
        socket = engine.folder / "docker.sock"
        self.env = os.environ | make_bases(engine.api, wheels)
        self.env |= {
            "DOCKER_HOST": engine.host,
            "DOCKER_BUILDKIT": "0",
            "COMPOSE_HTTP_TIMEOUT": "600",
            "DOCKER_SOCKET": str(socket),
            "DOCKER_GID": str(socket.stat().st_gid),
            "SECONDKEY_URL": "https://secondkey.example",
            "POSTGRES_PASSWORD": "for/this@run:only",
        }

    def compose(self, *arguments, stdin=""):
        print(f"{time.strftime('%X')} compose", *arguments[:7], flush=True)
        program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
        command = [*program, "-p", "rehearsal", "-f", ROOT / "deploy/compose.yaml", *arguments]
        done = subprocess.run(command, env=self.env, input=stdin, text=True, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def in_web(self, *command, stdin=""):
        return self.compose("exec", "-T", "web", *command, stdin=stdin)

    def apply(self):
        (config := self.engine.folder / "config").mkdir(exist_ok=True)
        (config / "close.py").write_text(TOOL)
        (config / "secondkey.yaml").write_text(json.dumps(CATALOG))
        self.compose(
            "run", "--rm", "-T", "-v", f"{config}:/config:ro", "web", "apply", "/config/secondkey.yaml"
        )

    def request(self, path, bearer="", body=None):
        """To the published port, as the proxy on the engine's machine would send it."""
        headers = [
            f"Authorization: Bearer {bearer}",
            "X-Forwarded-Proto: https",
            "Content-Type: application/json",
        ]
        command = ["curl", "-sS", "--noproxy", "*", *(f"-H{header}" for header in headers)]
        command += ["--data", json.dumps(body)] if body is not None else []
        done = subprocess.run(
            [*self.enter, *command, f"http://127.0.0.1:8000{path}"],
            capture_output=True,
            text=True,
            check=False,
        )
        return json.loads(done.stdout or "{}")

    def start(self, *arguments):
        self.compose(*arguments)
        deadline = time.monotonic() + 300
        while self.request("/healthz").get("status") != "ready":
            assert time.monotonic() < deadline, "it never became ready"
            time.sleep(1)

    def hold(self, key):
        call = self.request("/api/v1/calls?wait=300", key, {"tool": "close", "arguments": {}})
        assert call["status"] == "pending_approval", call
        return call

    def approve(self, call, key, token):
        self.request(f"/api/v1/approvals/{call['id']}/approve", token, {"digest": call["approval"]["digest"]})
        done = self.request(f"/api/v1/calls/{call['id']}?wait=300", key)
        assert done["data"] == {"uid": 65534, "interfaces": ["lo"], "sees_keys": False}, done
        print("It ran in a sandbox:", done["data"], flush=True)


def rehearse(deployment):
    deployment.compose("build")
    deployment.start("up", "--detach", "--scale", "worker=2")
    deployment.apply()
    key = deployment.in_web("secondkey", "agent", "add", "helper")
    deployment.in_web("secondkey", "user", "add", "rita", "--role", "reviewer")
    token = deployment.in_web("secondkey", "user", "token", "rita", "--can-vote")

    first = deployment.hold(key)
    assert (
        deployment.request(f"/api/v1/approvals/{first['id']}", token)["confinement"]["isolation"]
        == "container"
    )
    deployment.in_web("secondkey", "keys", "rotate", "encryption")
    deployment.approve(first, key, token)
    for service in ("web", "worker", "postgres", "redis"):
        facts = deployment.compose(
            "exec", "-T", service, "sh", "-c", "id -u; ls /var/run/docker.sock || true"
        )
        uid, *socket = facts.split()
        assert (uid != "0", bool(socket)) == (True, service == "worker"), (service, facts)

    print(deployment.compose("exec", "-T", "worker", "secondkey", "doctor"))

    second = deployment.hold(key)
    deployment.in_web("secondkey", "backup", "/data/today.skb", "--passphrase", stdin="open sesame")
    deployment.compose("stop", "web", "worker")
    deployment.compose(
        "run", "--rm", "-T", "web", "restore", "/data/today.skb", "--replace", stdin="open sesame"
    )
    deployment.start("start", "web", "worker")
    deployment.in_web("secondkey", "freeze", "--writes", "--lift")
    deployment.approve(second, key, token)
    print(deployment.in_web("secondkey", "audit", "verify"))


def main(wheels):
    if not any(wheels.iterdir()):
        fetch_wheels(wheels)
    with PrivateEngine() as engine:
        engine.api.timeout = 600
        deployment = Deployment(engine, wheels)
        try:
            rehearse(deployment)
        finally:
            print(deployment.compose("logs", "--no-color", "--tail", "30"))
            deployment.compose("down", "--volumes", "--timeout", "5")
    print("The rehearsal passed.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
