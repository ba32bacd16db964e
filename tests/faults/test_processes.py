"""`serve --processes`."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.deployment import can_scale
from tests.support.needs import lacking
from tests.support.postgres import Postgres, new_database
from tests.support.processes import Instance
from tests.support.redis import Redis
from tests.support.waiting import at_once, eventually

pytestmark = pytest.mark.no_database


def web_processes(server):
    children = Path(f"/proc/{server.popen.pid}/task/{server.popen.pid}/children").read_text().split()
    return [int(pid) for pid in children if "spawn_main" in Path(f"/proc/{pid}/cmdline").read_text()]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def test_several_serve_one_port_are_replaced_and_end_with_their_parent(shop, tmp_path):
    if not can_scale():
        lacking("PostgreSQL's server programs and redis-server")
    with Postgres() as postgres, Redis(tmp_path) as redis:
        settings = {"SECONDKEY_DATABASE_URL": new_database(postgres.url), "SECONDKEY_REDIS_URL": redis.url}
        with Instance(tmp_path, **settings) as instance:
            instance.guard(shop)
            server = instance.serve("--processes", "2")
            first, _ = web_processes(server)

            os.kill(first, signal.SIGKILL)
            server.says(f"Web process {first} ended")
            calls = at_once(8, lambda number: instance.agent.call("send", {"n": 1}, key="once"))
            eventually(lambda: len(web_processes(server)) == 2)

            assert ({call["status"] for call in calls}, len(shop.writes)) == ({"succeeded"}, 1)
            assert (server.stop(), is_listening(instance.port)) == (0, False)
            assert server.output.count("is finishing the calls") == 1

            instance.serve("--processes", "2").kill()
            eventually(lambda: not is_listening(instance.port))


def test_the_embedded_size_has_one(tmp_path):
    refused = Instance(tmp_path, SECONDKEY_DATABASE_URL="").run("serve", "--processes", "2", check=False)

    assert (refused.returncode, "needs SECONDKEY_DATABASE_URL" in refused.stderr) == (1, True)
