"""One request to a sandbox, and everything it may ask for until it replies.

The guest is hostile. Each frame is bounded and checked, and whatever breaks a limit ends the sandbox.
"""

import json
import signal
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from sandbox.box import Box
from sandbox.channel import Header
from sandbox.egress import Denied, Door, EgressError, Request, Response, TimedOut, Unreachable
from sandbox.errors import Unavailable
from sandbox.guest import wire
from sandbox.profile import MB
from sandbox.tunnels import OverTransfer, Tunnels

WATCH_SECONDS = 0.05
KEPT_PRINTS = 32 * 1024
# What the guest may report. After any of these the sandbox can go on.
OUTCOMES = ("ok", "unusable", "fail", "conflict", "raised", "http", "status", "unstarted")
LIMITS = ("memory", "pids", "disk", "output")


@dataclass(frozen=True)
class Limits:
    timeout: float = 30
    output: int = 8 * MB  # for the reply, and for what is printed
    transfer: int = 64 * MB
    cpu_time: float | None = None


@dataclass
class Reply:
    # One of OUTCOMES or LIMITS, or: timeout, cpu, transfer, crashed, garbled, stopped or lost.
    outcome: str
    header: Header = field(default_factory=dict)
    body: bytes = b""

    def text(self, key: str) -> str:
        value = self.header.get(key)
        return value if isinstance(value, str) else ""

    def number(self, key: str) -> int | None:
        value = self.header.get(key)
        return value if type(value) is int and 0 <= value < 2**48 else None


class Printed:
    """The start and the end of what a tool printed."""

    def __init__(self) -> None:
        self.count = 0
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self.count += len(data)
        self._kept += data
        del self._kept[KEPT_PRINTS:-KEPT_PRINTS]

    @property
    def text(self) -> str:
        left_out = self.count - len(self._kept)
        marker = f"\n[{left_out} bytes are left out here]\n".encode() if left_out else b""
        return (self._kept[:KEPT_PRINTS] + marker + self._kept[KEPT_PRINTS:]).decode(errors="replace")


class Step:
    def __init__(
        self, box: Box, limits: Limits, door: Door | None = None, tunnel_door: Door | None = None
    ) -> None:
        self.box = box
        self.limits = limits
        self.door = door or Door(())
        self.tunnels = Tunnels(box.channel, tunnel_door or Door(()), limits.transfer)
        self.printed = Printed()
        self.last_response: Response | None = None
        self._requesting = threading.Lock()
        self._deadline = 0.0

    @property
    def requests(self) -> list[dict[str, Any]]:
        return [dict(entry) for entry in (*self.door.log, *self.tunnels.door.log)]

    @property
    def may_have_changed(self) -> bool:
        return self.door.may_have_changed or self.tunnels.door.may_have_changed

    def take(self, kind: str, payload: dict[str, Any]) -> Reply:
        box, limits = self.box, self.limits
        box.steps += 1
        header = {"type": kind, "step": box.steps, "output": limits.output, "cpu_time": limits.cpu_time}
        self._deadline = time.monotonic() + limits.timeout
        box.channel.send(header, json.dumps(payload).encode())
        try:
            reply = self._listen()
        except EOFError:
            reply = Reply("stopped" if box.channel.closed else "crashed")
        except wire.Oversized:
            reply = Reply("output")
        except wire.Garbled:
            reply = Reply("garbled")
        except OverTransfer:
            reply = Reply("transfer")
        finally:
            self.door.abort()
            self.tunnels.close()
        if reply.outcome not in OUTCOMES:
            box.channel.close()
            return self._explain(reply)
        return reply

    def _listen(self) -> Reply:
        watch_at = time.monotonic() + WATCH_SECONDS
        while time.monotonic() < self._deadline:
            frame = self.box.channel.receive(min(watch_at, self._deadline), max(self.limits.output, 8 * MB))
            if frame and (reply := self._handle(*frame)):
                return reply
            self.tunnels.check()
            if time.monotonic() >= watch_at:
                if self.box.over_memory():
                    return Reply("memory")
                watch_at = time.monotonic() + WATCH_SECONDS
        return Reply("timeout")

    def _handle(self, header: Header, body: bytes) -> Reply | None:
        match header["type"]:
            case "print":
                self.printed.add(body)
                return Reply("output") if self.printed.count > self.limits.output else None
            case "http":
                self._begin_request(header, body)
            case "open" | "data" | "end":
                self.tunnels.handle(header, body)
            case "reply" if header.get("step") == self.box.steps:
                return self._judge(header, body)
            case "exit":
                return _blame(Reply("crashed", header))
            case _:
                raise wire.Garbled
        return None

    def _judge(self, header: Header, body: bytes) -> Reply:
        outcome = header.get("outcome")
        if outcome == "limit" and header.get("limit") in LIMITS:
            return Reply(header["limit"], header)
        if outcome not in OUTCOMES:
            raise wire.Garbled
        if len(body) > self.limits.output and outcome != "raised":
            return Reply("output", header)
        return _blame(Reply(outcome, header, body))

    def _explain(self, reply: Reply) -> Reply:
        """A sandbox that dies or stalls may have been killed for its memory, or have lost its engine."""
        if reply.outcome not in ("crashed", "timeout") or reply.header:
            return reply
        try:
            remains = self.box.remains(ended=reply.outcome == "crashed")
        except Unavailable as error:
            return Reply("lost", body=str(error).encode())
        return Reply("memory" if remains.out_of_memory else reply.outcome, {"exit_code": remains.exit_code})

    def _begin_request(self, header: Header, body: bytes) -> None:
        method, url, headers, timeout = map(header.get, ("method", "url", "headers", "timeout"))
        if not (isinstance(method, str) and isinstance(url, str) and isinstance(timeout, float)):
            raise wire.Garbled
        if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
            raise wire.Garbled
        # The runner asks for one at a time, and reads each answer before it asks again.
        piling_up = self.box.channel.backlog > self.door.max_bytes + 4 * MB
        if piling_up or not self._requesting.acquire(blocking=False):
            raise wire.Garbled
        left = self._deadline + 1 - time.monotonic()  # so that the tool's own timeout comes first
        arguments = (Request(method, url, headers, body), timeout if 0 < timeout < left else left)
        threading.Thread(target=self._request, args=arguments, daemon=True).start()

    def _request(self, request: Request, timeout: float) -> None:
        answer: Header = {"error": "interrupted", "message": "The request could not be completed."}
        body = b""
        try:
            response = self.last_response = self.door.send(request, timeout=timeout)
            if response.unread_bytes:
                answer = {"error": "too_large", "message": f"The answer is over {self.door.max_bytes} bytes."}
            else:
                answer, body = {"status": response.status, "headers": response.headers}, response.body
        except EgressError as error:
            reasons = {Denied: "denied", Unreachable: "unreachable", TimedOut: "timeout"}
            answer = {"error": reasons.get(type(error), "interrupted"), "message": error.message}
        finally:
            self._requesting.release()
            self.box.channel.send({"type": "response", **answer}, body)


def _blame(reply: Reply) -> Reply:
    """The limit behind a failure, going by what the runner saw of the sandbox."""
    if reply.header.get("oom") is True:
        return Reply("memory", reply.header)
    if reply.outcome not in ("raised", "status", "crashed"):
        return reply
    if reply.number("exit_code") == 128 + signal.SIGXCPU:
        return Reply("cpu", reply.header)
    for sign, limit in (("forks_refused", "pids"), ("disk_full", "disk")):
        if reply.header.get(sign) is True:
            return Reply(limit, reply.header, reply.body)
    return reply
