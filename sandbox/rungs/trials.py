"""Trying a rung's confinement and limits for real, with small bounded programs."""

import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sandbox.box import Rung
from sandbox.profile import MB, Profile
from sandbox.step import Limits, Step

_SOURCE = """
import os, socket, time

def confined(args, ctx):
    assert not os.path.exists(args["file"]), "it can see the host's files"
    assert socket.socket().connect_ex(("127.0.0.1", args["port"])), "it can reach the host's network"
    assert os.getuid() != 0, "it runs as root"
    assert not os.access("/usr", os.W_OK) and not os.access("/", os.W_OK), "it can write outside its scratch"

def memory(args, ctx):
    return len(b"x" * 300_000_000)

def pids(args, ctx):
    for _ in range(40):
        if os.fork() == 0:
            time.sleep(60)
            os._exit(0)

def disk(args, ctx):
    with open("file", "wb") as file:
        file.write(b"x" * 16_000_000)

def output(args, ctx):
    print("x" * 2_000_000)

def timeout(args, ctx):
    time.sleep(60)

def cpu(args, ctx):
    while time.process_time() < 10:
        pass

def share(args, ctx):
    began, used = time.monotonic(), time.process_time()
    while time.monotonic() - began < 1:
        pass
    assert time.process_time() - used < 0.75, "it had more than its half of a processor"
"""
_LIMITS = Limits(timeout=30, output=MB)


@dataclass(frozen=True)
class Trial:
    label: str
    function: str
    expected: str
    limits: Limits = _LIMITS
    rungs: tuple[str, ...] = ("none", "process", "container", "gvisor", "microvm")


_ISOLATING = ("process", "container", "gvisor", "microvm")
TRIALS = (
    Trial("files and network", "confined", "ok", rungs=_ISOLATING),
    Trial("timeout", "timeout", "timeout", replace(_LIMITS, timeout=0.2)),
    Trial("memory", "memory", "memory"),
    Trial("pids", "pids", "pids", rungs=_ISOLATING),
    # Another kernel counts time that it was not given as time used, so only a container can tell.
    Trial("cpus", "share", "ok", rungs=("container",)),
    Trial("cpu_time", "cpu", "cpu", replace(_LIMITS, cpu_time=0.5)),
    Trial("disk", "disk", "disk", rungs=_ISOLATING),
    Trial("output", "output", "output"),
)


def try_rung(isolation: str, rung: Rung) -> Iterator[tuple[str, str]]:
    """Each trial's label, and what went wrong, if anything. Raises Unavailable if no sandbox starts."""
    rung.check()
    with tempfile.NamedTemporaryFile() as file, socket.create_server(("127.0.0.1", 0)) as listener:
        args = {"file": file.name, "port": listener.getsockname()[1]}
        for trial in TRIALS:
            if isolation in trial.rungs:
                profile = Profile(
                    isolation, pids=16, disk=4 * MB, cpus=0.5 if trial.function == "share" else 1
                )
                yield trial.label, _fault(trial, rung, profile, args)


def _fault(trial: Trial, rung: Rung, profile: Profile, args: dict[str, object]) -> str:
    box = rung.start(profile)
    try:
        setup = {"files": {"trial.py": _SOURCE}, "entry": "trial.py", "version": "trial", "env": {}}
        Step(box, _LIMITS).take("setup", setup)
        call = {"function": trial.function, "args": args, "context": {"principal": None}}
        reply = Step(box, trial.limits).take("call", call)
    finally:
        box.destroy()
    if reply.outcome == trial.expected:
        return ""
    if reply.outcome == "raised":
        return reply.body.decode(errors="replace").strip().splitlines()[-1].removeprefix("AssertionError: ")
    return "the limit did not hold" if reply.outcome == "ok" else f"the trial ended as `{reply.outcome}`"
