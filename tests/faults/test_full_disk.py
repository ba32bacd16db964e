"""The embedded size on a real file system that fills up, and is then given room."""

import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.clients import http
from tests.support.deployment import Deployment
from tests.support.needs import lacking
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "data").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=False).returncode:
        lacking("root, to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def full(disk):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(16 * 2**20))
    try:
        yield
    finally:
        (disk / "filler").unlink()


def test_a_full_disk_runs_nothing_unrecorded_and_loses_nothing(disk, shop, tmp_path):
    with Deployment(tmp_path) as deployment:
        deployment.guard(shop.config(), shop.token)
        deployment.start()
        (web,) = deployment.webs
        held, started = web.agent.refund(1), web.agent.refund(2, "ORDER-2")
        arrived, go = shop.stall_next("POST")
        web.reviewer.approve(started)
        assert arrived.wait(60)

        with full(disk):
            refused = web.agent.post("/calls", {"tool": "send", "arguments": {"text": "x" * 900_000}})
            vote = web.reviewer.approve(held)
            go.set()
            eventually(lambda: shop.effects)

            assert (refused.status_code, vote.status_code, len(shop.writes)) == (503, 503, 1)
            assert [web.agent.now(call)["status"] for call in (held, started)] == [held["status"], "running"]
            health = http().get(f"{web.url}/healthz")
            assert (health.status_code, health.json()["disk"]) == (503, False)

        assert http().get(f"{web.url}/healthz").status_code == 200
        assert web.agent.outcome(started)["status"] == "succeeded"
        assert web.reviewer.approve(held).status_code == 200
        assert (web.agent.outcome(held)["status"], len(shop.effects)) == ("succeeded", 2)
        deployment.run("audit", "verify")
