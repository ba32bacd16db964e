"""A draft configuration over recorded calls.

Each call is judged twice from its stored inputs: by the catalog of its latest decision, and by the draft.
Both sides therefore leave out what is not policy: freezes, grants and reviewers' votes.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

from django.db import transaction

from audit.log import record
from dispatch.catalog.in_force import Catalog, Tool, catalog_by_id, content_hash, current_catalog
from dispatch.models import Call, first_id_at
from dispatch.policy.facts import UNTRUSTED
from dispatch.policy.judge import is_held_by_rules
from dispatch.values.strict import canonical
from dispatch.vouching.ledger import SupposedLedger
from secondkey import events
from secondkey.analysis.labels import Relabeller
from secondkey.analysis.ledgers import Ledgers
from secondkey.analysis.usage import History, room_as_recorded, stopped_by
from secondkey.analysis.verdicts import (
    USAGE_UNKNOWN,
    Room,
    Verdict,
    recorded_facts,
    verdict_on,
    without_observing,
)

BATCH = 200
REASONS = {
    "erased": "Its inputs were erased.",
    "tool_gone": "The draft has no such tool.",
    "tool_changed": "The draft inspects the resource another way, so the recorded look does not apply.",
    "never_inspected": "The decision reads the resource, and this call's was never inspected.",
    USAGE_UNKNOWN: "The draft changes a budget, and the record does not tell how much of it was used.",
    "labels_unknown": "The decision reads a label from another run, which the draft may no longer give.",
    "toolset_changed": "The draft moves its tool into or out of a toolset that it may have been held to.",
}
# What the reference adds to some of them.
DETAILS = {
    "erased": "Retention does that, and so does `audit erase`.",
    "tool_changed": "It has another address, credential or source, and the decision reads the resource.",
    "never_inspected": "It is listed only if the draft changes its tool, rules or budgets.",
    USAGE_UNKNOWN: (
        "This happens with a new budget of `seconds` or `result_bytes`, a cost at other prices, or erased "
        "calls."
    ),
}
_READ = ("tool", "status", "effect", "error_code", "catalog", "created_at", "edited", "holds")
_INPUTS = ("arguments", "principal", "facts", "inspection")
_OF_THE_RUN = ("tenant", "name", "principal_id", "toolset", "seconds", "result_bytes", "task", "agent__name")


@dataclass(frozen=True)
class Finding:
    call: Call
    before: Verdict | None = None
    after: Verdict | None = None
    reason: str = ""  # a key of REASONS, if it cannot be judged

    @property
    def explanation(self) -> str:
        if not (self.before and self.after):
            return REASONS[self.reason]
        if (self.before.label, self.after.label) == ("hold", "allow"):
            return f"no longer held by {', '.join(self.before.holds)}"
        return self.after.cause

    def to_json(self) -> dict[str, Any]:
        call = self.call
        found = {"call": call.id, "at": call.created_at.isoformat(), "tool": call.tool, "status": call.status}
        if self.before and self.after:
            return {**found, "before": self.before.to_json(), "after": self.after.to_json()}
        return {**found, "unjudged": self.reason}


@dataclass
class Replay:
    """Its counts grow as `findings` is read."""

    tenant: str
    draft: Catalog
    since: datetime
    deadline: float = math.inf  # of time.monotonic(); past it, no more usage is recounted
    same: int = 0
    changes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by outcome, before and after
    unjudged: Counter[str] = field(default_factory=Counter)
    reached: datetime | None = None  # the time of the oldest call that was read
    _looks_alike: dict[tuple[int | None, str], bool] = field(default_factory=dict)
    _unchanged: dict[tuple[int | None, str], bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._history = History(self.tenant, self.draft, self.since, self.deadline)
        self._relabeller, self._ledgers = Relabeller(self.draft), Ledgers(self.draft)

    @property
    def calls(self) -> int:
        return self.same + self.changes.total() + self.unjudged.total()

    def batches(self, *, actor: str) -> Iterator[list[Finding]]:
        """Newest first. A draft's rules can probe redacted fields, so each replay is an event."""
        digest = content_hash(self.draft.bundle.model_dump(mode="json", exclude_unset=True))
        payload = events.PolicyReplayed(draft=digest, since=self.since.isoformat())
        with transaction.atomic():
            record(events.POLICY_REPLAYED, self.tenant, actor, payload)
        calls = Call.objects.filter(tenant_id=self.tenant, id__gte=first_id_at("call", self.since))
        read = (*_READ, *_INPUTS, *(f"run__{name}" for name in _OF_THE_RUN))
        page = calls = calls.select_related("run__agent").only(*read).order_by("-id")
        while batch := list(page[:BATCH]):
            self.reached, page = batch[-1].created_at, calls.filter(id__lt=batch[-1].id)
            yield [finding for call in batch if (finding := self._count(self._compare(call)))]

    def caveats(self) -> list[str]:
        """How the draft differs from the catalog in force, in ways that decide no call."""
        if current_catalog(self.tenant).config.rate_limits != self.draft.config.rate_limits:
            return ["The draft changes rate limits, which count requests and are not replayed."]
        return []

    def _count(self, finding: Finding | None) -> Finding | None:
        if finding is None:
            self.same += 1
        elif finding.before and finding.after:
            self.changes[finding.before.label, finding.after.label] += 1
        else:
            self.unjudged[finding.reason] += 1
        return finding

    def _compare(self, call: Call) -> Finding | None:
        if call.facts is None:
            return Finding(call, reason="erased")
        if call.arguments is None:
            return None  # they were not JSON, under any catalog
        if call.edited:
            _undo_edits(call)
        catalog = catalog_by_id(call.catalog_id)
        was, tool = catalog.find(call.tool), self.draft.find(call.tool)
        stopped = stopped_by(call, catalog)
        room = partial(room_as_recorded, stopped)
        before = self._as_recorded(call, was, room) if was else Verdict("invalid", "unknown_tool")
        if was and tool and self._changes_toolset(call, catalog, was):
            return Finding(call, reason="toolset_changed")
        if was and not call.effect and before.code != "unknown_tool":
            return None  # it was outside its run's toolset, so it never met a rule
        if tool is None:
            return Finding(call, reason="tool_gone") if call.effect else None
        alike = was is not None and self._inspects_alike(catalog, was, tool)
        labels = self._relabeller.possible(call)
        if (
            was
            and alike
            and labels == [sorted(call.facts["run"]["labels"])]
            and self._is_unchanged(was, tool, catalog)
        ):
            return None  # whatever was not recorded, it is the same on both sides
        after, *others = self._under_the_draft(call, tool, labels, stopped, knows_resource=alike)
        if call.error_code == "not_found_or_forbidden" and not call.inspection and before.outcome != "deny":
            # There was no such resource, which is a denial whatever the rules say.
            return None if alike else Finding(call, reason="tool_changed")
        if not all(other.has_effect_of(after) for other in others):
            return Finding(call, reason="labels_unknown")
        if after.code == USAGE_UNKNOWN:
            return Finding(call, reason=USAGE_UNKNOWN)
        if after.outcome == "undecided":
            return Finding(call, reason="tool_changed" if call.inspection else "never_inspected")
        if before.outcome == "undecided":
            return Finding(call, reason="never_inspected")
        return None if after.has_effect_of(before) else Finding(call, before, after)

    def _as_recorded(self, call: Call, was: Tool, room: Room) -> Verdict:
        if was.policy.observe and is_held_by_rules(call.holds_met):  # before observing began
            was = without_observing(was.catalog).tools[was.name]
        return verdict_on(was, recorded_facts(call, was), room)

    def _under_the_draft(
        self, call: Call, tool: Tool, possible: list[list[str]], stopped: set[str], *, knows_resource: bool
    ) -> Iterator[Verdict]:
        """One verdict for each list of labels that the run may have carried."""
        room = partial(self._history.has_room, call, stopped)
        facts = recorded_facts(call, tool, with_resource=knows_resource)
        is_asked = tool.config.sensitive and any(UNTRUSTED in labels for labels in possible)
        ledger = self._ledgers.before(call) if is_asked else SupposedLedger()
        for labels in possible:
            yield verdict_on(tool, replace(facts, run={**facts.run, "labels": labels}), room, ledger=ledger)

    def _is_unchanged(self, was: Tool, tool: Tool, catalog: Catalog) -> bool:
        key = (catalog.id, was.name)
        if key not in self._unchanged:
            self._unchanged[key] = _all_that_decides(catalog, was) == _all_that_decides(self.draft, tool)
        return self._unchanged[key]

    def _changes_toolset(self, call: Call, catalog: Catalog, tool: Tool) -> bool:
        """A run's toolset is stored, but one that a request named is not."""
        toolsets = [call.run.toolset] if call.run.toolset and call.effect else catalog.config.toolsets
        return any(
            catalog.in_toolset(tool.name, each) != self.draft.in_toolset(tool.name, each)
            for each in toolsets
            if catalog.in_toolset(tool.name, each) == bool(call.effect)
        )

    def _inspects_alike(self, catalog: Catalog, was: Tool, tool: Tool) -> bool:
        key = (catalog.id, was.name)
        if key not in self._looks_alike:
            self._looks_alike[key] = was.kind.way_of_inspecting() == tool.kind.way_of_inspecting()
        return self._looks_alike[key]


def _undo_edits(call: Call) -> None:
    """In memory. Under the draft, what the model proposed might never have reached a reviewer."""
    shown = call.approvals.get(round=1).effect
    call.arguments = canonical(shown.arguments)
    call.inspection = (
        None if shown.resource_id is None else {"resource": shown.resource, "version": shown.version}
    )


def _all_that_decides(catalog: Catalog, tool: Tool) -> object:
    vouching = tool.config.sensitive and (catalog.config.trusted_values, catalog.config.tools)
    return (
        tool.name,
        tool.config,
        tool.rules,
        tool.budgets,
        catalog.config.prices,
        vouching,
        tool.policy.observe,
    )
