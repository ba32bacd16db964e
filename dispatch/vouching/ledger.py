"""What a run has read, written and had approved. A call looks up only its own values in it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from dispatch.catalog.in_force import Tool
from dispatch.kinds.results import Result
from dispatch.policy.facts import UNTRUSTED
from dispatch.values.mentions import Mention, as_whole, fits
from dispatch.vouching import sources, tasks
from dispatch.vouching.marks import Sensitive, sensitive_values

Key = tuple[str, ...]
# The run may have written anything, so no later result can be told from its own words.
WROTE_ANYTHING: Key = ("wrote anything",)
# The kinds of entry that a default run hands on to the next, as it does its labels.
HANDED_ON = ("wrote", *WROTE_ANYTHING, "known")


class Ledger(ABC):
    """One run's entries. Each names the call that first made it."""

    hands_on = False

    @abstractmethod
    def find(self, keys: Collection[Key]) -> dict[Key, str]: ...

    @abstractmethod
    def add(self, keys: Iterable[Key], call_id: str) -> None: ...


class SupposedLedger(Ledger):
    """Of a call that is only supposed, with the values that are supposed to be vouched for."""

    def __init__(self, vouched: Iterable[str] = ()) -> None:
        self._keys: set[Key] = {("vouched", *mention) for text in vouched for mention in as_whole(text)}

    def find(self, keys: Collection[Key]) -> dict[Key, str]:
        return {key: "" for key in keys if key in self._keys}

    def add(self, keys: Iterable[Key], call_id: str) -> None:
        self._keys.update(keys)


@dataclass(frozen=True)
class Voucher:
    by: Literal["task", "trusted_values", "result", "approval"]
    call_id: str = ""


@dataclass(frozen=True)
class Reading:
    """What a result gives to the ledger. It is worked out before any lock is taken."""

    vouched: set[Mention]
    seen: set[Mention]

    @classmethod
    def of(cls, tool: Tool, arguments: dict[str, Any], result: Result, *, is_doubted: bool) -> "Reading":
        """The result of a call with an unvouched value may stand for that value, as a short link does."""
        vouched = (
            set() if is_doubted or not result.provenance else sources.vouched_by(tool, arguments, result)
        )
        return cls(vouched, sources.seen_in(arguments, result) if UNTRUSTED in tool.config.labels else set())


def vouchers(
    ledger: Ledger, tool: Tool, values: list[Sensitive], task: str
) -> dict[Sensitive, Voucher | None]:
    found: dict[Sensitive, Voucher | None] = {value: _standing_voucher(tool, value, task) for value in values}
    asked = {value: _keys(tool, value) for value, voucher in found.items() if not voucher}
    entries = ledger.find({key for keys in asked.values() for key in keys.values()})
    for value, keys in asked.items():
        found[value] = next((Voucher(by, entries[key]) for by, key in keys.items() if key in entries), None)
    return found


def unvouched(
    ledger: Ledger, tool: Tool, values: list[Sensitive], task: str, labels: Collection[str]
) -> list[str]:
    if not values or UNTRUSTED not in labels:
        return []
    return sorted({value.argument for value, by in vouchers(ledger, tool, values, task).items() if not by})


def enter_start(
    ledger: Ledger,
    call_id: str,
    tool: Tool,
    arguments: dict[str, Any],
    labels: Collection[str],
    *,
    is_reviewed: bool,
) -> None:
    """`is_reviewed`: people approved this call by itself, and not through a plan or a grant."""
    keys = written(tool, arguments, labels)
    if is_reviewed:
        approvals = (_keys(tool, value).get("approval") for value in sensitive_values(tool, arguments))
        keys += filter(None, approvals)
    ledger.add(keys, call_id)


def written(tool: Tool, arguments: dict[str, Any], labels: Collection[str]) -> list[Key]:
    if tool.config.effect != "write" or tool.kind.keeps_to_itself:
        return []
    traces = sources.written_by(arguments)
    if traces is None or (UNTRUSTED in labels and sources.runs_code(tool, arguments)):
        return [WROTE_ANYTHING]
    return [("wrote", trace) for trace in traces]


def enter_result(ledger: Ledger, call_id: str, reading: Reading) -> None:
    traces = {mention: sources.traces_of(mention) for mention in reading.vouched}
    asked = {("wrote", trace) for whole, words in traces.values() for trace in (whole, *words)}
    # A value that a result gave before any run wrote it is `known`, so a later run may vouch for it again.
    kinds = ("vouched", "known") if ledger.hands_on else ("vouched",)
    known = {("known", *mention) for mention in traces if ledger.hands_on}
    found = ledger.find({*asked, *known, WROTE_ANYTHING}) if traces else {}
    vouched = [
        (kind, *mention)
        for mention, (whole, words) in traces.items()
        if ("known", *mention) in found
        or not (
            WROTE_ANYTHING in found
            or ("wrote", whole) in found
            or all(("wrote", each) in found for each in words)
        )
        for kind in kinds
    ]
    ledger.add([*vouched, *(("seen", *mention) for mention in reading.seen)], call_id)


def _standing_voucher(tool: Tool, value: Sensitive, task: str) -> Voucher | None:
    if (mention := value.mention) is None:
        return None
    if tasks.is_named(mention, task, value.argument):
        return Voucher("task")
    is_listed = any(fits(mention, pattern) for pattern in tool.catalog.config.trusted_values)
    return Voucher("trusted_values") if is_listed and value.is_a_destination else None


def _keys(tool: Tool, value: Sensitive) -> dict[Literal["result", "approval"], Key]:
    if not (value.mention and value.is_a_destination):
        return {}
    approved = ("approved", tool.name, value.argument, *value.mention)
    return {"result": ("vouched", *value.mention), "approval": approved}
