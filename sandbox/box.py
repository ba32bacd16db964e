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

# No sandbox is lent after either. Its age leaves out the time that its run waits for a person.
MAX_AGE, MAX_LIFE = 12 * 3600, 7 * 86400
ENVIRONMENT = {"LANG": "C.UTF-8", "MALLOC_ARENA_MAX": "2", "OPENBLAS_NUM_THREADS": "1"}


@cache
def guest_sources() -> dict[str, str]:
    paths = (path for path in files("sandbox.guest").iterdir() if path.name.endswith(".py"))
    return {f"_runner.{path.name[:-3]}".removesuffix(".__init__"): path.read_text("utf-8") for path in paths}


def runner_arguments() -> list[str]:
    """What follows `python`."""
    return ["-I", "-B", "-u", "-X", "utf8", "-c", guest_sources()["_runner.boot"]]


@dataclass(frozen=True)
class Remains:
    """What the host, rather than the guest, knows of a sandbox's end."""

    exit_code: int | None = None
    out_of_memory: bool = False


class Box(ABC):
    """One started sandbox, with the runner waiting inside."""

    image = ""
    started = "cold"
    openings: tuple[str, ...] = ()  # ways in which it is weaker than its rung's name suggests

    def __init__(self, isolation: str, profile: Profile, channel: Channel) -> None:
        self.isolation = isolation
        self.profile = profile
        self.channel = channel
        self.born = time.monotonic()
        self.waited = 0.0
        self.waiting_since: float | None = None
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
        first_line = json.dumps({"modules": guest_sources(), "options": defaults | options})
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
        now = time.monotonic()
        age = (self.waiting_since or now) - self.born - self.waited
        return not self.channel.closed and age < MAX_AGE and now - self.born < MAX_LIFE

    def set_waiting(self, waiting: bool) -> None:
        """Raises Unavailable if it has gone."""
        self.set_paused(waiting)
        now = time.monotonic()
        self.waited += now - (self.waiting_since or now)
        self.waiting_since = now if waiting else None

    def last_words(self) -> str:
        return self.channel.stderr.decode(errors="replace")

    def over_memory(self) -> bool:
        """Asked often, of rungs where the kernel keeps no total."""
        return False

    def warm_up(self) -> None:  # noqa: B027 - most have nothing to gain
        """Called when it is started ahead of need."""

    def set_paused(self, paused: bool) -> None:  # noqa: B027 - not every rung can
        """Raises Unavailable if it has gone."""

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

    def stands_in_for(self, profile: Profile) -> bool:
        """Whether it may serve a profile that asks for a weaker rung."""
        return True

    def describe(self) -> str:
        """For `doctor`, if there is more to say than its name."""
        return ""

    def image_for(self, profile: Profile) -> str:
        """The id of the image that a sandbox started now would have."""
        return ""

    @abstractmethod
    def start(self, profile: Profile) -> Box: ...
