"""What an ordinary call meets under strain. docs/benchmarks/scale.md has the method."""

import argparse
import json
import resource
import socket
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from select import POLLIN, poll

from benchmarks._load import processor_seconds
from tests.support.clients import http
from tests.support.postgres import Postgres, new_database
from tests.support.processes import Instance
from tests.support.proxy import Proxy
from tests.support.shop import WatchedShop
from tests.support.waiting import eventually

ANYTHING = {"type": "object", "additionalProperties": True}
INSTANT = {"effect": "write", "input": ANYTHING, "mock": {"result": "done"}}
TOOLS = {
    "instant": INSTANT,
    "large": INSTANT,
    "held": INSTANT | {"high_impact": True},
    "single": INSTANT | {"concurrency": 1, "mock": {"result": "done", "delay": "20s"}},
}
ROOMY = {"SECONDKEY_MAX_ARGUMENT_BYTES": str(2**24), "SECONDKEY_MAX_REQUEST_BYTES": str(2**24)}


@contextmanager
def serving(rules=(), *, folder=None, files=None, **settings):
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        instance = stack.enter_context(Instance(folder, **settings))
        instance.guard(
            stack.enter_context(WatchedShop()),
            tools=TOOLS,
            rules=[each | {"tools": ["large"]} for each in rules],
        )
        limit = files and (lambda: resource.setrlimit(resource.RLIMIT_NOFILE, files))
        instance.server = instance.serve(preexec_fn=limit)
        instance.agent.call("instant", run="warm")
        yield instance
        instance.server.kill()


def timed(action):
    began = time.monotonic()
    return action(), time.monotonic() - began


def ordinary(instance):
    body = {"tool": "instant", "arguments": {"at": time.time()}, "run": "ordinary"}
    response, seconds = timed(lambda: instance.agent.post("/calls", body))
    return response.status_code, seconds


def opened(stack, instance, request):
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", instance.port), 30))
    with suppress(OSError):  # it may have been refused already
        connection.sendall(request)
    return connection


def answers(connections):
    """How many have had each status."""
    watched = poll()
    for connection in connections:
        watched.register(connection, POLLIN)
    ready = dict(watched.poll(0))

    def status(connection):
        with suppress(OSError, IndexError):
            return connection.recv(64).split()[1].decode() if connection.fileno() in ready else "waiting"
        return "dropped"

    return dict(Counter(map(status, connections)))


def large(scales):
    rules = [{"name": f"r{n}", "when": f"size(args.items) == {n}", "then": "deny"} for n in range(30)]
    for name, in_force in (("1 rule", rules[:1]), ("30 rules", rules)):
        with serving(in_force, **ROOMY) as instance, ThreadPoolExecutor(1) as aside:
            for scale in scales:
                arguments = {"items": [{"id": n, "note": "x" * 61} for n in range(10_000 * scale)]}
                before, waits = processor_seconds(instance.server), []
                call = aside.submit(instance.agent.call, "large", arguments, run="large")
                while not waits or not call.done():
                    waits.append(ordinary(instance)[1])
                    time.sleep(0.2)
                assert call.result()["status"] == "succeeded"
                print(
                    f"{len(json.dumps(arguments, separators=',:')):>9,} bytes under {name}: "
                    f"{processor_seconds(instance.server) - before:.1f} s of processor time; "
                    f"a small call took at most {max(waits):.2f} s"
                )


def loops(scales):
    with serving([{"name": "r", "when": "args.items.exists(n, n < 0)", "then": "deny"}]) as instance:
        for count in (9_000, *(10_001 * scale for scale in scales)):
            call, seconds = timed(lambda count=count: instance.agent.call("large", {"items": [1] * count}))
            print(f"exists over {count:>7,} items, {seconds:.2f} s: {call['content']}")


def polls(scales):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16384), hard))
    for count in (1100 * scale for scale in scales):
        with serving(files=(1024, hard)) as instance, ExitStack() as stack:
            held, other = (instance.agent.call("held", {"n": n}) for n in (1, 2))
            request = f"GET /api/v1/calls/{held['id']}?wait=300 HTTP/1.1\r\nHost: localhost\r\n"
            request += f"Authorization: Bearer {instance.agent.bearer}\r\n\r\n"
            waiting = [opened(stack, instance, request.encode()) for _ in range(count)]
            time.sleep(count / 500)
            vote, seconds = timed(lambda other=other: instance.reviewer.approve(other))
            print(f"{count:>6,} long polls: {answers(waiting)}; a vote: {vote.status_code}, {seconds:.2f} s")


def uploads(scales):
    request = b"POST /api/v1/calls HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4000000\r\n\r\n"
    with serving() as instance:
        for count in (16 * scale for scale in scales):
            with ExitStack() as stack:
                stalled = [opened(stack, instance, request + b" " * 3_999_999) for _ in range(count)]
                status, seconds = ordinary(instance)
                print(
                    f"{count:>4} uploads with no key: {answers(stalled)}; a call: {status}, {seconds:.2f} s"
                )


def backlog(scales):
    for limit in (50 * scale for scale in scales):
        with serving(SECONDKEY_MAX_QUEUED_CALLS=str(limit)) as instance:
            bodies = ({"tool": "single", "arguments": {"n": n}} for n in range(limit + 20))
            sent = [timed(lambda body=body: instance.agent.post("/calls", body, wait=0)) for body in bodies]
            statuses = dict(Counter(response.status_code for response, _ in sent))
            print(
                f"A queue of {limit:>3}, for one slot: {statuses}; the last answer took {sent[-1][1]:.3f} s"
            )


def failover(scales):
    for count in (10 * scale for scale in scales):
        with Postgres() as postgres, Proxy(postgres.port) as proxy:
            url = new_database(postgres.url).replace(f":{postgres.port}/", f":{proxy.port}/")
            with serving(SECONDKEY_DATABASE_URL=url) as instance, ThreadPoolExecutor(count) as callers:
                proxy.go_silent()
                statuses, waits = zip(*callers.map(ordinary, [instance] * count), strict=True)
                proxy.forward_new_connections()
                _, seconds = timed(lambda: eventually(lambda: ordinary(instance)[0] == 200, 120))
                print(
                    f"{count:>4} calls, silent database: {dict(Counter(statuses))} in {max(waits):.0f} s; "
                    f"calls ran again {seconds:.0f} s after it was back"
                )


def disk(scales):
    for count in (10 * scale for scale in scales):
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
            instance = stack.enter_context(serving(folder=Path(folder)))
            with suppress(OSError):
                Path(folder, "filler").write_bytes(bytes(2**24))
            statuses, waits = zip(*map(ordinary, [instance] * count), strict=True)
            health = http().get(f"{instance.url}/healthz").status_code
            print(
                f"{count:>4} calls on a full disk: {dict(Counter(statuses))}, within {max(waits):.2f} s; "
                f"/healthz gave {health}"
            )


def main():
    parts = {part.__name__: part for part in (large, loops, polls, uploads, backlog, failover, disk)}
    parser = argparse.ArgumentParser(prog="./dev bench overload", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--quick", action="store_true", help="leave out the tenfold sizes")
    options = parser.parse_args()
    for name in options.only or parts:
        parts[name]((1,) if options.quick else (1, 10))


if __name__ == "__main__":
    main()
