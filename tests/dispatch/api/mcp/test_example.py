import os
import socket
import sys

import pytest

from tests.support.mcp import import_mcp
from tests.support.needs import ROOT
from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

FOLDER = ROOT / "examples" / "mcp"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_example_works_over_http_and_through_the_bridge(cast):
    port = free_port()
    config = (FOLDER / "secondkey.yaml").read_text().replace("8200", str(port))
    (cast.folder / "secondkey.yaml").write_text(config)
    environment = os.environ | {"SECONDKEY_KEY": cast.agent.bearer}
    with Process([sys.executable, FOLDER / "server.py", str(port)]):
        eventually(lambda: is_listening(port))
        assert import_mcp(cast).exit_code == 0
        cast.apply(config)
        for options, before in (([], "Open from nine to five."), (["--stdio"], "Closed on Friday.")):
            with Process([sys.executable, FOLDER / "agent.py", *options], env=environment) as agent:
                held = cast.agent.now({"id": agent.says(r"/approvals/(call_\w+)")[1]})
                assert agent.output.startswith(before)
                assert cast.reviewer.approval(held)["preview"]["before"] == before
                cast.reviewer.approve(held)
                agent.says("The board now says: Closed on Friday.")
                assert agent.popen.wait(60) == 0
