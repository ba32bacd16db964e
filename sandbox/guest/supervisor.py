"""The first process. It owns the stream, runs no tool code, and ends the sandbox when the host goes."""

from __future__ import annotations

import json
import os
import signal

from . import wire, worker
from .loop import Loop

CGROUP = "/sys/fs/cgroup/"


def main(options: wire.Header) -> None:
    if not options["scratch"]:
        import tempfile

        options["scratch"] = tempfile.mkdtemp(prefix="secondkey-tool-")
    supervisor = Supervisor(options)
    try:
        wire.write(1, {"type": "ready", "kernel": os.uname().release})
        while True:
            supervisor.loop.turn()
    finally:
        supervisor.end(1)


def _counter(names: tuple[str, ...], key: str = "") -> int:
    """A figure of this container's cgroup, from its version 2 or version 1 file."""
    for name in names:
        if os.access(CGROUP + name, os.R_OK):
            with open(CGROUP + name) as file:
                words = file.read().split()
            return int(words[words.index(key) + 1]) if key in words else 0 if key else int(words[0])
    return 0


class Supervisor:
    def __init__(self, options: wire.Header) -> None:
        self.options = options
        self.loop = Loop()
        self.relay = None
        if options["forwards"] is not None:
            from .relay import Relay

            self.relay = Relay(self.loop, options["forwards"])
        self.from_host, self.from_worker = bytearray(), bytearray()
        self.refused_forks = 0
        signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self._fork()
        self.loop.readers[0] = self._read_host
        self.loop.readers[self.prints] = self._read_prints
        self.loop.readers[self.replies] = self._read_worker
        self.loop.readers[signals] = lambda: self._reap(signals)

    def _fork(self) -> None:
        steps, self.steps = os.pipe()
        responses, self.responses = os.pipe()
        self.replies, replies = os.pipe()
        self.prints, prints = os.pipe()
        ours = (self.steps, self.responses, self.replies, self.prints)
        tunnels = self.relay.addresses if self.relay else {}
        os.environ["SECONDKEY_TUNNELS"] = json.dumps(tunnels)
        self.worker = os.fork()
        if self.worker == 0:
            try:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.setsid()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.dup2(prints, 1)
                os.dup2(prints, 2)
                for descriptor in ours:
                    os.close(descriptor)
                worker.Worker(self.options, steps, responses, replies).serve()
            finally:
                os._exit(1)
        for descriptor in (steps, responses, replies, prints):
            os.close(descriptor)
        for descriptor in ours:
            os.set_blocking(descriptor, False)

    def _read_host(self) -> None:
        data = os.read(0, wire.CHUNK)
        if not data:
            self.end(0)
        self.from_host += data
        while frame := wire.unpack(self.from_host):
            kind = frame[0]["type"]
            if self.relay and kind in ("data", "end"):
                self.relay.from_host(*frame)
            else:
                self.loop.send(self.responses if kind == "response" else self.steps, wire.pack(*frame))

    def _take(self, descriptor: int) -> bytes:
        try:
            data = os.read(descriptor, wire.CHUNK)
        except BlockingIOError:
            return b""
        if not data:
            self.loop.readers.pop(descriptor, None)
        return data

    def _read_prints(self) -> None:
        if data := self._take(self.prints):
            wire.write(1, {"type": "print"}, data)

    def _read_worker(self) -> None:
        self.from_worker += self._take(self.replies)
        try:
            while frame := wire.unpack(self.from_worker):
                header, body = frame
                if header["type"] == "reply":
                    self._read_prints()  # one read empties the pipe
                    header.update(self._usage())
                wire.write(1, header, body)
        except wire.Garbled:
            os.write(1, self.from_worker[: wire.CHUNK])  # for the host to refuse
            self.from_worker.clear()

    def _reap(self, signals: int) -> None:
        os.read(signals, wire.CHUNK)
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            if pid == self.worker:
                self._read_worker()
                self._read_prints()
                code = os.waitstatus_to_exitcode(status)
                code = code if code >= 0 else 128 - code
                wire.write(1, {"type": "exit", "exit_code": code, **self._usage()})
                self.end(code)

    def _usage(self) -> wire.Header:
        usage: wire.Header = {"disk_full": os.statvfs(self.options["scratch"]).f_bavail == 0}
        if self.options["cgroup"]:
            refused = _counter(("pids.events", "pids/pids.events"), "max")
            usage["forks_refused"], self.refused_forks = refused > self.refused_forks, refused
            usage["oom"] = _counter(("memory.events", "memory/memory.oom_control"), "oom_kill") > 0
            if peak := _counter(("memory.peak", "memory/memory.max_usage_in_bytes")):
                usage["peak_memory"] = peak
        return usage

    def end(self, code: int) -> None:
        """Where there is a PID namespace, leaving is enough: the kernel ends the rest."""
        if self.options["tidy"]:
            import shutil
            from contextlib import suppress

            with suppress(OSError):
                os.killpg(self.worker, signal.SIGKILL)
            with suppress(OSError):
                os.waitpid(self.worker, 0)
            shutil.rmtree(self.options["scratch"], ignore_errors=True)
        os._exit(code)
