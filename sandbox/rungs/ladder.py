"""Choosing a rung. A stronger one may serve a weaker request, never the reverse."""

from sandbox.box import Rung
from sandbox.docker import images
from sandbox.docker.containers import Docker
from sandbox.docker.engine import connect
from sandbox.docker.reaper import Reaper
from sandbox.errors import Missing, Unavailable
from sandbox.packages import Progress
from sandbox.profile import LADDER, Profile, Settings
from sandbox.rungs.local import Bubblewrap, Unconfined
from sandbox.vm.rung import Microvm


class Ladder:
    def __init__(self, settings: Settings) -> None:
        self.reaper = Reaper(settings.instance)
        runtimes = {"container": "", "gvisor": settings.gvisor_runtime, "microvm": settings.microvm_runtime}
        self.rungs: dict[str, Rung] = {"none": Unconfined(settings), "process": Bubblewrap(settings)}
        self.rungs |= {
            name: Docker(name, runtime, settings, self.reaper) for name, runtime in runtimes.items()
        }
        if not settings.microvm_runtime:
            self.rungs["microvm"] = Microvm(settings)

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
                if name == profile.isolation or self.rungs[name].stands_in_for(profile):
                    return self.rungs[name]
            except Missing as error:
                reasons[name] = error
            except Unavailable as error:  # the engine, which is not worth waiting for once for each rung
                reasons |= dict.fromkeys(LADDER[LADDER.index("container") :], error)
        raise reasons[profile.isolation]

    def build(self, profile: Profile, progress: Progress, *, again: bool) -> str:
        """Make what the profile needs on the rung that will serve it. Gives its id, if it needs anything."""
        if profile.isolation in ("none", "process"):
            if not profile.requirements:
                return ""
            if isinstance(rung := self.rung_for(profile), Bubblewrap):
                return rung.build(profile, progress, again=again)
        if profile.isolation == "microvm" and isinstance(rung := self.rung_for(profile), Microvm):
            return rung.build(profile, progress, again=again)
        return images.build(connect(), profile.image, profile.requirements, progress, again=again)

    def best(self) -> str:
        """The strongest of the rungs that need no setting up: what a first configuration should name."""
        for name in ("container", "process"):
            try:
                self.rungs[name].check()
            except Unavailable:
                continue
            return name
        return "none"
