"""The `microvm` rung, where no Docker runtime is named for it."""

import logging
import os
import platform
import stat
import sys
import threading
import time
from functools import lru_cache
from pathlib import Path

import platformdirs

from sandbox.box import Box, Rung
from sandbox.docker import images
from sandbox.docker.engine import connect
from sandbox.errors import Busy, Missing, Unavailable
from sandbox.packages import Progress
from sandbox.profile import Profile, Settings
from sandbox.rungs.local import check_bubblewrap
from sandbox.vm import snapshots
from sandbox.vm.kernel import find_kernel
from sandbox.vm.machine import VirtualMachine
from sandbox.vm.qemu import KVM, find_qemu
from sandbox.vm.snapshots import Damaged, Recipe, Snapshot

logger = logging.getLogger(__name__)

BOOT_SECONDS = {"kvm": 30, "tcg": 180}
ACCELERATORS = {"kvm": "QEMU with KVM", "tcg": "QEMU emulation"}
EMULATED = "runs in an emulated virtual machine, which is a weaker boundary than one with KVM"


class Microvm(Rung):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store = Path(
            settings.microvm_snapshots or platformdirs.user_cache_path("secondkey") / "snapshots"
        )
        self._accel = "" if settings.microvm_accel == "auto" else settings.microvm_accel
        self._loaded = lru_cache(maxsize=8)(Snapshot)
        self._loading, self._trying = threading.Lock(), threading.Lock()

    def check(self) -> None:
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            raise Missing("QEMU serves only on x86-64 Linux. Name a runtime in SECONDKEY_MICROVM_RUNTIME.")
        find_qemu()
        check_bubblewrap()
        find_kernel(self.settings.microvm_kernel)

    def stands_in_for(self, profile: Profile) -> bool:
        return not profile.mounts and self.accel == "kvm"

    @property
    def accel(self) -> str:
        with self._trying:
            if not self._accel:
                self._accel = "kvm" if _may_use_kvm() and self._boots_with_kvm() else "tcg"
        return self._accel

    def describe(self) -> str:
        kernel = find_kernel(self.settings.microvm_kernel).version
        weaker = ", which is weaker than KVM and serves only tools that name it" * (self.accel == "tcg")
        return f"{ACCELERATORS[self.accel]}{weaker}; kernel {kernel}"

    def image_for(self, profile: Profile) -> str:
        return _identity(self._recipe(profile, self.accel))

    def build(self, profile: Profile, progress: Progress, *, again: bool) -> str:
        images.build(connect(), profile.image, profile.requirements, progress, again=again)
        recipe, began = self._recipe(profile, self.accel), time.monotonic()
        if self._snapshot(recipe, again=again)[1]:
            seconds = time.monotonic() - began
            progress(f"Booted {recipe.kernel.version} in {seconds:.1f} s ({ACCELERATORS[recipe.accel]})")
        return recipe.name

    def start(self, profile: Profile) -> Box:
        return self._start(profile, self._recipe(profile, self.accel))

    def _start(self, profile: Profile, recipe: Recipe) -> Box:
        snapshot, was_booted = self._snapshot(recipe)
        box = VirtualMachine(profile, snapshot.restore(self.settings.start_seconds))
        box.image, box.openings = _identity(recipe), (EMULATED,) * (recipe.accel == "tcg")
        box.started = "cold" if was_booted else "restored"
        try:
            box.reset()
        except BaseException:
            box.destroy()
            raise
        return box

    def _snapshot(self, recipe: Recipe, *, again: bool = False) -> tuple[Snapshot, bool]:
        """And whether it had to be made."""
        was_booted = snapshots.ensure(self._store, recipe, BOOT_SECONDS[recipe.accel], again=again)
        try:
            with self._loading:  # or a burst of first calls would each read a copy into memory
                return self._loaded(self._store / recipe.name), was_booted
        except Damaged as error:
            if was_booted:
                raise
            logger.warning("%s. It is made again.", error)
        return self._snapshot(recipe, again=True)

    def _recipe(self, profile: Profile, accel: str) -> Recipe:
        if profile.mounts:
            raise Missing("A QEMU guest shares no folder with the host, so its tool can have no `mounts`.")
        engine = connect(self.settings.start_seconds)
        image = images.find(engine, profile.image, profile.requirements)
        lent = images.default_image(engine)["Id"] if profile.lend_python else ""
        kernel = find_kernel(self.settings.microvm_kernel)
        return Recipe(engine, image, lent, kernel, accel, profile)

    def _boots_with_kvm(self) -> bool:
        recipe = self._recipe(profile := Profile("microvm"), "kvm")
        try:
            self._start(profile, recipe).destroy()
        except (Missing, Busy):
            raise
        except Unavailable as error:
            logger.warning("No guest boots with KVM, so virtual machines are emulated. %s", error)
            return False
        return True


def _may_use_kvm() -> bool:
    """Root's QEMU runs as nobody, in the device's group."""
    return os.access(KVM, os.R_OK | os.W_OK) and bool(os.geteuid() or KVM.stat().st_mode & stat.S_IWGRP)


def _identity(recipe: Recipe) -> str:
    """What an approval binds."""
    return f"{ACCELERATORS[recipe.accel]}; image {recipe.image['Id']}; kernel sha256:{recipe.kernel.hash}"
