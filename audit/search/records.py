"""Adding up a call's events into its record. It takes any payload: a fault here would stop the sealer."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from audit.events import Kind
from audit.models import CallRecord, JSONText, write_json
from audit.rows import Row, stored_time

ERASED = "erased"
Record = dict[str, Any]

COLUMNS = [field.attname for field in CallRecord._meta.fields if field.name != "mac"]
_JSON_COLUMNS = [field.attname for field in CallRecord._meta.fields if isinstance(field, JSONText)]
_BLANK = {field.attname: None if field.null else "" for field in CallRecord._meta.fields}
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
    for name in _JSON_COLUMNS:
        value = row[name]
        row[name] = None if value is None else "[]" if value == [] else write_json(value)
    return [row[name] for name in COLUMNS]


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
