"""A running guest, as a sandbox."""

import secrets
import time

from sandbox.box import Box, Remains
from sandbox.channel import Channel
from sandbox.errors import Unavailable
from sandbox.profile import Profile
from sandbox.step import Limits, Step
from sandbox.vm.qemu import Qemu

_REHEARSAL = """
import os
def run(args, ctx):
    print(args)
    os.remove(__file__)
    os.rmdir(os.path.dirname(__file__))
    return args
"""


class VirtualMachine(Box):
    def __init__(self, profile: Profile, qemu: Qemu) -> None:
        super().__init__("microvm", profile, Channel(qemu.stream))
        self.qemu = qemu

    def reset(self) -> None:
        """Give the guest the time, and entropy of its own."""
        try:
            self.qemu.control.sendall(time.time_ns().to_bytes(8) + secrets.token_bytes(64))
            if self.qemu.control.recv(100) != b"done\n":
                raise ConnectionError("its first process ended")
        except OSError as error:
            raise self.qemu.failure(error) from error

    def warm_up(self) -> None:
        """An emulator translates code as it first meets it, which takes most of a first call's time."""
        self.rehearse(before_snapshot=False)

    def rehearse(self, *, before_snapshot: bool) -> None:
        version, limits = f"rehearsal_{secrets.token_hex(4)}", Limits(60)
        tool = {"files": {"it.py": _REHEARSAL}, "entry": "it.py", "version": version, "env": {}}
        Step(self, limits).take("setup", {**tool, "before_snapshot": before_snapshot})
        call = {"function": "run", "args": {"a": 1}, "context": {"principal": None}}
        if Step(self, limits).take("call", call).outcome != "ok":
            raise Unavailable("The virtual machine could not run a trial call.")

    def set_paused(self, paused: bool) -> None:
        try:
            self.qemu.execute(("stop" if paused else "cont", {}))
        except OSError as error:
            raise self.qemu.failure(error) from error
        if not paused:
            self.reset()

    def remains(self, *, ended: bool) -> Remains:
        return Remains()

    def destroy(self) -> None:
        self.channel.release()
        self.qemu.end()
