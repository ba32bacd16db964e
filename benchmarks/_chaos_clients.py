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
SANDBOXED = {"python_look": 1, "python_pay": 1, "held_python_pay": 1}
# How long a client stays with one request, or one call, before it leaves the checks to find it stuck.
PATIENCE = 120


@dataclass
class Intent:
    """One call that a model wants, and what became of it as far as the clients know."""

    tool: str
    arguments: dict
    rejected: bool = False  # by the reviewer, if it is held
    call: str = ""  # its id, once acknowledged
    told: set = field(default_factory=set)  # every status that it was said to have
    approvals: dict = field(default_factory=dict)  # for each digest, when an approval was first sent

    @property
    def mark(self):
        return self.arguments["mark"]


def plan_requests(calls, seed, *, sandboxed):
    """Each request's intents. One request in ten is a turn of several."""
    dice, mix = random.Random(f"{seed} calls"), MIX | (SANDBOXED if sandboxed else {})
    tools = [*mix, *dice.choices(list(mix), list(mix.values()), k=calls)][:calls]
    dice.shuffle(tools)
    intents = []
    for number, tool in enumerate(tools):
        # One call in ten is for one of a few busy accounts, so that writes meet.
        account = dice.randrange(5 if dice.random() < 0.1 else calls)
        amount = {} if tool in READS else {"cents": dice.randint(1, 9999)}
        intents.append(
            Intent(tool, {"account": f"a{account}", "mark": f"m{number}", **amount}, dice.random() < 0.1)
        )
    requests = []
    while intents:
        requests.append([intents.pop() for _ in range(min(len(intents), 3 if dice.random() < 0.1 else 1))])
    return requests


class Clients:
    def __init__(self, webs):
        self._webs = webs
        self.retries = Counter()  # by cause
        self.surprises = []  # answers that no client should get

    def see_through(self, intents):
        """Propose the calls, vote on those that are held, and wait until each has ended."""
        ends_at, waiting = time.monotonic() + PATIENCE, dict(enumerate(self._propose(intents)))
        while waiting and time.monotonic() < ends_at:
            for position, call in list(waiting.items()):
                intent = intents[position]
                intent.call = call["id"]
                intent.told.add(call["status"])
                if call["status"] == "pending_approval":
                    self._vote(intent, call)
                if call["status"] in OPEN and (
                    now := self._ask("agent", "GET", f"/calls/{intent.call}", wait=1)
                ):
                    waiting[position] = now
                else:
                    del waiting[position]

    def _propose(self, intents):
        mark = intents[0].mark
        envelope = {"run": f"run-{int(mark[1:]) // 20}", "on_behalf_of": "ada"}
        if len(intents) == 1:
            body = {"tool": intents[0].tool, "arguments": intents[0].arguments, **envelope}
            call = self._ask("agent", "POST", "/calls", body, headers={"Idempotency-Key": mark}, wait=1)
            return [call] if call else []
        uses = [
            {"type": "tool_use", "id": each.mark, "name": each.tool, "input": each.arguments}
            for each in intents
        ]
        body = {"format": "anthropic", "turn": mark, "message": {"role": "assistant", "content": uses}}
        return self._ask("agent", "POST", "/turns", body | envelope, wait=1).get("calls", [])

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
