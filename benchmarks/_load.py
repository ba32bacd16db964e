"""Sending calls and timing them, with a client light enough to share two cores with the server."""

import http.client
import json
import os
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from tests.support.waiting import eventually

CALLERS = 16
_numbers = count(1_000_000)


@dataclass
class Target:
    """One way to have the echo tool called. Every answer is checked for the number that was sent."""

    name: str
    port: int
    path: str
    tool: str = ""  # none: the body is the arguments themselves
    bearer: str = ""
    latencies: list = field(default_factory=list)
    rates: list = field(default_factory=list)

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def call(self, connection, caller=0):
        number = next(_numbers)
        body = {"n": number}
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        if self.bearer:
            headers["Authorization"] = f"Bearer {self.bearer}"
        if "mcp" in self.path:
            body = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "tools/call",
                "params": {"name": self.tool, "arguments": body},
            }
            headers |= {"MCP-Protocol-Version": "2025-11-25", "Secondkey-Run": f"run-{caller}"}
        elif self.tool:
            body = {"tool": self.tool, "arguments": body, "run": f"run-{caller}"}
        began = time.perf_counter()
        connection.request("POST", self.path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        text = response.read().decode()
        took = time.perf_counter() - began
        assert response.status == 200, (self.name, text)
        assert str(number) in text, (self.name, text)
        assert '"isError":true' not in text.replace(" ", ""), (self.name, text)
        return took

    def alone(self, calls, caller=0):
        with self.connect() as connection:
            return [self.call(connection, caller) for _ in range(calls)]

    def share_out(self, calls):
        with ThreadPoolExecutor(CALLERS) as pool:
            list(pool.map(lambda caller: self.alone(calls // CALLERS, caller), range(CALLERS)))

    def together(self, seconds):
        """Calls a second."""
        began = time.perf_counter()

        def keep_calling(caller):
            with self.connect() as connection:
                made = 0
                while time.perf_counter() - began < seconds:
                    self.call(connection, caller)
                    made += 1
                return made

        with ThreadPoolExecutor(CALLERS) as pool:
            return sum(pool.map(keep_calling, range(CALLERS))) / (time.perf_counter() - began)

    @property
    def p50(self):
        return statistics.median(self.latencies) * 1000

    @property
    def rate(self):
        return statistics.median(self.rates)


def interleave(targets, *, rounds, calls=40, seconds=2):
    """Each target in turn, round after round, so that a change in the machine's mood touches them all."""
    for target in targets:
        target.latencies, target.rates = [], []
        target.alone(20)
    for _ in range(rounds):
        for target in targets:
            target.latencies += target.alone(calls)
            target.rates.append(target.together(seconds))
            time.sleep(0.7)  # its background work should not be charged to the next


def wait_for_port(port, process):
    def is_open():
        assert process.popen.poll() is None, process.output
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return True
        return False

    eventually(is_open, 300)


def megabytes(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def processor_seconds(process):
    user, system = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
