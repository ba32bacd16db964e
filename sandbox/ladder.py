"""Choosing a rung. A stronger one may serve a weaker request, never the reverse."""

from sandbox.box import Rung
from sandbox.containers import Docker
from sandbox.errors import Missing, Unavailable
from sandbox.local import Bubblewrap, Unconfined
from sandbox.profile import LADDER, Profile, Settings
from sandbox.reaper import Reaper


class Ladder:
    def __init__(self, settings: Settings) -> None:
        self.reaper = Reaper(settings.instance)
        runtimes = {"container": "", "gvisor": settings.gvisor_runtime, "microvm": settings.microvm_runtime}
        self.rungs: dict[str, Rung] = {"none": Unconfined(settings), "process": Bubblewrap(settings)}
        self.rungs |= {
            name: Docker(name, runtime, settings, self.reaper) for name, runtime in runtimes.items()
        }

    def rung_for(self, profile: Profile) -> Rung:
        """The preferred rung, or the least that is set up. If it then fails to start, no other is tried."""
        least = LADDER.index(profile.isolation)
        preferred = max(least, LADDER.index(profile.prefer or profile.isolation))
        reasons: dict[str, Unavailable] = {}
        for name in (*LADDER[preferred:], *reversed(LADDER[least:preferred])):
            if name in reasons:
                continue
            try:
                self.rungs[name].check()
            except Missing as error:
                reasons[name] = error
            except Unavailable as error:  # the engine, which is not worth waiting for once for each rung
                reasons |= dict.fromkeys(LADDER[LADDER.index("container") :], error)
            else:
                return self.rungs[name]
        raise reasons[profile.isolation]

    def best(self) -> str:
        """The strongest of the rungs that need no setting up: what a first configuration should name."""
        for name in ("container", "process"):
            try:
                self.rungs[name].check()
            except Unavailable:
                continue
            return name
        return "none"
