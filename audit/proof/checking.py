"""Checking a receipt. It needs the public key and nothing else: no server, database or settings."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import rfc8785

from audit.events import Kind
from audit.proof import formats, merkle
from audit.proof.formats import Unproven

Json = dict[str, Any]

_PROPOSAL = ("tool", "agent", "principal", "run", "model", "prompt_version")
_LATEST = (
    "status",
    "arguments",
    "catalog",
    "tool_version",
    "decision",
    "resource",
    "preview",
    "digest",
    "binding",
)


def summarize(events: Sequence[Json]) -> Json:
    """What the events add up to, for a reader who wants no more. The latest value of each field wins."""
    summary: Json = dict.fromkeys((*_PROPOSAL, *_LATEST, "confinement", "result"))
    summary["votes"] = []
    for event in events:
        data = event["payload"] or {}
        summary.update({name: data[name] for name in (*_LATEST, "confinement") if data.get(name) is not None})
        if event["kind"] == Kind.CALL_PROPOSED:
            summary.update({name: data.get(name) for name in _PROPOSAL})
        elif event["kind"] == Kind.CALL_VOTED and data:
            vote = {name: data.get(name) for name in ("user", "approve", "round", "digest", "comment")}
            summary["votes"].append({**vote, "at": event["at"]})
        elif event["kind"] in (Kind.CALL_FINISHED, Kind.CALL_SETTLED) and data:
            summary["result"] = {name: data.get(name) for name in ("content", "truncated", "error")}
    return summary


def check_receipt(receipt: Any, trusted_keys: Sequence[str]) -> list[str]:
    """What the receipt proves, in sentences. Raises Unproven at the first thing that does not hold."""
    try:
        return _check(receipt, trusted_keys)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        raise Unproven(f"The receipt is malformed ({type(error).__name__}: {error}).") from error


def _check(receipt: Any, trusted_keys: Sequence[str]) -> list[str]:
    formats.check_format(receipt, formats.RECEIPT, trusted_keys)
    checkpoint, events = receipt["checkpoint"], receipt["events"]
    formats.check_signature(checkpoint, formats.CHECKPOINT, trusted_keys)
    _require(checkpoint["tenant"] == receipt["tenant"], "The checkpoint is another tenant's.")
    positions = [event["position"] for event in events]
    _require(events and positions == sorted(set(positions)), "The events are not in the log's order.")
    for event in [*receipt["erasures"], *events]:
        _check_included(event, checkpoint)
    erased = [event for event in events if event["payload"] is None]
    for event in events:
        _require(event["call"] == receipt["call"], f"{_name(event)} is another call's.")
    for event in erased:
        _check_erased(event, receipt["erasures"])
    proved = [f"Its {len(events)} events are in the signed log of {checkpoint['size']:,} events, unchanged."]
    if erased:
        proved.append(f"The payloads of {len(erased)} were erased, and the log records that erasure.")
    # Retention may reach a repeat while its call is still waiting. All other payloads go together.
    if all(event["kind"] == Kind.CALL_JOINED for event in erased):
        proved += _check_approvals(receipt)
    _require(_same(receipt["summary"], summarize(events)), "The summary is not what the events say.")
    # Last, so that a more exact complaint comes first. Inclusion alone cannot show that nothing is left out.
    formats.check_signature(receipt, formats.RECEIPT, trusted_keys)
    return [*proved, f"The gateway signed that the call had no other events by {checkpoint['at']}."]


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unproven(otherwise)


def _same(one: Any, other: Any) -> bool:
    return rfc8785.dumps(one) == rfc8785.dumps(other)  # where true is not 1


def _name(event: Json) -> str:
    return f"Event {event['position']!a} ({event['kind']!a})"


def _check_included(event: Json, checkpoint: Json) -> None:
    if event["payload"] is not None:
        hashed = formats.salted_hash(event["salt"], rfc8785.dumps(event["payload"]))
        whole = len(event["salt"]) == 32 and hashed == event["payload_hash"]
        _require(whole, f"{_name(event)} has a payload that does not match its hash.")
    header = (event[name] for name in ("kind", "at", "actor", "call", "payload_hash"))
    included = merkle.is_included(
        merkle.leaf_hash(formats.leaf(checkpoint["tenant"], *header)),
        event["position"],
        checkpoint["size"],
        [bytes.fromhex(step) for step in event["path"]],
        bytes.fromhex(checkpoint["root"]),
    )
    _require(included, f"{_name(event)} is not in the signed log.")


def _check_erased(event: Json, erasures: list[Json]) -> None:
    covered = any(
        erasure["kind"] == Kind.AUDIT_ERASED
        and erasure["position"] > event["position"]
        and formats.in_ranges(event["position"], erasure["payload"]["positions"])
        for erasure in erasures
    )
    _require(covered, f"{_name(event)} has no payload, and no erasure accounts for that.")


def _check_approvals(receipt: Json) -> list[str]:
    held: Json = {}
    approvers: list[str] = []
    proved: list[str] = []
    for event in receipt["events"]:
        kind, data = event["kind"], event["payload"]
        if kind == Kind.CALL_HELD:
            binds = _check_digest(event, receipt)
            if data["digest"] != held.get("digest"):  # a round that opens again keeps its votes
                approvers = []
                proved.append(binds)
            held = data
        elif kind == Kind.CALL_RESTORED:
            approvers = []
            proved.append("The call was open in a backup that was restored, which voided its votes so far.")
        elif kind in (Kind.CALL_VOTED, Kind.CALL_APPROVED, Kind.CALL_STARTED):
            named = data.get("digest") or None
            _require(named == held.get("digest"), f"{_name(event)} names a digest that was not the open one.")
        if kind == Kind.CALL_VOTED:
            _require(held, f"{_name(event)} is a vote on a call that was not held.")
            approvers += [data["user"]] * (data["approve"] is True)
            verb = "approved" if data["approve"] is True else "rejected"
            proved.append(f"{data['user']} {verb} that digest.")
        elif kind == Kind.CALL_STARTED and held:
            _check_start(event, held, approvers)
            proved.append("The call started under that digest, after those votes.")
    return proved


def _check_digest(event: Json, receipt: Json) -> str:
    held = event["payload"]
    bound, disclosed = held["bound"], held.get("disclosed") or {}
    digest = sha256(rfc8785.dumps(bound)).hexdigest()
    _require(digest == held["digest"], f"{_name(event)} has a digest that is not the hash of what it binds.")
    proposed = receipt["events"][0]["payload"]
    expected = {
        "format": 1,
        "tenant": receipt["tenant"],
        "call": receipt["call"],
        "round": held["round"],
        "agent": proposed["agent"],
        "tool": proposed["tool"],
        "tool_version": held["tool_version"],
    }
    for name, value in expected.items():
        _require(_same(bound[name], value), f"{_name(event)} binds another {name}.")
    for name, shown in disclosed.items():
        hashed = formats.salted_hash(shown["salt"], rfc8785.dumps(shown["value"]))
        whole = len(shown["salt"]) == 32 and hashed == bound[name]
        _require(whole, f"{_name(event)} discloses {name!a}, but not the value that its digest binds.")
    if "arguments" in disclosed:
        alike = _same(disclosed["arguments"]["value"], held["arguments"])
        _require(alike, f"{_name(event)} shows other arguments than its digest binds.")
    hidden = [name for name in ("arguments", "principal", "resource_id", "preview") if name not in disclosed]
    parts = [f"the disclosed {', '.join(sorted(disclosed))}"] * bool(disclosed)
    parts += [f"the redacted {', '.join(hidden)} by hash only"] * bool(hidden)
    return f"The digest of round {held['round']}, {digest[:12]}, binds {' and '.join(parts)}."


def _check_start(event: Json, held: Json, approvers: list[str]) -> None:
    start = event["payload"]
    voted = approvers and set(start["approvers"]) <= set(approvers)
    _require(voted, f"{_name(event)} started the call without the votes that it claims.")
    same_tool = start.get("tool_version", held["tool_version"]) == held["tool_version"]
    _require(same_tool, f"{_name(event)} started another version of the tool than was approved.")
