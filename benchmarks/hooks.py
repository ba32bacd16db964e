"""What `secondkey-hook` adds to an allowed call. docs/benchmarks/scale.md has the method."""

import argparse
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks._load import processor_seconds
from tests.support.coding import Machine
from tests.support.processes import Instance


def timed(server, act, *arguments, **options):
    """Milliseconds by the clock, and of the processor in the hook and the gateway together."""

    def now():
        children = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return time.perf_counter(), children + (processor_seconds(server) if server else 0)

    began = now()
    answer = act(*arguments, **options)
    return [(end - start) * 1000 for start, end in zip(began, now(), strict=True)], answer


def measure(machine, server, rounds):
    """The cases take turns, so that other load falls on all alike."""
    (machine.project / "app.py").write_text("".join(f"line {number}\n" for number in range(1000)))
    cases = {
        "a shell line": ("Bash", {"command": "git status && ls | wc -l"}),
        "a read": ("Read", {"file_path": "app.py"}),
        "an edit": ("Edit", {"file_path": "app.py", "old_string": "line 500\n", "new_string": "changed\n"}),
    }
    times = defaultdict(list)
    for _ in range(rounds):
        times["Python alone"].append(timed(None, subprocess.run, [sys.executable, "-c", ""], check=True)[0])
        for name, (tool, given) in cases.items():
            before, denial = timed(server, machine.before, tool, **given)
            assert denial is None, denial
            after = timed(None, machine.after, {"stdout": "a.py\n" * 50})[0]
            time.sleep(0.4)  # the result is sent while the model thinks
            times[f"before {name}"].append(before)
            times[f"in all, {name}"].append([sum(pair) for pair in zip(before, after, strict=True)])
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder, Instance(Path(folder)) as instance:
        instance.run("init", "--for", "coding")
        key = instance.run("agent", "add", "laptop", "--role", "coding").stdout.strip()
        server = instance.serve("--config", "secondkey.yaml")
        machine = Machine(folder, instance.url, key)
        machine.prompt("Fix the failing test.")
        measure(machine, server, 2)  # to warm it
        for name, each in measure(machine, server, rounds).items():
            clock, processor = zip(*each, strict=True)
            print(
                f"{name:<22}clock: median {statistics.median(clock):4.0f} ms, best {min(clock):4.0f} ms; "
                f"processor: mean {statistics.mean(processor):4.0f} ms"
            )
        server.stop()
        print(f"denied with the gateway stopped: {timed(None, machine.shell, 'ls')[0][0]:.0f} ms")
        with socket.create_server(("127.0.0.1", 0)) as silent:
            machine.env["SECONDKEY_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
            print(f"denied with one that never answers: {timed(None, machine.shell, 'ls')[0][0]:.0f} ms")


if __name__ == "__main__":
    main()
