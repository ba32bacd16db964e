"""Adding up a call's events into its record. It takes any payload: a fault here would stop the sealer."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from audit import datakeys
from audit.events import Kind
from audit.models import CallRecord, JSONText, write_json
from audit.proof.formats import read_canonical
from audit.rows import Row, stored_time

ERASED = "erased"
Record = dict[str, Any]

# The fields of a record, in the order in which they are shown.
MEANINGS = {
    "id": "The call's id.",
    "at": "When it was proposed.",
    "changed_at": "The time of its latest event.",
    "status": "Its status, or `erased`.",
    "tool": "The tool's name.",
    "effect": "`read` or `write`.",
    "agent": "The agent's name.",
    "principal": "The principal's id.",
    "run": "The run's name.",
    "run_id": "The run's id.",
    "turn": "The turn's name.",
    **dict.fromkeys(("model", "prompt_version"), "As the agent reported it."),
    "catalog": "The hash of the catalog that decided it.",
    "tool_version": "The version of the tool's definition.",
    "idempotency_key": "The key, hashed.",
    "trace_id": "The id of its OpenTelemetry trace.",
    "arguments": "Its arguments, redacted.",
    **dict.fromkeys(("resource_id", "resource_version", "resource"), "What the inspection found, redacted."),
    "summary": "The preview's summary, redacted.",
    "decision": "`allow`, `hold` or `deny`.",
    "rules": "The rules that matched or had an error. Its events have each rule's outcome.",
    "shadow": "The same for shadow rules, with what each would have done.",
    "holds": "The holds that were put on it.",
    "digest": "The hash that its latest round's votes bind.",
    "approvers": "Who approved its latest round.",
    "votes": "Every vote, in every round.",
    "decision_ms": "The wait for votes.",
    "attempts": "How many times the tool was tried.",
    "isolation": "The sandbox's isolation level.",
    "image": "The sandbox's image.",
    **dict.fromkeys(("error_class", "error_code", "error_message"), "Its error, if it has one."),
    "start": "How the sandbox started: `cold`, `warm`, `restored` or `kept`.",
    **dict.fromkeys(("queue_ms", "inspect_ms", "start_ms", "run_ms"), "The time of each step."),
    "total_ms": "The time from its proposal to its end.",
    **dict.fromkeys(("tokens", "cost"), "For the whole turn, so do not add them up across a turn's calls."),
    "observed": "If it was only observed: the `outcome` that it would have had, and the `rules` behind that.",
}
FIELDS = tuple(MEANINGS)
# Each encrypted column, and the fields in it. There are two, so that facets need not read the arguments.
ENCRYPTED = {
    "brief": (
        *("tool", "principal", "run", "turn", "model", "prompt_version", "trace_id"),
        *("resource_id", "resource_version", "error_code", "error_message"),
    ),
    "contents": ("arguments", "resource", "summary"),
}
COLUMNS = [field.attname for field in CallRecord._meta.fields if field.name != "mac"]
JSON_COLUMNS = [field.attname for field in CallRecord._meta.fields if isinstance(field, JSONText)]
_BLANK = {
    **dict.fromkeys(FIELDS, ""),
    **{field.attname: None for field in CallRecord._meta.fields if field.null},
    "arguments": None,
    "resource": None,
}
_PROPOSED = (
    *("tool", "effect", "agent", "principal", "run", "run_id", "turn"),
    *("model", "prompt_version", "idempotency_key", "trace_id"),
)
_TIMINGS = ("queue_ms", "inspect_ms", "start_ms", "run_ms")
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_TIE_BITS = 20


def key_at(moment: datetime) -> int:
    """Keys are in order of time, so a range of dates is a range of keys, and a key is a page's cursor."""
    return (moment - _EPOCH) // _MILLISECOND << _TIE_BITS


def key_of(row: Row) -> int:
    return key_at(datetime.fromisoformat(row.at)) + row.id % (1 << _TIE_BITS)


def same_moment(key: int, other: int) -> bool:
    return key >> _TIE_BITS == other >> _TIE_BITS


def time_of(key: int) -> datetime:
    return _EPOCH + (key >> _TIE_BITS) * _MILLISECOND


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    if isinstance(value, dict):  # a principal or a tool may be given whole
        return text_of(value.get("id", value.get("name")))
    return "" if value is None else write_json(value)


def fold(events: Sequence[Row]) -> Record:
    """The record's columns, with `seen`: the values that search also finds it by."""
    first, last = events[0], events[-1]
    record: Record = {
        **_BLANK,
        "key": key_of(first),
        "tenant": first.tenant,
        "id": first.call_id,
        "at": first.at,
        "position": last.position,
        "changed_at": last.at,
        "erasable": False,
        "attempts": 0,
        "rules": [],
        "holds": [],
        "approvers": [],
        "votes": [],
        "seen": {"kind": [], "actor": [], "digest": [], "text": []},
    }
    for event in events:
        record["seen"]["kind"].append(event.kind)
        record["seen"]["actor"].append(event.actor)
        if (data := event.data()) is not None:
            record["erasable"] = True
            _take_shared(record, data)
            if take := _TAKE.get(event.kind):
                take(record, data, event)
    if first.erased_by is not None:
        record["status"] = ERASED
    if not record["agent"] and first.actor.startswith("agent:"):
        record["agent"] = first.actor.removeprefix("agent:")
    return record


def stored(record: Record) -> list[Any]:
    """The record's row, in the order of COLUMNS."""
    row = {**record, "at": stored_time(record["at"]), "changed_at": stored_time(record["changed_at"])}
    for name in JSON_COLUMNS:
        value = row[name]
        row[name] = None if value is None else "[]" if value == [] else write_json(value)
    for column, fields in ENCRYPTED.items():
        row[column] = datakeys.encrypt(write_json([record[name] for name in fields]))
    row["tool"] = record["tool"] if record["effect"] else ""
    return [row[name] for name in COLUMNS]


def decrypted(column: str, value: str) -> Record:
    """The fields in an encrypted column. They are blank if it is damaged, which `verify` reports."""
    try:
        return dict(zip(ENCRYPTED[column], read_canonical(datakeys.decrypt(value)), strict=True))
    except (ValueError, TypeError):
        return {name: _BLANK[name] for name in ENCRYPTED[column]}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _number(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) else None


def _count(value: Any) -> int:
    return value if type(value) is int else 0


def _since(earlier: str, event: Row) -> float:
    return (datetime.fromisoformat(event.at) - datetime.fromisoformat(earlier)) / _MILLISECOND


def _add_names(names: list[str], more: Any) -> None:
    names += [name for name in dict.fromkeys(map(text_of, _list(more))) if name not in names]


def _take_shared(record: Record, data: dict[str, Any]) -> None:
    """What any of a call's events may say. The latest wins."""
    for name in ("status", "catalog", "tool_version", "digest"):
        if value := data.get(name):
            record[name] = text_of(value)
    if data.get("digest"):
        record["seen"]["digest"].append(record["digest"])
    if "arguments" in data:
        record["arguments"] = data["arguments"]
    if decision := _object(data.get("decision")):
        rules = [rule for rule in map(_object, _list(decision.get("rules"))) if _matched(rule)]
        shadow = {text_of(rule): _verdict(rule) for rule in rules if rule.get("shadow")}
        record["shadow"] = shadow or None
        record["decision"] = text_of(decision.get("outcome"))
        _add_names(record["rules"], [rule for rule in rules if not rule.get("shadow")])
        _add_names(record["holds"], decision.get("holds"))
        record["observed"] = _observed(_object(decision.get("observed")))
    if denial := _object(data.get("denial")):  # a budget or a freeze denies what the rules allow
        record["decision"] = "deny"
        _add_names(record["rules"], denial.get("rules"))
        record["seen"]["text"].append(denial.get("reason"))
    if resource := _object(data.get("resource")):
        record["resource_id"] = text_of(resource.get("id"))
        record["resource_version"] = text_of(resource.get("version"))
        record["resource"] = resource.get("attributes")
    if preview := _object(data.get("preview")):
        record["summary"] = text_of(preview.get("summary"))
    if confinement := _object(data.get("confinement")):
        record["isolation"] = text_of(confinement.get("isolation"))
        record["image"] = text_of(confinement.get("image"))
    if trace := _object(data.get("trace")):
        record.update({name: _number(trace[name]) for name in _TIMINGS if name in trace})
        record["start"] = text_of(trace.get("start")) or record["start"]
    record["seen"]["text"] += [data[name] for name in ("comment", "note", "content") if data.get(name)]


def _matched(rule: dict[str, Any]) -> bool:
    return rule.get("result") in ("matched", "error")


def _observed(observed: dict[str, Any]) -> dict[str, Any] | None:
    rules = [text_of(name) for name in _list(observed.get("rules"))]
    return {"outcome": text_of(observed.get("outcome")), "rules": rules} if observed else None


def _verdict(rule: dict[str, Any]) -> str:
    return "error" if rule["result"] == "error" else text_of(rule.get("then"))


def _proposed(record: Record, data: dict[str, Any], _: Row) -> None:
    record.update({name: text_of(data[name]) for name in _PROPOSED if name in data})
    record["tokens"], record["cost"] = _number(data.get("tokens")), _number(data.get("cost"))
    record["seen"]["text"].append(data.get("provider_id"))


def _held(record: Record, data: dict[str, Any], event: Row) -> None:
    if record.get("held_digest") != record["digest"]:  # a new round voids the votes
        record["approvers"] = []
    record.update(held_digest=record["digest"], held_at=event.at, decision_ms=None)
    _add_names(record["holds"], data.get("holds"))


def _restored(record: Record, _data: dict[str, Any], _event: Row) -> None:
    if not record["attempts"]:  # once it has started, they are who let it
        record["approvers"] = []


def _voted(record: Record, data: dict[str, Any], event: Row) -> None:
    user, approve = text_of(data.get("user")), data.get("approve") is True
    record["votes"].append(
        {"user": user, "approve": approve, "round": _count(data.get("round")), "at": event.at}
    )
    if approve:
        _add_names(record["approvers"], [user])
    else:
        _decided(record, data, event)


def _decided(record: Record, _: dict[str, Any], event: Row) -> None:
    if "held_at" in record:
        record["decision_ms"] = _since(record["held_at"], event)


def _started(record: Record, data: dict[str, Any], _: Row) -> None:
    record["attempts"] = max(record["attempts"], _count(data.get("attempt")))
    _add_names(record["approvers"], data.get("approvers"))


def _ended(record: Record, data: dict[str, Any], event: Row) -> None:
    error = _object(data.get("error"))
    record.update({f"error_{name}": text_of(error.get(name)) for name in ("class", "code", "message")})
    record["attempts"] = max(record["attempts"], _count(data.get("attempts")))
    record["total_ms"] = _since(record["at"], event)


_TAKE = {
    str(Kind.CALL_PROPOSED): _proposed,
    str(Kind.CALL_HELD): _held,
    str(Kind.CALL_RESTORED): _restored,
    str(Kind.CALL_VOTED): _voted,
    str(Kind.CALL_APPROVED): _decided,
    str(Kind.CALL_STARTED): _started,
    str(Kind.CALL_RETRIED): _started,
    str(Kind.CALL_FINISHED): _ended,
    str(Kind.CALL_SETTLED): _ended,
}
