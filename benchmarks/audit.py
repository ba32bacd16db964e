"""Search, verify and export at two sizes of log. docs/benchmarks/audit.md has the method and the figures."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import httpx2

from tests.support.ports import free_port
from tests.support.postgres import Postgres, new_database

SECONDKEY = [sys.executable, "-m", "secondkey"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
QUERIES = [
    "",
    "tool:refund_order",
    "tool:list_*",
    "status:denied",
    "agent:agent-3 -status:succeeded",
    "principal:customer17",
    "approver:reviewer1",
    "resource:order/W0000123",
    "rule:large-refunds",
    "run:ticket-42",
    "run:ticket-4210*",
    "error:timeout",
    "digest:{digest:.12}",
    "catalog:{catalog:.12}",
    "date:{day}",
    "W0000123",
    "damaged",
    "damag*",
    '"wrong size"',
    "args.cents>50000",
    "args.cents>900000000",
    "resource.total_cents<1000 effect:write",
    "tool:refund_order args.cents>50000 status:succeeded date:last-quarter",
    "tool:get_order approver:reviewer1",
]
OVERVIEWS = ["", "tool:refund_order args.cents>50000 status:succeeded date:last-quarter"]


class Instance:
    """A database with this many calls, and a server in front of it."""

    def __init__(self, calls, folder, database_url):
        self.calls = calls
        settings = {"DATA": folder, "DATABASE_URL": database_url, "REDIS_URL": ""}
        self.env = {**os.environ, **{f"SECONDKEY_{name}": value for name, value in settings.items()}}
        self.samples = {"day": f"{datetime.now(UTC) - timedelta(days=200):%Y-%m-%d}"}

    @contextmanager
    def being_written(self):
        command = [sys.executable, "-m", "benchmarks._audit_history", str(self.calls)]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE) as writer:
            try:
                yield
                self.samples |= json.loads(writer.communicate()[0] or sys.exit("The calls were not written."))
            finally:
                writer.kill()

    @contextmanager
    def serving(self):
        port = free_port()
        url, command = f"http://127.0.0.1:{port}", [*SECONDKEY, "serve", "--port", str(port)]
        server = subprocess.Popen(command, env={**self.env, "SECONDKEY_URL": url}, **QUIET)
        headers = {"Authorization": f"Bearer {self.samples['token']}"}
        try:
            with httpx2.Client(base_url=url, headers=headers, timeout=300, trust_env=False) as self.http:
                self._wait_for(server)
                yield
        finally:
            server.terminate()
            server.wait()

    def _wait_for(self, server):
        while server.poll() is None:
            try:
                if self.http.get("/healthz").status_code == 200:
                    return
            except httpx2.TransportError:
                pass
            time.sleep(0.2)
        sys.exit("The server did not start.")

    def ask(self, route, query):
        """Milliseconds, and how many it found."""
        started = time.perf_counter()
        response = self.http.get(f"/api/v1/audit/{route}", params={"q": query.format(**self.samples)})
        elapsed, answer = (time.perf_counter() - started) * 1000, response.raise_for_status().json()
        return elapsed, len(answer["items"]) if route == "calls" else answer["counted"]

    def run(self, *arguments):
        """A command's seconds on the clock, its own seconds of processor, and its peak memory in MB."""
        started = time.perf_counter()
        process = subprocess.Popen([*SECONDKEY, "audit", *arguments], env=self.env, **QUIET)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"secondkey audit {' '.join(arguments)} failed.")
        megabytes = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
        return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*headings):
    print()
    row(*headings)
    row(*["---"] * len(headings))


def measure_searches(small, large, route, queries, repeats):
    table(f"`/{route}`", "Found", "p50 ms", "p95 ms", "Growth of p50", "Growth of p95")
    times, found = {(query, each): [] for query in queries for each in (small, large)}, {}
    # In turns, so that a change in the machine's load falls on every query and both sizes alike.
    for _ in range(repeats + 1):
        for query, each in times:
            elapsed, found[query, each] = each.ask(route, query)
            times[query, each].append(elapsed)
    for query in queries:
        cuts = [
            statistics.quantiles(times[query, each][1:], n=20, method="inclusive") for each in (small, large)
        ]
        row(
            f"`{query.format(**large.samples)}`" if query else "(everything)",
            f"{found[query, small]:,} / {found[query, large]:,}",
            *(f"{cuts[0][cut]:.0f} / {cuts[1][cut]:.0f}" for cut in (9, 18)),
            *(f"{cuts[1][cut] / cuts[0][cut]:.1f}x" for cut in (9, 18)),
        )


def measure_commands(small, large):
    table("Command", "Seconds", "A second", "By its own processor time", "Peak MB")
    for command in ("verify", "export --format csv"):
        counts = [each.samples["events"] if command == "verify" else each.calls for each in (small, large)]
        seconds, processor, megabytes = zip(
            *(each.run(*command.split()) for each in (small, large)), strict=True
        )
        rates = [
            [count / each for count, each in zip(counts, spent, strict=True)]
            for spent in (seconds, processor)
        ]
        row(
            f"`{command}`",
            *(f"{one:,.0f} / {other:,.0f}" for one, other in (seconds, *rates, megabytes)),
        )


def measure(database, small, large, repeats):
    counts = f"{small.calls:,} / {large.calls:,} calls, "
    print(f"\n### {database}: {counts}{small.samples['events']:,} / {large.samples['events']:,} events")
    with small.serving(), large.serving():
        measure_searches(small, large, "calls", QUERIES, repeats)
        measure_searches(small, large, "overview", OVERVIEWS, max(2, repeats // 4))
    measure_commands(small, large)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} processors")


def instances_of(database, sizes, stack):
    server = database == "postgresql" and stack.enter_context(Postgres())
    folders = [stack.enter_context(tempfile.TemporaryDirectory(prefix="secondkey-bench-")) for _ in sizes]
    return [
        Instance(calls, folder, new_database(server.url) if server else "")
        for calls, folder in zip(sizes, folders, strict=True)
    ]


def write_histories(instances):
    """All at once, because it takes longer than the measuring does."""
    print(f"Writing {sum(each.calls for each in instances):,} calls...", file=sys.stderr)
    with ExitStack() as writing:
        for each in instances:
            writing.enter_context(each.being_written())
    os.sync()  # so that no measurement shares the disk with it


def main():
    parser = argparse.ArgumentParser(prog="./dev bench audit", description=__doc__)
    parser.add_argument("--sizes", nargs=2, type=int, default=[100_000, 1_000_000], metavar="CALLS")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="only this one")
    parser.add_argument("--repeats", type=int, default=40, help="of each query at each size")
    options = parser.parse_args()
    if options.repeats < 2 or min(options.sizes) < 1:
        parser.error("it takes at least one call and two repeats")
    databases = [options.database] if options.database else ["sqlite", "postgresql"]
    with ExitStack() as stack:
        pairs = {database: instances_of(database, options.sizes, stack) for database in databases}
        write_histories([each for pair in pairs.values() for each in pair])
        for database, pair in pairs.items():
            measure(database, *pair, options.repeats)


if __name__ == "__main__":
    main()
