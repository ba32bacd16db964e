"""The rungs that Docker runs: `container`, `gvisor`, and `microvm` where a VM runtime is named."""

import json
import socket
import time
from contextlib import suppress
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from sandbox.box import ENVIRONMENT, Box, Remains, Rung, runner_arguments
from sandbox.channel import Channel
from sandbox.docker import images
from sandbox.docker.engine import Engine, connect, engine_errors
from sandbox.docker.lent_python import lend_python
from sandbox.docker.reaper import Reaper
from sandbox.errors import Missing, Unavailable
from sandbox.profile import MB, Profile, Settings

LIMITS = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU"}
NOT_VIRTUAL_MACHINES = ("runc", "crun", "runsc", "youki", "sysbox")
PODMAN_SCRATCH = ("/run", "/var/tmp")  # which it would make writable, with no limit
LEAVING_SECONDS = 1
GVISOR_MEMORY = 32 * MB  # its own kernel is charged to the container


class Container(Box):
    def __init__(self, rung: "Docker", engine: Engine, profile: Profile, name: str, image: str) -> None:
        self.rung, self.engine, self.name, self.image = rung, engine, name, image
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._attachment = engine.api.attach_socket(name, streams)
        stream: socket.socket = getattr(self._attachment, "_sock", self._attachment)
        super().__init__(rung.isolation, profile, Channel(stream, multiplexed=True))

    def remains(self, *, ended: bool) -> Remains:
        """From the engine's events, because the container removes itself."""
        deadline = time.monotonic() + 3
        while True:
            events = self._events()
            out_of_memory = "oom" in events
            if not ended:
                return Remains(None, out_of_memory)
            if "kill" in events and not out_of_memory:
                raise Unavailable("The engine stopped the container.")
            if "die" in events:
                return Remains(int(events["die"].get("exitCode", 0)), out_of_memory)
            if time.monotonic() > deadline:
                raise Unavailable("The connection to the container was lost.")
            time.sleep(0.03)

    def set_paused(self, paused: bool) -> None:
        with engine_errors():
            if paused:
                self.engine.api.pause(self.name)
            elif self.engine.api.inspect_container(self.name)["State"]["Paused"]:  # a sweep may have woken it
                self.engine.api.unpause(self.name)

    def _events(self) -> dict[str, dict[str, str]]:
        api = self.engine.api
        with engine_errors():
            # The SDK's own call for this has no timeout. The engine's clock may differ from ours.
            now = datetime.fromisoformat(self.engine.info(fresh=True)["SystemTime"]).timestamp()
            now += 0.3 * self.engine.is_podman  # which stops reading its log as soon as `until` has passed
            query = {"since": "1", "until": f"{now:.6f}", "filters": json.dumps({"container": [self.name]})}
            answer = api.get(f"{api.base_url}/v{api.api_version}/events", params=query, timeout=api.timeout)
            answer.raise_for_status()
            events = [json.loads(line) for line in answer.text.splitlines()]
        return {event["Action"]: event["Actor"]["Attributes"] for event in events}

    def destroy(self) -> None:
        self.channel.release()
        # The SDK's response first, or it would later try to flush a closed socket, and print the error.
        getattr(self._attachment, "_response", self._attachment).close()
        self._attachment.close()
        # It leaves as its stdin ends, which costs the engine less than a kill. With no stream it can
        # reach nothing, except what is mounted.
        if not self.profile.mounts and self._has_left():
            self.rung.reaper.forget(self.name)
        else:
            self.rung.reaper.remove(self.engine, self.name)

    def _has_left(self) -> bool:
        with suppress(Unavailable), engine_errors():
            self.engine.api.wait(self.name, timeout=LEAVING_SECONDS, condition="removed")
            return True
        return False


class Docker(Rung):
    def __init__(self, isolation: str, runtime: str, settings: Settings, reaper: Reaper) -> None:
        self.isolation = isolation
        self.runtime = runtime
        self.settings = settings
        self.reaper = reaper

    def _engine(self) -> Engine:
        return connect(self.settings.start_seconds)

    def check(self) -> None:
        info = self._engine().info()
        # Rootless Podman reports the machine's controllers, and then ignores the limits that it cannot set.
        is_rootless = "name=rootless" in (info.get("SecurityOptions") or ())
        is_delegated = (info.get("CgroupVersion"), info.get("CgroupDriver")) == ("2", "systemd")
        can_limit = is_delegated or not is_rootless
        if unenforced := [name for key, name in LIMITS.items() if not (can_limit and info.get(key))]:
            raise Missing(
                f"This Docker engine cannot limit {' or '.join(unenforced)}. "
                "A rootless one needs cgroup v2, with cpu, memory and pids delegated by systemd."
            )
        if self.isolation == "container":
            return
        if self._engine().is_podman:
            raise Missing(f"Podman cannot be told which runtime to use, so {self.isolation} needs Docker.")
        if self.runtime not in info["Runtimes"]:
            raise Missing(f"Docker has no runtime named {self.runtime}. Add it to `runtimes` in daemon.json.")
        program = PurePosixPath(info["Runtimes"][self.runtime].get("path") or self.runtime).name
        if self.isolation == "microvm" and any(name in program for name in NOT_VIRTUAL_MACHINES):
            raise Missing(
                f"The runtime {self.runtime} runs {program}, which does not start a virtual machine."
            )

    def image_for(self, profile: Profile) -> str:
        return str(self._image(profile)["Id"])

    def _image(self, profile: Profile) -> dict[str, Any]:
        return images.find(self._engine(), profile.image, profile.requirements)

    def start(self, profile: Profile) -> Box:
        engine, image = self._engine(), self._image(profile)
        config = self._config(engine, profile, image)
        name, box = self.reaper.new_name(), None
        try:
            with engine_errors():
                engine.api.create_container_from_config(config, name)
                box = Container(self, engine, profile, name, image["Id"])
                engine.api.start(name)
            self._boot(box)
        except BaseException:
            if box:
                box.channel.release()
            self.reaper.abandon(name)
            raise
        return box

    def _boot(self, box: Container) -> None:
        shares_kernel = self.isolation == "container"
        # Under runc the kernel would count every container's processes against this rlimit, as one user's.
        rlimits = {"RLIMIT_CORE": 0} | ({} if shares_kernel else {"RLIMIT_NPROC": box.profile.pids})
        packages = bool(box.profile.requirements)
        ready = box.boot(
            self.settings.start_seconds, cgroup=shares_kernel, packages=packages, rlimits=rlimits
        )
        if not shares_kernel and ready.get("kernel") == box.engine.info()["KernelVersion"]:
            raise Missing(
                f"The runtime {self.runtime} ran on the host's kernel, so it is not {self.isolation}."
            )

    def _config(self, engine: Engine, profile: Profile, image: dict[str, Any]) -> dict[str, Any]:
        host = self._host_config(profile, image)
        python = ["python3"]
        if profile.lend_python:
            python, volume = lend_python(engine)
            host["Mounts"].append(volume)
        return {
            "Image": image["Id"],
            "Entrypoint": python,
            "Cmd": runner_arguments(),
            "Env": [f"{name}={value}" for name, value in ENVIRONMENT.items()],
            "User": "65534:65534",
            "WorkingDir": "/",
            "Hostname": "sandbox",
            "Labels": self.reaper.labels,
            "Healthcheck": {"Test": ["NONE"]},
            "StopSignal": "SIGKILL",
            # With these, and AutoRemove, a container whose worker has died ends and removes itself.
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
            # Halves the time to start, but leaves out the /etc/hosts that tunnels need.
            "NetworkDisabled": not profile.tunnels,
            "HostConfig": host,
        }

    def _host_config(self, profile: Profile, image: dict[str, Any]) -> dict[str, Any]:
        gvisor = self.isolation == "gvisor"
        memory = profile.memory + gvisor * GVISOR_MEMORY
        # A volume that the image declares would be writable disk with no limit.
        covered = {*(image["Config"].get("Volumes") or ()), *(PODMAN_SCRATCH * self._engine().is_podman)}
        covered -= {mount.target for mount in profile.mounts}
        scratch = f"rw,exec,nosuid,nodev,mode=1777,size={profile.disk}"
        return {
            "Runtime": self.runtime,
            "AutoRemove": True,
            "NetworkMode": "none",
            "ExtraHosts": [f"{name}:{address}" for name, address in profile.hosts_entries.items()],
            "IpcMode": "private",
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "Memory": memory,
            "MemorySwap": memory,
            "NanoCpus": int(min(profile.cpus, self._engine().info()["NCPU"]) * 1e9),
            # gVisor's own threads count here, so its guests are limited by an rlimit instead.
            "PidsLimit": 256 + 8 * profile.pids if gvisor else profile.pids,
            "Tmpfs": {**dict.fromkeys(covered, "ro,size=4096"), "/tmp": scratch},
            "ShmSize": profile.disk,
            "LogConfig": {"Type": "none"},
            "Mounts": [
                {
                    "Type": "bind",
                    "Source": mount.source,
                    "Target": mount.target,
                    "ReadOnly": not mount.writable,
                }
                for mount in profile.mounts
            ],
        }
