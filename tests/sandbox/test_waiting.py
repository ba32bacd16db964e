"""A run's sandbox and files, across its calls and its holds."""

import time
from ast import literal_eval

import pytest

from dispatch.kinds.sandboxed import sandboxes
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually

TICKING = """
import threading, time
ticks = []
def tick():
    while True:
        ticks.append(time.time())
        time.sleep(0.05)
threading.Thread(target=tick, daemon=True).start()
"""
LONGEST_GAP = "time.sleep(0.1); max(b - a for a, b in zip(ticks, ticks[1:])), time.time()"
GAP = 2


def rests(is_paused):
    resting = list(sandboxes.fleet().kept._resting.values())
    return next((each for each in resting if each.is_paused == is_paused), None)


def apply(cast, sandbox, **tools):
    tools["python"] = {"effect": "read", "builtin": "python", "sandbox": sandbox}
    cast.apply({"version": 1, "tools": tools, "rules": [{"name": "all", "then": "allow"}]})
    return lambda code, run="run", **more: cast.agent.call("python", {"code": code, **more}, run=run)


@pytest.mark.no_database
@pytest.mark.parametrize("rung", ["process", "container", "gvisor", "microvm"])
def test_a_sandbox_outlasts_its_idle_time_while_its_run_waits_for_a_person(cast, on_rung, fleet_with, rung):
    fleet_with(SECONDKEY_GVISOR_RUNTIME="runsc" if rung == "gvisor" else "absent")
    if rung == "process":
        fleet_with(DOCKER_HOST="unix:///absent.sock")
    sandbox = {"isolation": on_rung(rung), "lifetime": "run"}
    python = apply(cast, sandbox, pay={"effect": "write", "high_impact": True, "mock": {}})
    held = cast.agent.call("pay", run="run")
    python(TICKING)
    resting = eventually(lambda: rests(is_paused=True))
    object.__setattr__(resting, "since", resting.since - 3600)
    sandboxes.fleet().kept.weed()
    time.sleep(GAP * (rung != "process"))

    cast.approved(held)
    gap, now = literal_eval(python(LONGEST_GAP)["data"]["result"])
    assert rung == "process" or gap > GAP
    assert abs(now - time.time()) < GAP
    object.__setattr__(eventually(lambda: rests(is_paused=False)), "since", resting.since)
    eventually(lambda: sandboxes.snapshot()["pool"]["kept"] == 0)


def test_earlier_files_can_be_put_in_the_interpreters_folder(cast, bubblewrap, fleet_with):
    fleet_with(DOCKER_HOST="unix:///absent.sock")
    with scripted_upstream() as upstream:
        upstream.routes["GET /"] = (200, b"%PDF-\0\xff", {"Content-Type": "application/pdf"})
        python = apply(
            cast, {"isolation": "process"}, invoice={"effect": "read", "http": {"url": f"{upstream.url}/"}}
        )
        cast.agent.call("invoice", run="run")
    python("open('a.txt', 'w').write('old')")
    python(
        "import os; os.mkdir('in'); open('a.txt', 'w').write('new'); open('in/b.bin', 'wb').write(bytes(3))"
    )

    names = ["invoice.pdf", "a.txt", "in/b.bin"]
    answer = python(f"[open(name, 'rb').read() for name in {names}]", files=names)["data"]
    assert (answer["result"], answer["files"]) == (repr([b"%PDF-\0\xff", b"new", bytes(3)]), [])
    assert "It has: a.txt, invoice.pdf" in python("1", files=["../b"])["content"].replace("in/b.bin, ", "")
    assert python("1", files=["a.txt"], run="another")["error"]["code"] == "no_such_file"
