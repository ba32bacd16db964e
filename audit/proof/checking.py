"""Checking a receipt. It needs the public key and nothing else: no server, database or settings."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import rfc8785

from audit.events import Kind
from audit.marks import describe
from audit.proof import approval, formats, merkle, plans
from audit.proof.formats import Unproven

Json = dict[str, Any]

_WAITING = ("queued", "pending_approval")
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
_ACTS: dict[str, str] = {Kind.CALL_VOTED: "vote", Kind.CALL_EDITED: "edit", Kind.CALL_SETTLED: "settlement"}


class Doubt(str):
    """A sentence that warns, among those that say what is proved."""

    is_doubt = True


def summarize(events: Sequence[Json]) -> Json:
    """What the events add up to, for a reader who wants no more. The latest value of each field wins."""
    summary: Json = dict.fromkeys((*_PROPOSAL, *_LATEST, "confinement", "result"))
    summary["votes"] = []
    for event in events:
        data = event["payload"] or {}
        summary.update({name: data[name] for name in (*_LATEST, "confinement") if data.get(name) is not None})
        if data.get("denial"):  # a budget or a freeze denies what the rules allow
            summary["decision"] = {"rules": [], "holds": [], **(summary["decision"] or {}), "outcome": "deny"}
        if event["kind"] == Kind.CALL_PROPOSED:
            summary.update({name: data.get(name) for name in _PROPOSAL})
        elif event["kind"] == Kind.CALL_VOTED and data:
            vote = {name: data.get(name) for name in ("user", "approve", "round", "digest", "comment")}
            marks = {"marks": data["marks"]} if "marks" in data else {}
            summary["votes"].append({**vote, "at": event["at"], **marks})
        elif event["kind"] in (Kind.CALL_FINISHED, Kind.CALL_SETTLED) and data:
            summary["result"] = {name: data.get(name) for name in ("content", "truncated", "error")}
            if data.get("trace", {}).get("emulated"):
                summary["result"]["emulated"] = True
    return summary


def check_receipt(receipt: Any, trusted_keys: Sequence[str]) -> list[str]:
    """What the receipt proves, in sentences. Raises Unproven at the first thing that does not hold."""
    try:
        return _check(receipt, trusted_keys)
    except KeyError as error:
        raise Unproven(f"The receipt is malformed: a member named {error} is missing.") from error
    except (TypeError, ValueError, AttributeError, IndexError, RecursionError) as error:
        raise Unproven(f"The receipt is malformed: a value is not of its member's kind ({error}).") from error


def _check(receipt: Any, trusted_keys: Sequence[str]) -> list[str]:
    formats.check_format(receipt, formats.RECEIPT, trusted_keys)
    checkpoint, events = receipt["checkpoint"], receipt["events"]
    formats.check_signature(checkpoint, formats.CHECKPOINT, trusted_keys)
    _require(checkpoint["tenant"] == receipt["tenant"], "The checkpoint is another tenant's.")
    positions = [event["position"] for event in events]
    for position in positions:
        _require(type(position) is int, f"An event's position must be a whole number, not {position!a:.40}.")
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
    proved += _only_observed(events)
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
    bound: Json = {}
    votes: dict[str, Json] = {}
    proved: list[str] = []
    is_edited = is_started = False
    for event in receipt["events"]:
        kind, data = event["kind"], event["payload"] or {}
        if kind == Kind.CALL_HELD:
            binds = _check_digest(event, receipt)
            if data["digest"] != held.get("digest"):  # a round that opens again keeps its votes
                bound, votes = approval.bound_by(data), {}
                _check_told(event, bound)
                proved.append(binds)
            held, is_edited = data, False
        elif kind == Kind.CALL_RESTORED:
            votes = {}
            proved.append("The call was open in a backup that was restored, which voided its votes so far.")
        elif kind in (Kind.CALL_VOTED, Kind.CALL_APPROVED, Kind.CALL_STARTED) or data.get("digest"):
            named = data.get("digest") or None
            _require(named == held.get("digest"), f"{_name(event)} names a digest that was not the open one.")
        is_edited |= kind == Kind.CALL_EDITED
        is_started = kind == Kind.CALL_STARTED or (is_started and data.get("status") not in _WAITING)
        if kind == Kind.CALL_VOTED:
            _require(held, f"{_name(event)} is a vote on a call that was not held.")
            votes[data["user"]] = data
            verb = "approved" if data["approve"] is True else "rejected"
            where = f", {_check_place(event, receipt)}" if data.get("plan") else ""
            proved.append(f"{data['user']} {verb} that digest{where}.")
        elif kind == Kind.CALL_SETTLED and data.get("user"):
            proved.append(f"{data['user']} settled its unknown outcome as {data['status']}.")
        elif kind == Kind.CALL_STARTED and held:
            needed = _check_start(event, held, votes, receipt["events"][0]["payload"]["principal"])
            proved.append(
                f"The call started under that digest, after those votes. Its holds needed {needed}."
            )
        if held and (is_started or not is_edited):
            # A call that is waiting is inspected again, and may end because that shows something else.
            _check_told(event, bound, only=None if is_started else "arguments")
        proved += [_doubt(kind, data["user"], mark) for mark in data.get("marks", [])]
    if held and (moved := approval.unbound_in(summarize(receipt["events"]), bound)):
        what = " and ".join(moved)
        proved.append(f"Its {what} changed after that digest, and nothing started with the change.")
    return proved


def _only_observed(events: Sequence[Json]) -> list[Doubt]:
    starts = [event["payload"] or {} for event in events if event["kind"] == Kind.CALL_STARTED]
    said = []
    for start in starts:
        if would := start.get("decision", {}).get("observed"):
            fate = {"allow": "allowed", "hold": "held", "deny": "denied"}[would["outcome"]]
            by = f" by {', '.join(would['rules'])}" if would["rules"] else ""
            nobody = "" if start.get("digest") else ", and nobody approved it"
            said.append(f"The call was only observed{nobody}. Enforced, it would have been {fate}{by}.")
    return [Doubt(sentence) for sentence in dict.fromkeys(said)]


def _check_place(event: Json, receipt: Json) -> str:
    vote = event["payload"]
    place, bound = vote["plan"], vote["plan"]["bound"]
    fault = plans.fault_in_place(place, receipt["tenant"], receipt["call"], vote["digest"])
    _require(not fault, f"{_name(event)} is a vote on {fault}.")
    proposed_in = receipt["events"][0]["payload"].get("plan")
    _require(bound["plan"] == proposed_in, f"{_name(event)} is a vote on another plan than the call's.")
    row = f"{place['row'] + 1:,} of the {bound['rows']:,}"
    return f"as number {row} in the digest of {bound['plan']}, {place['digest'][:12]}"


def _doubt(kind: str, user: str, mark: Json) -> Doubt:
    act = f"The {_ACTS.get(kind, 'act')} by {user}"
    return Doubt(f"{act} may be someone else's: at {mark['at']}, {describe(mark, 'their account')}.")


def _check_told(event: Json, bound: Json, only: str | None = None) -> None:
    for name in approval.unbound_in(event["payload"] or {}, bound):
        _require(only not in (None, name), f"{_name(event)} differs from the digest in its {name}.")


def _check_digest(event: Json, receipt: Json) -> str:
    held = event["payload"]
    bound, disclosed = held["bound"], held.get("disclosed") or {}
    digest = sha256(rfc8785.dumps(bound)).hexdigest()
    _require(digest == held["digest"], f"{_name(event)} has a digest that is not the hash of what it binds.")
    proposed = receipt["events"][0]["payload"]
    expected = {
        "format": 2 if "request" in bound else 1,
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
    if "principal" in disclosed:
        whom = (disclosed["principal"]["value"] or {}).get("id")
        alike = approval.agree(whom or None, proposed["principal"] or None)
        _require(alike, f"{_name(event)} binds another principal.")
    if "arguments" in disclosed:
        alike = _same(disclosed["arguments"]["value"], held["arguments"])
        _require(alike, f"{_name(event)} shows other arguments than its digest binds.")
    salted = ("arguments", "principal", "resource_id", "preview", "request", "accounts")
    hidden = [name for name in salted if name in bound and name not in disclosed]
    parts = [f"the disclosed {', '.join(sorted(disclosed))}"] * bool(disclosed)
    parts += [f"the redacted {', '.join(hidden)} by hash only"] * bool(hidden)
    return f"The digest of round {held['round']}, {digest[:12]}, binds {' and '.join(parts)}."


def _check_start(event: Json, held: Json, votes: dict[str, Json], principal: str | None) -> int:
    start = event["payload"]
    counted = [votes.get(name, {}) for name in dict.fromkeys(start["approvers"])]
    voted = counted and all(vote.get("approve") is True for vote in counted)
    _require(voted, f"{_name(event)} started the call without the votes that it claims.")
    fault = approval.fault_in_votes(held["holds"], counted, principal)
    _require(not fault, f"{_name(event)} started the call {fault}.")
    same_tool = start.get("tool_version", held["tool_version"]) == held["tool_version"]
    _require(same_tool, f"{_name(event)} started another version of the tool than was approved.")
    return approval.seats_needed(held["holds"])
