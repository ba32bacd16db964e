"""What waiting costs the server in processor time. docs/benchmarks/scale.md has the method."""

import argparse
import json
import os
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks._load import processor_seconds
from tests.support.processes import Instance
from tests.support.shop import WatchedShop
from tests.support.upstream import scripted_upstream

IDLE_SECONDS, SLOW_SECONDS, FAST_CALLS = 12, 20, 20
BEHIND_EACH_HOLD = 83
ANYTHING = {"type": "object", "additionalProperties": True}
INSTANT = {"effect": "write", "input": ANYTHING, "mock": {"result": "done"}}
TOOLS = {"instant": INSTANT, "held": INSTANT | {"high_impact": True}}


@contextmanager
def serving(**tools):
    """A new server: its agent, and a function that gives the processor seconds that it has used."""
    with tempfile.TemporaryDirectory() as folder, Instance(Path(folder)) as instance, WatchedShop() as shop:
        instance.guard(shop, tools=TOOLS | tools)
        used = partial(processor_seconds, instance.serve())
        instance.agent.turn(writes(4), run="warm")
        instance.agent.call("echo")
        yield instance.agent, used


def writes(count):
    return [("instant", json.dumps({"n": number})) for number in range(count)]


def behind_holds(scales):
    with serving() as (agent, used):
        turns = 0
        for wanted in (0, *(6 * scale for scale in scales)):
            for number in range(turns, wanted):
                turn = agent.turn([("held", "{}"), *writes(BEHIND_EACH_HOLD)], run=f"run-{number}")
                assert turn.json()["calls"][0]["status"] == "pending_approval"
            turns = wanted
            time.sleep(3)  # for the audit log to be sealed and indexed
            before = used()
            time.sleep(IDLE_SECONDS)
            share = (used() - before) / IDLE_SECONDS
            print(f"{turns * BEHIND_EACH_HOLD:>5} calls behind holds: {share:.1%} of a core")


def long_turns(_):
    with serving() as (agent, used):
        for count in (8, 32, 64, 128):
            before = used()
            turn = agent.turn(writes(count), run=f"run-{count}").json()
            seconds = used() - before
            assert {call["status"] for call in turn["calls"]} == {"succeeded"}
            print(f"{count:>5} writes in a turn: {seconds:.2f} s, {seconds / count * 1000:.0f} ms each")


def slow_host(scales):
    for count in (100 * scale for scale in scales):
        over = threading.Event()
        with scripted_upstream() as host:
            host.routes["GET /"] = lambda _, over=over: (over.wait(SLOW_SECONDS), (200, {}))[1]
            slow = {"effect": "read", "polled": True, "input": ANYTHING, "http": {"url": f"{host.url}/"}}
            with serving(a=slow, b=slow) as (agent, used):
                for number in range(count):
                    agent.call("ab"[number % 2], {"n": number}, wait=0)
                before, waits = used(), []
                for number in range(FAST_CALLS):
                    began = time.monotonic()
                    assert agent.call("echo", {"n": number})["status"] == "succeeded"
                    waits.append(time.monotonic() - began)
                each, before = (used() - before) / FAST_CALLS, used()
                time.sleep(IDLE_SECONDS)
                share = (used() - before) / IDLE_SECONDS
                over.set()
        print(
            f"{count:>5} calls to a slow host: {share:.1%} of a core; a call to another host took "
            f"{each * 1000:.0f} ms of processor time, and at most {max(waits):.2f} s by the clock"
        )


def main():
    parts = {"holds": behind_holds, "turns": long_turns, "hosts": slow_host}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--quick", action="store_true", help="leave out the tenfold sizes")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    for name in [options.only] if options.only else parts:
        parts[name]((1,) if options.quick else (1, 10))


if __name__ == "__main__":
    main()
