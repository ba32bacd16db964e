"""The command. Whatever goes wrong before a tool runs, its answer is a denial that the agent obeys."""

import json
import os
import signal
import sys
import time

from secondkey_hook.errors import HookError
from secondkey_hook.hosts import HOSTS, Host, Json
from secondkey_hook.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

USAGE = """Usage: secondkey-hook AGENT [--wait SECONDS]
       secondkey-hook install AGENT [--wait SECONDS] [--settings FILE]
       secondkey-hook uninstall AGENT [--settings FILE]

AGENT is claude, codex, cursor or gemini. The first form answers one hook event, read from stdin.
It waits up to SECONDS for a reviewer. SECONDKEY_URL and SECONDKEY_KEY name the gateway."""
LONGEST_WAIT = 86_400
OVERTIME = 12  # beyond its wait, however slow the gateway is. The agent allows more
BLOCK = 2  # the exit status that every agent takes as a denial


def main() -> int:
    words = sys.argv[1:]
    if {"-h", "--help"} & set(words):
        sys.stdout.write(f"{USAGE}\n")
        return 0
    try:
        action = words.pop(0) if words[:1] in (["install"], ["uninstall"]) else ""
        host, options = _read(words, {"": ["--wait"], "uninstall": ["--settings"]}.get(action))
        wait = _seconds(options["--wait"]) if "--wait" in options else None
        if not action:
            _answer(host, host.wait if wait is None else wait)
        from secondkey_hook import installing

        file = options.get("--settings")
        told = (
            installing.install(host, file, wait) if action == "install" else installing.uninstall(host, file)
        )
    except (HookError, OSError) as error:
        sys.stderr.write(f"secondkey-hook: {error}\n")
        return BLOCK
    sys.stdout.write(f"{told}\n")
    return 0


def _read(words: list[str], known: list[str] | None) -> tuple[Host, dict[str, str]]:
    name, *rest = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ] or [""]
    if name not in HOSTS:
        raise HookError(f"name an agent.\n\n{USAGE}")
    options = dict(zip(rest[::2], rest[1::2], strict=False))
    if len(rest) % 2 or not set(options) <= set(known or ["--wait", "--settings"]):
        raise HookError(f"cannot make sense of {' '.join(rest)!r}.\n\n{USAGE}")
    return HOSTS[name], options


def _seconds(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and float(text) <= LONGEST_WAIT):
        raise HookError(f"--wait takes a number of seconds, up to {LONGEST_WAIT}.")
    return float(text)


def _answer(host: Host, wait: float) -> "NoReturn":
    watch, last_moment = Watch(host), time.monotonic() + wait + OVERTIME
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
        signal.signal(stop, lambda *_: _say(watch.fail("the Secondkey hook was stopped, or given no event")))
    try:
        signal.alarm(round(watch.PATIENCE))
        event = json.loads(sys.stdin.buffer.read())
        signal.alarm(0)
        watch.take(event)
        if event["hook_event_name"] in watch.host.after:
            _leave_behind(watch)
        import threading

        worker = threading.Thread(target=_work, args=(event, host.name, watch, wait), daemon=True)
        worker.start()
        while worker.is_alive() and (left := min(watch.due, last_moment) - time.monotonic()) > 0:
            worker.join(min(left, 0.25))
        _say(watch.fail(watch.excuse) if worker.is_alive() else watch.answer)
    except Exception as error:
        _say(watch.fail(_cause(error)))


def _leave_behind(watch: Watch) -> None:
    """The agent goes on at once, and a child reports the result. Policy never waits for one."""
    if os.fork():
        _say(watch.passing)
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)


def _work(event: Json, installed_for: str, watch: Watch, wait: float) -> None:
    try:
        from secondkey_hook import events

        reason = events.handle(event, installed_for, watch, wait)
        watch.answer = watch.host.denial(reason) if reason else watch.passing
    except BaseException as error:
        watch.answer = watch.fail(_cause(error))


def _cause(error: BaseException) -> str:
    if isinstance(error, HookError):
        return str(error)
    return f"the Secondkey hook could not read this call ({type(error).__name__})"


def _say(answer: Json | None) -> "NoReturn":
    sys.stdout.write("" if answer is None else json.dumps(answer) + "\n")
    sys.stdout.flush()
    os._exit(0)  # the worker may be stuck
