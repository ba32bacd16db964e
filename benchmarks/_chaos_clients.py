"""The agents and the reviewer of the chaos run. They retry as real clients do, and note what they hear."""

import random
import time
from collections import Counter
from dataclasses import dataclass, field

import httpx2

from benchmarks._chaos_bank import READS

OPEN = {"queued", "pending_approval", "running"}
MIX = {
    "look": 35,
    "send": 10,
    "send_once": 10,
    "pay": 10,
    "pay_once": 10,
    "held_pay": 11,
    "held_pay_once": 11,
}
SIMPLE = ("look", "send", "send_once")  # neither inspected nor held
SANDBOXED = {"python_look": 0.3, "python_pay": 0.3, "held_python_pay": 0.3}
SQL = {"sql_pay": 3, "held_sql_pay": 3}
TURN, PLAN = 3, 8  # calls in each
# How long a client stays with one request, or one call, before it leaves the checks to find it stuck.
PATIENCE = 120


@dataclass
class Intent:
    """One call that a model wants, and what became of it as far as the clients know."""

    tool: str
    arguments: dict
    rejected: bool = False  # by the reviewer, if it is held
    is_planned: bool = False  # proposed as a row of a plan, which is then voted on as one
    call: str = ""  # its id, once acknowledged
    told: set = field(default_factory=set)  # every status that it was said to have
    approvals: dict = field(default_factory=dict)  # for each digest, when an approval was first sent

    @property
    def mark(self):
        return self.arguments["mark"]


def plan_requests(calls, seed, *, sandboxed, sql, simple=0):
    """Each request's intents. Beside the `simple` calls, a tenth are turns and a twentieth plans."""
    dice, mix = random.Random(f"{seed} calls"), MIX | (SANDBOXED if sandboxed else {}) | (SQL if sql else {})
    tools = [*mix, *dice.choices(list(mix), list(mix.values()), k=calls)][: calls - simple]
    dice.shuffle(tools)
    tools += dice.choices(SIMPLE, k=simple)
    intents = []
    for number, tool in enumerate(tools):
        # One call in ten is for one of a few busy accounts, so that writes meet.
        account = dice.randrange(5 if dice.random() < 0.1 else calls)
        amount = {} if tool in READS else {"cents": dice.randint(1, 9999)}
        intents.append(
            Intent(tool, {"account": f"a{account}", "mark": f"m{number}", **amount}, dice.random() < 0.1)
        )
    requests = [[intents.pop()] for _ in range(simple)]
    while intents:
        [size] = dice.choices([1, TURN, PLAN], [85, 10, 5])
        requests.append([intents.pop() for _ in range(min(len(intents), size))])
        for intent in requests[-1]:
            intent.is_planned = size == PLAN
    dice.shuffle(requests)
    return requests


class Clients:
    def __init__(self, webs):
        self._webs = webs
        self.retries = Counter()  # by cause
        self.surprises = []  # answers that no client should get

    def see_through(self, intents):
        """Propose the calls, vote on those that are held, and wait until each has ended."""
        ends_at = time.monotonic() + PATIENCE
        proposed = list(zip(intents, self._propose(intents), strict=False))
        for intent, call in proposed:
            self._hear(intent, call)
        for intent, call in proposed:  # in order, since the later ones may be waiting for the earlier
            is_open = call["status"] in OPEN
            while is_open and time.monotonic() < ends_at:
                now = self._ask("agent", "GET", f"/calls/{intent.call}", wait=1)
                is_open = bool(now) and self._hear(intent, now) in OPEN

    def _hear(self, intent, call):
        intent.call = call["id"]
        intent.told.add(call["status"])
        if call["status"] == "pending_approval":
            self._vote(intent, call)
        return call["status"]

    def _propose(self, intents):
        mark = intents[0].mark
        envelope = {"run": f"run-{int(mark[1:]) // 20}", "on_behalf_of": "ada"}
        if intents[0].is_planned:
            return self._plan(intents, envelope)
        if len(intents) == 1:
            body = {"tool": intents[0].tool, "arguments": intents[0].arguments, **envelope}
            call = self._ask("agent", "POST", "/calls", body, headers={"Idempotency-Key": mark}, wait=30)
            return [call] if call else []
        uses = [
            {"type": "tool_use", "id": each.mark, "name": each.tool, "input": each.arguments}
            for each in intents
        ]
        body = {"format": "anthropic", "turn": mark, "message": {"role": "assistant", "content": uses}}
        return self._ask("agent", "POST", "/turns", body | envelope, wait=3).get("calls", [])

    def _plan(self, intents, envelope):
        """One vote, with the rejected rows unticked. Rows that it leaves waiting are voted on alone."""
        mark, rows = intents[0].mark, [{"tool": each.tool, "arguments": each.arguments} for each in intents]
        body = {"calls": rows, "independent": int(mark[1:]) % 2 == 0, **envelope}
        plan = self._ask("agent", "POST", "/plans", body, headers={"Idempotency-Key": mark}, wait=30)
        if not plan.get("approval"):
            return plan.get("calls", [])
        address, unticked = f"/approvals/{plan['id']}", []
        items = self._ask("reviewer", "GET", address).get("items", [])
        for intent, item in zip(intents, items, strict=False):
            if item["digest"] and intent.rejected:
                unticked.append(item["call"])
            elif item["digest"]:
                intent.approvals.setdefault(item["digest"], time.time())
        vote = {"digest": plan["approval"]["digest"], "exclude": unticked}
        self._ask("reviewer", "POST", f"{address}/approve", vote, fine=(200, 409))
        return self._ask("agent", "GET", f"/plans/{plan['id']}", wait=0).get("calls", [])

    def _vote(self, intent, call):
        digest, verb = call["approval"]["digest"], "reject" if intent.rejected else "approve"
        if not intent.rejected:
            intent.approvals.setdefault(digest, time.time())
        # 409: an earlier try was counted, and its answer was lost.
        self._ask("reviewer", "POST", f"/approvals/{call['id']}/{verb}", {"digest": digest}, fine=(200, 409))

    def _ask(self, who, *request, fine=(200, 202), **options):
        """The same request to any web process, until one answers it. Empty if none did."""
        ends_at = time.monotonic() + PATIENCE
        while time.monotonic() < ends_at:
            try:
                response = getattr(random.choice(self._webs), who).request(*request, **options)
            except httpx2.TransportError:
                self.retries["no answer"] += 1
            else:
                if response.status_code in fine:
                    return response.json()
                if response.status_code not in (429, 503):
                    self.surprises.append(
                        f"{' '.join(request[:2])}: {response.status_code} {response.text[:200]}"
                    )
                    return {}
                self.retries[str(response.status_code)] += 1
            time.sleep(0.2)
        self.surprises.append(f"{' '.join(request[:2])}: no answer in {PATIENCE} seconds")
        return {}
