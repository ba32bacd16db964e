"""Real `secondkey` processes that start quickly, each forked from one that has done the importing.

As a module, this is that parent. It ends its children when its stdin ends, so none is ever left behind.
"""

import json
import os
import pkgutil
import re
import runpy
import secrets
import signal
import subprocess
import sys
import threading
from importlib import import_module
from itertools import count

from tests.support.needs import ROOT
from tests.support.waiting import eventually

WARM = (
    "secondkey.runtime.server",
    "secondkey.urls",
    "dispatch.tasks",
    "dispatch.configuring.apply",
    "secondkey.operations.keys.holding",
)


class Forks:
    def __init__(self, logs, settings):
        self._logs, self._numbers, self._lock = logs, count(1), threading.Lock()
        self._parent = subprocess.Popen(
            [sys.executable, "-m", "tests.support.forks"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings | {"PYTHONUNBUFFERED": "1"},
            cwd=ROOT,
            text=True,
            start_new_session=True,  # out of the reach of Ctrl-C, so that it can tidy up
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._parent.communicate()

    def start(self, *arguments, module="secondkey", first=()):
        """`first` is ("module:function", *arguments), which the new process calls before anything else."""
        log = self._logs / f"{next(self._numbers):03}-{arguments[0] if module == 'secondkey' else module}.log"
        log.touch()
        order = {"module": module, "arguments": list(map(str, arguments)), "first": first, "log": str(log)}
        return Fork(self, self.ask(start=order), log)

    def ask(self, **request):
        with self._lock:
            print(json.dumps(request), file=self._parent.stdin, flush=True)
            return json.loads(self._parent.stdout.readline())


class Fork:
    def __init__(self, forks, pid, log):
        self._forks, self.pid, self._log = forks, pid, log

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def status(self):
        """None while it runs; negative for the signal that ended it."""
        return self.signal(0)

    def signal(self, number):
        return self._forks.ask(pid=self.pid, signal=number)

    def says(self, pattern):
        eventually(lambda: re.search(pattern, self.output) or self.status is not None, 120)
        assert re.search(pattern, self.output), f"it ended without saying {pattern}:\n{self.output}"
        return self

    def wait(self, seconds=120):
        eventually(lambda: self.status is not None, seconds)
        return self.status

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


def _take_orders():
    """Returns only in a child, with its order."""
    statuses = {}  # a child is signalled only until it is reaped, so its id is never another process's
    for request in map(json.loads, sys.stdin):
        if order := request.get("start"):
            if not (answer := os.fork()):
                return order
            statuses[answer] = None
        else:
            pid = request["pid"]
            if statuses[pid] is None:
                os.kill(pid, request["signal"])
                ended, status = os.waitpid(pid, os.WNOHANG)
                statuses[pid] = os.waitstatus_to_exitcode(status) if ended else None
            answer = statuses[pid]
        print(json.dumps(answer), flush=True)
    for pid in [pid for pid, status in statuses.items() if status is None]:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    os._exit(0)


def _become(module, arguments, first, log):
    from dispatch.scheduling import queue
    from secondkey.operations.keys import holding

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    # The two names that a process makes up for itself as it is imported.
    queue.WORKER, holding.NAME = f"worker.{secrets.token_hex(8)}", f"process {os.getpid()}"
    if first:
        pkgutil.resolve_name(first[0])(*first[1:])
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    from secondkey.startup import set_up_django

    set_up_django()
    for name in WARM:
        import_module(name)
    _become(**_take_orders())
