"""Setting three accounts side by side: what clients were told, what the gateway stored, and the ledger."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks._chaos_bank import HELD, READS
from benchmarks._chaos_clients import OPEN


class Event(NamedTuple):
    kind: str
    at: float
    payload: dict


@dataclass
class Evidence:
    intents: list
    ledger: list
    statuses: dict  # by call id
    events: dict  # likewise, in order
    claims: list  # the ids of calls that hold one
    audit_fault: str
    surprises: list

    def calls_by_mark(self):
        calls = defaultdict(list)
        for call, events in self.events.items():
            for event in events:
                if event.kind == "call.proposed":
                    calls[event.payload["arguments"]["mark"]].append(call)
        return calls

    def effects_by_mark(self):
        effects = defaultdict(list)
        for effect in self.ledger:
            effects[effect.mark].append(effect)
        return effects


def gather(deployment, intents, ledger, surprises):
    events = defaultdict(list)
    log = Path(deployment.settings["SECONDKEY_DATA"], "log.jsonl")
    exporting = deployment.forks.start("audit", "export", "--log", "--output", log)
    if exporting.wait(600):
        raise RuntimeError(f"The log could not be exported: {exporting.output}")
    with log.open() as lines:
        for event in (event for event in map(json.loads, lines) if event.get("call")):
            moment = datetime.fromisoformat(event["at"])
            events[event["call"]].append(Event(event["kind"], moment.timestamp(), event["payload"]))
    verifying = deployment.forks.start("audit", "verify")
    return Evidence(
        intents,
        list(ledger),
        statuses=dict(deployment.rows("SELECT id, status FROM dispatch_call")),
        events=dict(events),
        claims=[call for (call,) in deployment.rows("SELECT call_id FROM dispatch_claim")],
        audit_fault="" if verifying.wait(600) == 0 else f"audit verify failed: {verifying.output}",
        surprises=surprises,
    )


def violations(evidence):
    """For each requirement, what broke it."""
    return {name: list(check(evidence)) for name, check in CHECKS.items()}


def _lost(evidence):
    for intent in evidence.intents:
        stored = evidence.statuses.get(intent.call)
        if intent.call and not stored:
            yield f"{intent.call} was acknowledged, and is not stored"
        elif final := intent.told - OPEN - {"unknown", stored}:
            yield f"{intent.call} was said to be {final.pop()}, and is stored as {stored}"


def _duplicated(evidence):
    for what, found in {"effects": evidence.effects_by_mark(), "calls": evidence.calls_by_mark()}.items():
        yield from (f"{mark} has {len(each)} {what}" for mark, each in found.items() if len(each) > 1)


def _unauthorized(evidence):
    intents = {intent.mark: intent for intent in evidence.intents}
    for effect in evidence.ledger:
        intent = intents.get(effect.mark)
        if not intent or intent.arguments.get("cents") != effect.cents:
            yield f"nobody proposed {effect}"
            continue
        before = [event for event in evidence.events.get(intent.call, []) if event.at <= effect.at]
        starts = [event for event in before if event.kind == "call.started"]
        must_be_approved = intent.tool in HELD or any(event.kind == "call.held" for event in before)
        if not starts:
            yield f"{intent.call} had its effect with no call.started before it"
        elif must_be_approved and not _was_approved(intent, starts[-1], before):
            yield f"{intent.call} had its effect with no approval of the digest that ran"


def _was_approved(intent, start, events):
    digest = start.payload.get("digest")
    votes = [event.payload for event in events if event.kind == "call.voted"]
    was_sent = digest in intent.approvals and intent.approvals[digest] <= start.at
    return was_sent and any(vote["approve"] and vote["digest"] == digest for vote in votes)


def _misreported(evidence):
    effects = evidence.effects_by_mark()
    for intent in evidence.intents:
        status, count = evidence.statuses.get(intent.call), len(effects[intent.mark])
        is_certain = intent.tool not in READS and status not in (None, "unknown", *OPEN)
        if is_certain and count != (status == "succeeded"):
            yield f"{intent.call} is {status}, with {count} effects"


def _stuck(evidence):
    yield from (f"{call} is still {status}" for call, status in evidence.statuses.items() if status in OPEN)
    yield from (f"{call} still holds a claim" for call in evidence.claims)
    yield from (f"{intent.mark} was never accepted" for intent in evidence.intents if not intent.call)


def _unaudited(evidence):
    if evidence.audit_fault:
        yield evidence.audit_fault
    for call, status in evidence.statuses.items():
        logged = [
            event.payload["status"] for event in evidence.events.get(call, []) if "status" in event.payload
        ]
        if logged[-1:] != [status]:
            yield f"{call} is {status}, and its events say {logged}"


CHECKS = {
    "No acknowledged call lost": _lost,
    "No duplicate effect": _duplicated,
    "No effect without its approval and event": _unauthorized,
    "Every uncertain write marked unknown": _misreported,
    "Nothing stuck": _stuck,
    "The audit log verifies": _unaudited,
    "No error but 429 or 503": lambda evidence: evidence.surprises,
}
