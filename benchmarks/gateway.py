"""What an allowed call costs, beside other gateways. docs/benchmarks/gateway.md has the method."""

import argparse
import json
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import _peers
from benchmarks._load import Target, interleave, megabytes, wait_for_port
from tests.support.clients import AgentClient
from tests.support.ports import free_port
from tests.support.postgres import Postgres, new_database
from tests.support.processes import Instance, Process
from tests.support.redis import Redis

PARTS = ("peers", "processes", "size", "waiting", "footprint")
DATABASES = ("SQLite", "PostgreSQL")
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


class Bench:
    def __init__(self, stack, options):
        self.stack, self.options = stack, options
        self.postgres = stack.enter_context(Postgres(durable=True))
        self.upstream_port = self.module("_upstream")
        self.upstream = f"http://127.0.0.1:{self.upstream_port}"
        self.direct = Target("Direct to the HTTP tool", self.upstream_port, "/echo")

    def folder(self):
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory()))

    def module(self, name, *arguments, **settings):
        port = free_port()
        command = [sys.executable, "-m", f"benchmarks.{name}", str(port), *arguments]
        wait_for_port(port, self.stack.enter_context(Process(command, env=os.environ | settings)))
        return port

    def instance(self, database):
        url = new_database(self.postgres.url) if database == "PostgreSQL" else ""
        made = Instance(self.folder(), SECONDKEY_DATABASE_URL=url, SECONDKEY_MAX_OPEN_APPROVALS="5000")
        return self.stack.enter_context(made)

    def gateway(self, database, *, tools=0, rules=0, mcp=False, command=None, processes=0):
        """With authentication, a schema, a rule, a budget and durable audit. The call is a write."""
        echo = {
            "description": "Echo.",
            "effect": "write",
            "input": SCHEMA,
            "http": {"method": "POST", "url": f"{self.upstream}/echo"},
        }
        config = {
            "version": 1,
            "tools": {
                "plain": echo,
                "held": {**echo, "high_impact": True},
                **{f"tool_{n}": echo for n in range(tools)},
            },
            "rules": [{"name": "positive", "when": "args.n > 0", "then": "allow"}],
            "budgets": [
                {"name": "calls", "per": "agent", "window": "1d", "measure": "calls", "limit": 10**9}
            ],
        }
        for n in range(rules):  # one in fifty covers every tool
            scope = {"tools": [f"tool_{n}"]} if n % 50 else {}
            config["rules"].append({"name": f"rule-{n}", **scope, "when": f"args.n == {n}", "then": "deny"})
        if mcp:
            settings = {"echo": {"effect": "write", "high_impact": False}}
            config["mcp_servers"] = {
                "up": {"url": f"{self.upstream}/mcp", "pins": "up.json", "prefix": "", "tools": settings}
            }
        instance = self.instance(database)
        instance.command = command or instance.command
        if processes:
            instance.settings["SECONDKEY_REDIS_URL"] = self.stack.enter_context(Redis(instance.folder)).url
        (instance.folder / "secondkey.yaml").write_text(json.dumps(config))
        if mcp:
            instance.run("tools", "import", "mcp", "secondkey.yaml")
        instance.key = instance.run("agent", "add", "bench").stdout.strip()
        several = ["--processes", str(processes)] if processes else []
        instance.server = instance.serve("--config", "secondkey.yaml", *several)
        if processes:
            instance.start("worker").says("is ready")
        return instance


def rest(instance, name):
    return Target(name, instance.port, "/api/v1/calls", "plain", instance.key)


def report(name, value, unit="x"):
    print(f"  {name}: {value:.2f}{unit}", flush=True)


def peers(bench):
    direct_mcp = Target("Direct to the MCP tool", bench.upstream_port, "/mcp", "echo")
    python = bench.options.peer_python
    forge = _peers.contextforge(
        bench.stack, bench.folder(), python, new_database(bench.postgres.url), bench.upstream
    )
    targets = [
        bench.direct,
        direct_mcp,
        *forge,
        proxy := _peers.fastmcp(bench.stack, bench.folder(), python, bench.upstream),
    ]
    comparisons, baselines = [], {}
    for database in bench.options.database or DATABASES:
        port = bench.module("_floor", f"{bench.upstream}/echo", **bench.instance(database).settings)
        floor, instance = Target(f"Floor, {database}", port, "/call"), bench.gateway(database, mcp=True)
        ours = [
            rest(instance, f"Secondkey, {database}, REST to HTTP tool"),
            Target(f"Secondkey, {database}, MCP to HTTP tool", instance.port, "/mcp", "plain", instance.key),
            Target(f"Secondkey, {database}, MCP to MCP tool", instance.port, "/mcp", "echo", instance.key),
        ]
        targets += [floor, *ours]
        if bench.options.baseline:
            other = bench.gateway(database, command=[bench.options.baseline])
            targets.append(baselines.setdefault(ours[0].name, rest(other, f"Baseline, {database}")))
        comparisons += [(target, forge[target.name.endswith("MCP tool")], floor) for target in ours]
    interleave(targets, rounds=bench.options.rounds)

    def added(target):
        return target.p50 - (direct_mcp if target.name.endswith("MCP tool") else bench.direct).p50

    print("| | p50 ms | Added ms | Calls a second, 16 callers |\n|---|---|---|---|")
    for target in targets:
        print(f"| {target.name} | {target.p50:.1f} | {added(target):.1f} | {target.rate:.0f} |")
    for target, peer, floor in comparisons:
        print(target.name)
        report("added p50 against ContextForge's", added(target) / added(peer))
        report("added p50 against the floor's", added(target) / added(floor))
        report("calls a second against ContextForge's", target.rate / peer.rate)
        if target.name.endswith("MCP tool"):
            report("calls a second against FastMCP's", target.rate / proxy.rate)
        if other := baselines.get(target.name):
            report("p50 against the baseline's", target.p50 / other.p50)
            report("calls a second against the baseline's", target.rate / other.rate)


def processes(bench):
    counts = (1, max(2, os.cpu_count()))
    one, several = (rest(bench.gateway("PostgreSQL", processes=n), f"--processes {n}") for n in counts)
    interleave([one, several], rounds=bench.options.rounds)
    compare(several, one)


def compare(target, plain):
    for each in (plain, target):
        print(f"{each.name}: p50 {each.p50:.1f} ms, {each.rate:.0f} calls a second")
    report("p50", target.p50 / plain.p50)
    report("time for each call, 16 callers", plain.rate / target.rate)


def size(bench):
    for database in bench.options.database or DATABASES:
        full = bench.gateway(database)
        stored = rest(full, f"{database}, {bench.options.stored:,} stored calls")
        stored.alone(1)
        full.server.stop()
        seed = [sys.executable, "-m", "benchmarks._stored_calls", str(bench.options.stored)]
        subprocess.run(seed, env=os.environ | full.settings, check=True)
        full.serve()
        empty = rest(bench.gateway(database), "empty")
        wide = rest(bench.gateway(database, tools=2000, rules=500), f"{database}, 2,000 tools and 500 rules")
        os.sync()
        interleave([empty, stored, wide], rounds=bench.options.rounds)
        compare(stored, empty)
        compare(wide, empty)


def waiting(bench):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16384), most_files))
    for database in bench.options.database or DATABASES:
        instance, idle = bench.gateway(database), rest(bench.gateway(database), "idle")
        busy, agent = rest(instance, f"{database}, 2,000 waiting"), AgentClient(instance.url, instance.key)
        busy.together(2)
        before = megabytes(instance.server)
        with ExitStack() as polls:
            for number in range(1, 2001):
                held = agent.call("held", {"n": number}, run=f"waiting-{number}", on_behalf_of=None)
                poll = polls.enter_context(socket.create_connection(("127.0.0.1", instance.port)))
                request = f"GET /api/v1/calls/{held['id']}?wait=300 HTTP/1.0\r\n"
                poll.sendall(f"{request}Authorization: Bearer {instance.key}\r\n\r\n".encode())
            interleave([idle, busy], rounds=bench.options.rounds)
            compare(busy, idle)
            report("more memory", megabytes(instance.server) - before, unit=" MB")


def footprint(bench):
    instance, starts = bench.gateway("SQLite"), []
    for _ in range(5):
        instance.server.stop()
        began = time.perf_counter()
        instance.server = instance.serve()
        starts.append(time.perf_counter() - began)
    target, readings = rest(instance, "embedded"), []
    target.alone(1)
    time.sleep(3)
    print("The embedded size")
    report("ready in", statistics.median(starts), unit=" s")
    report("idle", megabytes(instance.server), unit=" MB")
    for _ in range(5):
        target.share_out(bench.options.calls // 5)
        readings.append(megabytes(instance.server))
    print(
        f"  MB after each fifth of {bench.options.calls:,} calls: {', '.join(f'{mb:.0f}' for mb in readings)}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev bench gateway", description=__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="By default, all of them.")
    parser.add_argument("--database", choices=DATABASES, action="append", help="By default, both.")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--stored", type=int, default=1_000_000)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--peer-python", default="3.12", help="ContextForge needs Python 3.12 or 3.13.")
    parser.add_argument("--baseline", metavar="SECONDKEY", help="Another version's command, to compare with.")
    options = parser.parse_args()
    for part in options.part or PARTS:
        with ExitStack() as stack:
            globals()[part](Bench(stack, options))
