"""What every rung provides."""

import json
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from sandbox.channel import Channel, Header
from sandbox.errors import Unavailable
from sandbox.guest import wire
from sandbox.profile import Profile

# No sandbox is lent after this age, so one of twice the age is an orphan, whoever started it.
MAX_AGE = 12 * 3600
ENVIRONMENT = {"LANG": "C.UTF-8", "MALLOC_ARENA_MAX": "2", "OPENBLAS_NUM_THREADS": "1"}


@cache
def _guest_sources() -> dict[str, str]:
    paths = (path for path in files("sandbox.guest").iterdir() if path.name.endswith(".py"))
    return {f"_runner.{path.name[:-3]}".removesuffix(".__init__"): path.read_text("utf-8") for path in paths}


def runner_arguments() -> list[str]:
    """What follows `python`."""
    return ["-I", "-B", "-u", "-X", "utf8", "-c", _guest_sources()["_runner.boot"]]


@dataclass(frozen=True)
class Remains:
    """What the host, rather than the guest, knows of a sandbox's end."""

    exit_code: int | None = None
    out_of_memory: bool = False


class Box(ABC):
    """One started sandbox, with the runner waiting inside."""

    image = ""

    def __init__(self, isolation: str, profile: Profile, channel: Channel) -> None:
        self.isolation = isolation
        self.profile = profile
        self.channel = channel
        self.born = time.monotonic()
        self.steps = 0
        self.has_run = False  # a call has run here, and not only inspected

    def boot(self, timeout: float, **options: Any) -> Header:
        """Send the runner its code, and wait until it is ready."""
        forwards = self.profile.forwards if self.profile.tunnels and self.isolation != "none" else None
        defaults = {
            "scratch": "/tmp",
            "cgroup": False,
            "tidy": False,
            "packages": False,
            "forwards": forwards,
        }
        first_line = json.dumps({"modules": _guest_sources(), "options": defaults | options})
        self.channel.send_bytes(first_line.encode() + b"\n")
        try:
            frame = self.channel.receive(time.monotonic() + timeout, max_body=0)
        except (EOFError, wire.Garbled):
            frame = None
        if not frame or frame[0]["type"] != "ready":
            said = self.last_words().strip()[-500:] or "it gave no reason"
            raise Unavailable(f"The {self.isolation} sandbox did not start: {said}")
        return frame[0]

    @property
    def usable(self) -> bool:
        return not self.channel.closed and time.monotonic() - self.born < MAX_AGE

    def last_words(self) -> str:
        return self.channel.stderr.decode(errors="replace")

    def over_memory(self) -> bool:
        """Asked often, of rungs where the kernel keeps no total."""
        return False

    @abstractmethod
    def remains(self, *, ended: bool) -> Remains:
        """Raises Unavailable if whatever ran the sandbox has itself gone."""

    @abstractmethod
    def destroy(self) -> None:
        """End every process and remove every trace. May block; never raises."""


class Rung(ABC):
    @abstractmethod
    def check(self) -> None:
        """Raises Missing if this rung is not set up here. Cheap after the first time."""

    def image_for(self, profile: Profile) -> str:
        """The id of the image that a sandbox started now would have."""
        return ""

    @abstractmethod
    def start(self, profile: Profile) -> Box: ...
