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
QUERIES = [
    "",
    "tool:refund_order",
    "status:denied",
    "agent:agent-3 -status:succeeded",
    "principal:customer17",
    "approver:reviewer1",
    "resource:order/W0000123",
    "rule:large-refunds",
    "run:ticket-42",
    "error:timeout",
    "digest:{digest:.12}",
    "date:{day}",
    "W0000123",
    "damaged",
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
        self.calls, self.port = calls, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        settings = {"DATA": folder, "DATABASE_URL": database_url, "REDIS_URL": "", "URL": self.url}
        self.env = {**os.environ, **{f"SECONDKEY_{name}": value for name, value in settings.items()}}
        print(f"Writing {calls:,} calls...", file=sys.stderr)
        writer = [sys.executable, "-m", "benchmarks._audit_history", str(calls)]
        self.samples = json.loads(subprocess.check_output(writer, env=self.env))
        self.samples["day"] = f"{datetime.now(UTC) - timedelta(days=200):%Y-%m-%d}"

    @contextmanager
    def serving(self):
        command = [*SECONDKEY, "serve", "--port", str(self.port)]
        server = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        headers = {"Authorization": f"Bearer {self.samples['token']}"}
        try:
            with httpx2.Client(base_url=self.url, headers=headers, timeout=300, trust_env=False) as self.http:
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
        started, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([*SECONDKEY, "audit", *arguments], env=self.env, **quiet)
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


def measure_commands(instances):
    table("Command", "Calls", "Seconds", "Rate", "Rate by its own processor time", "Peak MB", "Load")
    for arguments in (["verify"], ["export"], ["export", "--format", "csv"]):
        for each in instances:
            count, unit = (
                (each.samples["events"], "events") if arguments == ["verify"] else (each.calls, "calls")
            )
            seconds, processor, megabytes = each.run(*arguments)
            rates = (f"{count / spent:,.0f} {unit}/s" for spent in (seconds, processor))
            name, load = f"`{' '.join(arguments)}`", f"{os.getloadavg()[0]:.1f}"
            row(name, f"{each.calls:,}", f"{seconds:.0f}", *rates, f"{megabytes:.0f}", load)


def measure(database, sizes, repeats):
    with ExitStack() as stack:
        server = database == "postgresql" and stack.enter_context(Postgres())
        instances = []
        for calls in sizes:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="secondkey-bench-"))
            instances.append(Instance(calls, folder, new_database(server.url) if server else ""))
        print(f"\n## {database}: {sizes[0]:,} / {sizes[1]:,} calls")
        with instances[0].serving(), instances[1].serving():
            measure_searches(*instances, "calls", QUERIES, repeats)
            print(f"\nLoad average: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} processors")
            measure_searches(*instances, "overview", OVERVIEWS, max(2, repeats // 4))
        measure_commands(instances)


def main():
    parser = argparse.ArgumentParser(prog="./dev bench audit", description=__doc__)
    parser.add_argument("--sizes", nargs=2, type=int, default=[100_000, 1_000_000], metavar="CALLS")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="only this one")
    parser.add_argument("--repeats", type=int, default=40, help="of each query at each size")
    options = parser.parse_args()
    for database in [options.database] if options.database else ["sqlite", "postgresql"]:
        measure(database, options.sizes, options.repeats)


if __name__ == "__main__":
    main()
