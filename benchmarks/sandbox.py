"""Whole REST calls to a sandboxed tool, beside llm-sandbox. docs/benchmarks/sandbox.md has the method."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from docker.errors import NotFound

from sandbox.docker.images import ensure_default_image
from sandbox.errors import Missing
from sandbox.profile import Profile, Settings
from sandbox.rungs.ladder import Ladder
from tests.support.clients import AgentClient
from tests.support.docker import running_engine
from tests.support.images import image_with
from tests.support.processes import Instance

PEER = "llm-sandbox[docker]==0.3.46"
COMPARED = (
    ("container, warm", "llm-sandbox, reused container"),
    ("container, cold", "llm-sandbox, cold"),
    ("microvm, restored", "microvm, boot"),
    ("microvm, restored", "container, cold"),
    ("microvm, warm", "container, warm"),
)
# What llm-sandbox expects of an image. Both sides then run the same one.
PEER_LINKS = {"sandbox/.sandbox-venv/bin/python": "/usr/local/bin/python3"}
_runs = count()


@contextmanager
def peer(folder, image):
    uv, python = Path(sys.executable).with_name("uv"), folder / "bin" / "python"
    subprocess.run([uv, "-q", "venv", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [uv, "-q", "pip", "install", "--python", python, PEER],
        env={"UV_SYSTEM_CERTS": "1", **os.environ},
        check=True,
    )
    command = [python, "-I", Path(__file__).with_name("_llm_sandbox.py"), image]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(mode):
            print(mode, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield run


@contextmanager
def gateway(folder, image, rungs, pool):
    places = {
        "SECONDKEY_SANDBOX_IMAGE": image,
        "SECONDKEY_MICROVM_SNAPSHOTS": str(folder.parent / "snapshots"),
    }
    with Instance(folder, SECONDKEY_SANDBOX_POOL=str(pool), **places) as instance:
        tools = {
            rung: {"effect": "read", "python": "tool.py", "sandbox": {"isolation": rung}} for rung in rungs
        }
        catalog = {"version": 1, "tools": tools, "rules": [{"name": "all", "then": "allow"}]}
        (folder / "secondkey.yaml").write_text(json.dumps(catalog))
        (folder / "tool.py").write_text("def run(args, ctx):\n    print(1)\n    return 1\n")
        agent = AgentClient(instance.url, instance.run("agent", "add", "bench").stdout.strip())
        instance.serve("--config", "secondkey.yaml")

        def call(rung):
            began = time.perf_counter()
            answer = agent.call(rung, on_behalf_of=None, run=f"run-{next(_runs)}")
            assert answer["data"] == 1, answer
            return time.perf_counter() - began

        yield call


def boot(ladder, image):
    """Making a snapshot, and the private memory of a clone that has served a call."""
    profile, began = Profile("microvm", image=image), time.perf_counter()
    ladder.build(profile, print, again=True)
    seconds, box = time.perf_counter() - began, ladder.rung_for(profile).start(profile)
    box.warm_up()
    pid = box.qemu.process.pid
    qemu = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
    private = re.search(r"Anonymous: +(\d+)", Path(f"/proc/{qemu}/smaps_rollup").read_text())
    box.destroy()
    print(f"A clone has {int(private[1]) // 1024} MB of its own")
    return seconds


def bare_docker(api, image):
    """As little as Docker can be asked for: no limits, no stream and no gateway."""
    host = api.create_host_config(auto_remove=True, network_mode="none")
    made = api.create_container(
        image, ["python3", "-I", "-S", "-c", "print(1)"], host_config=host, network_disabled=True
    )
    api.start(made)
    with suppress(NotFound):
        api.wait(made, condition="removed")


def settle(api):
    """Until no container is starting or ending, so that no one pays for another's refill or clean-up."""
    before, now = None, set()
    while now != before or any(state != "running" for _, state in now):
        time.sleep(0.3)
        before, now = now, {(each["Id"], each["State"]) for each in api.containers(all=True)}


def in_turn(api, paths, rounds):
    """Each path's times. They take turns, so that the machine's load falls on all alike."""
    samples = {name: [] for name in paths}
    for number in range(rounds + 1):
        for name, path in paths.items():
            settle(api)
            samples[name] += [path()][:number]  # the first round only warms up
    return samples


def rate(act, seconds, callers):
    def keep_calling(_):
        done = 0
        while time.perf_counter() < began + seconds:
            act()
            done += 1
        return done

    began = time.perf_counter()
    with ThreadPoolExecutor(callers) as threads:
        return sum(threads.map(keep_calling, range(callers))) / (time.perf_counter() - began)


def report(samples, rates):
    print(f"\n| {'Path':32} | p50 ms | least | most |\n|---|---|---|---|")
    for name, times in samples.items():
        figures = (f"{pick(times) * 1000:5.0f}" for pick in (statistics.median, min, max))
        print(f"| {name:32} | {' | '.join(figures)} |")
    print()
    for ours, theirs in COMPARED:
        if ours in samples:
            ratio = statistics.median(samples[ours]) / statistics.median(samples[theirs])
            print(f"{ours} / {theirs}: {ratio:.3f}")
    for rung, calls in rates.items():
        print(f"{rung}, pool drained: {calls:.1f} calls a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=5, help="of sustained calls for each rung")
    options, load = parser.parse_args(), os.getloadavg()[0]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="secondkey-bench-")))
        api = stack.enter_context(running_engine()).api
        image = image_with(api, ensure_default_image(), "mkdir", "echo", links=PEER_LINKS)
        stack.callback(api.remove_image, image, force=True)
        rungs = ["container", *["gvisor"] * ("runsc" in api.info()["Runtimes"])]
        ladder, machines = Ladder(Settings("bench", microvm_snapshots=str(folder / "boots"))), ["microvm"]
        try:
            ladder.rungs["microvm"].check()
        except Missing as error:
            machines = []
            print(f"No virtual machines: {error}")
        theirs = stack.enter_context(peer(folder / "peer", image))
        warm, cold = (
            stack.enter_context(gateway(folder / str(pool), image, rungs + machines, pool)) for pool in (2, 0)
        )
        paths = {
            "container, warm": lambda: warm("container"),
            "llm-sandbox, reused container": lambda: theirs("pool"),
            "container, cold": lambda: cold("container"),
            "llm-sandbox, cold": lambda: theirs("cold"),
            "llm-sandbox, cold, tuned": lambda: theirs("tuned"),
        }
        if machines:
            paths |= {"microvm, warm": lambda: warm("microvm"), "microvm, restored": lambda: cold("microvm")}
        samples = in_turn(api, paths, options.rounds)
        if machines:
            samples["microvm, boot"] = [boot(ladder, image)]
        if "gvisor" in rungs:  # apart, because its guest is still starting when Docker calls it running
            samples |= in_turn(api, {"gvisor, warm": lambda: warm("gvisor")}, options.rounds)
        rates = {
            rung: rate(lambda rung=rung: warm(rung), options.seconds, callers=4) for rung in rungs + machines
        }
        rates["bare Docker"] = rate(lambda: bare_docker(api, image), options.seconds, callers=4)
    print(f"{os.cpu_count()} processors; load average {load:.1f} before and {os.getloadavg()[0]:.1f} after")
    report(samples, rates)


if __name__ == "__main__":
    main()
