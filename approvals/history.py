"""A call's events, as sentences and as facts."""

from typing import Any, NamedTuple

from audit.events import Kind
from secondkey_common.templatetags.display import STATUSES

Event = dict[str, Any]

HELD_BECAUSE = {
    "held": "Held for approval",
    "changed": "Held again: it changed, so nothing ran and the votes are void",
    "edited": "Held again, with the edited arguments",
    "edit_refused": "The edit was refused, so it is held as before",
    "reopened": "Held again: the votes are no longer enough",
}
PLAIN = {
    Kind.CALL_PROPOSED: "Proposed",
    Kind.CALL_JOINED: "Proposed again, and answered with this call",
    Kind.CALL_APPROVED: "Every approval is in",
    Kind.CALL_EDITED: "Edited the arguments",
    Kind.CALL_REVEALED: "Looked at the redacted fields",
    Kind.CALL_OUTDATED: "Sent for a new preview, so earlier votes are void",
    Kind.CALL_RESTORED: "Restored from a backup, so earlier votes are void",
    Kind.CALL_CONFLICTED: "The upstream refused it, because the version had moved",
    Kind.CALL_DEFERRED: "The upstream gateway has it waiting",
}


class Entry(NamedTuple):
    at: str
    who: str
    words: str
    tone: str
    detail: str  # what someone else wrote


def latest(events: list[Event]) -> dict[str, Any]:
    """The last word on each thing. An edit counts only once it has been decided on."""
    return {
        k: v for event in events if event["kind"] != Kind.CALL_EDITED for k, v in event["payload"].items()
    }


def requests_in(events: list[Event]) -> list[dict[str, Any]]:
    # A retry's trace is repeated by the one that follows it.
    traces = [event["payload"].get("trace", {}) for event in events if event["kind"] != Kind.CALL_RETRIED]
    return [request for trace in traces for request in trace.get("requests", [])]


def history(events: list[Event]) -> list[Entry]:
    entries = []
    for event in events:
        words, tone, detail = (
            (event["kind"], "plain", "") if event["erased"] else _tell(event["kind"], event["payload"])
        )
        entries.append(Entry(event["at"], event["actor"].partition(":")[2], words, tone, detail or ""))
    return entries


def _tell(kind: Kind, payload: dict[str, Any]) -> tuple[str, str, str | None]:
    error = (payload.get("error") or {}).get("message")
    match kind:
        case Kind.CALL_HELD:
            return HELD_BECAUSE.get(payload["cause"], "Held"), "warn", ""
        case Kind.CALL_VOTED:
            words, tone = ("Approved", "good") if payload["approve"] else ("Rejected", "bad")
            return words, tone, payload.get("comment")
        case Kind.CALL_ESCALATED:
            return f"Escalated to {payload['group']}", "warn", ""
        case Kind.CALL_STARTED:
            grants = payload.get("grants") or {}
            return (
                "Started" + "".join(f", past {rule} by {user}'s grant" for rule, user in grants.items()),
                "info",
                "",
            )
        case Kind.CALL_POSTPONED:
            why = "Turned away with no effect" if payload.get("status") else "Could not start yet"
            return f"{why}, and is tried again until the approval expires", "warn", error
        case Kind.CALL_RETRIED:
            return f"Tried again, attempt {payload['attempt']}", "info", error
        case Kind.CALL_FINISHED:
            return *STATUSES[payload["status"]], error
        case Kind.CALL_CONTRADICTED:
            return f"Its late result disagrees: the tool says that it {payload['reported']}", "bad", ""
        case Kind.CALL_SETTLED:
            words, tone = STATUSES[payload["status"]]
            return f"Settled as {words.lower()}", tone, payload.get("note")
    return PLAIN.get(kind, kind), "plain", ""
