"""Mixed calls against an upstream that keeps a ledger, while every part is killed at seeded moments.

Exits non-zero if a guarantee was broken. docs/benchmarks/chaos.md has the method.
"""

import argparse
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from benchmarks._chaos_bank import READS, Bank, Books
from benchmarks._chaos_checks import gather, violations
from benchmarks._chaos_clients import Clients, plan_requests
from tests.support.deployment import Deployment, can_scale
from tests.support.docker import can_start_an_engine
from tests.support.postgres import postgres_programs

CLIENTS = 16
CALLS_FOR_EACH_KILL = 100
LONGEST_OUTAGE = 1.5
# A short lease, so that a run is not spent waiting for the dead to be noticed.
SETTINGS = {"SECONDKEY_LEASE_SECONDS": "4", "SECONDKEY_SANDBOX_POOL": "1"}


class Killer:
    """Kills a part as certain requests are sent. Outages of different parts may overlap."""

    def __init__(self, parts, requests, seed, every):
        dice, calls = random.Random(f"{seed} kills"), sum(map(len, requests))
        rounds = max(1, round(calls / every / len(parts)))
        names = [name for _ in range(rounds) for name in dice.sample(sorted(parts), len(parts))]
        moments = sorted(dice.sample(range(len(requests) // 20, len(requests)), len(names)))
        self._plan = {
            at: (name, dice.uniform(0, LONGEST_OUTAGE)) for at, name in zip(moments, names, strict=True)
        }
        self._parts, self._down = parts, {name: threading.Lock() for name in parts}
        self._restarts, self._pool = [], ThreadPoolExecutor(len(parts))
        self.kills = Counter()

    def reached(self, number):
        if number in self._plan:
            name, seconds = self._plan[number]
            self._down[name].acquire()  # until it is back from its last death
            self._restarts.append(self._pool.submit(self._strike, name, seconds))

    def finish(self):
        """The restarts that failed. They are faults, but must not cost a long run its evidence."""
        self._pool.shutdown()
        return [f"A restart failed: {each.exception()}" for each in self._restarts if each.exception()]

    def _strike(self, name, seconds):
        try:
            self._parts[name].kill()
            self.kills[name.split()[0]] += 1
            time.sleep(seconds)
            self._parts[name].start()
        finally:
            self._down[name].release()


def run(folder, *, size, calls, seed, docker=True, kill_every=CALLS_FOR_EACH_KILL, simple=0):
    """The evidence, and the run's figures."""
    sql = bool(postgres_programs())
    requests = plan_requests(calls, seed, sandboxed=docker, sql=sql, simple=simple)
    deployment = Deployment(folder, scaled=size == "scaled", docker=docker, durable=True, **SETTINGS)
    with Bank(seed) as bank, Books() if sql else nullcontext() as books, deployment:
        deployment.guard(
            bank.catalog(folder, sandboxed=docker, sql=sql), bank.token, BOOKS=books.secret if sql else "none"
        )
        if docker:
            deployment.run("sandbox", "build")
        deployment.start()
        clients, killer = Clients(deployment.webs), Killer(deployment.parts, requests, seed, kill_every)

        def send(number):
            killer.reached(number)
            clients.see_through(requests[number])

        started, pool = time.monotonic(), ThreadPoolExecutor(min(CLIENTS, calls // 10))
        try:
            list(pool.map(send, range(len(requests))))
        finally:
            pool.shutdown(cancel_futures=True)
            clients.surprises += killer.finish()
        seconds = time.monotonic() - started
        intents = [intent for request in requests for intent in request]
        evidence = gather(deployment, intents, bank.ledger + (books.ledger if sql else []), clients.surprises)
    figures = {"Seconds": round(seconds), "Kills": killer.kills, "Requests sent again": clients.retries}
    return evidence, figures | _tally(evidence)


def _tally(evidence):
    effects, statuses = evidence.effects_by_mark(), evidence.statuses
    events = [event for each in evidence.events.values() for event in each]
    unknown = [intent for intent in evidence.intents if statuses.get(intent.call) == "unknown"]
    errors = [(event.kind, event.payload["error"]["code"]) for event in events if event.payload.get("error")]
    sandboxed = [statuses.get(intent.call) for intent in evidence.intents if "python" in intent.tool]
    in_sql = [statuses.get(intent.call) for intent in evidence.intents if "sql" in intent.tool]
    return {
        "Calls": Counter("reads" if intent.tool in READS else "writes" for intent in evidence.intents),
        "Statuses": Counter(statuses.values()),
        "Of which sandboxed": Counter(sandboxed),
        "Of which SQL": Counter(in_sql),
        "Errors": Counter(code for kind, code in errors if kind == "call.finished"),
        "Votes": sum(event.kind == "call.voted" for event in events),
        "Of which on a plan": sum(
            each.kind == "call.voted" and bool(each.payload["plan"]) for each in events
        ),
        "Effects in the ledger": len(evidence.ledger),
        "Attempts repeated after a lost process": errors.count(("call.retried", "worker_lost")),
        "Unknown writes": Counter("happened" if effects[intent.mark] else "did not" for intent in unknown),
    }


def report(evidence, figures):
    """Print it all, and say whether every requirement held."""
    for name, value in figures.items():
        counts = isinstance(value, Counter) and ", ".join(f"{key} {n:,}" for key, n in value.most_common())
        print(f"  {name}: {counts or value or 0}")
    found = violations(evidence)
    for name, faults in found.items():
        print(f"  {name}: {f'BROKEN {len(faults)} times' if faults else 'held'}")
        for fault in faults[:10]:
            print(f"      {fault}")
    return not any(found.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=5000)
    parser.add_argument("--simple", type=int, default=0, help="how many of them are single and never held")
    parser.add_argument("--size", choices=["scaled", "embedded"], help="by default, one and then the other")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kill-every", type=int, default=CALLS_FOR_EACH_KILL, metavar="CALLS")
    parser.add_argument("--no-docker", action="store_true", help="leave out the engine and sandboxed calls")
    options = parser.parse_args()
    if not 0 <= options.simple <= options.calls - 20:
        parser.error("--calls must be at least 20 more than --simple")
    if not (options.no_docker or can_start_an_engine()):
        parser.error("a Docker engine of its own needs root and dockerd; or pass --no-docker")
    if options.size != "embedded" and not can_scale():
        parser.error("the scaled size needs PostgreSQL's server programs and redis-server")
    for size in [options.size] if options.size else ["scaled", "embedded"]:
        folder = Path(tempfile.mkdtemp(prefix="secondkey-chaos-"))
        print(f"The {size} size, {options.calls:,} calls, seed {options.seed}", flush=True)
        chosen = {name: getattr(options, name) for name in ("calls", "simple", "seed", "kill_every")}
        if not report(*run(folder, size=size, docker=not options.no_docker, **chosen)):
            sys.exit(f"Each process's log is in {folder}.")
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
