"""A draft configuration over recorded calls.

Each call is judged twice from its stored inputs: by the catalog of its latest decision, and by the draft.
Both sides therefore leave out what is not policy: budgets, freezes, grants and reviewers' votes.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db import transaction

from audit.events import Kind
from audit.log import record
from dispatch.catalog import Catalog, Tool, catalog_by_id, content_hash, current_catalog
from dispatch.digest import Shown
from dispatch.models import Call, first_id_at
from dispatch.values.strict import canonical
from secondkey.tuning.verdicts import Verdict, judge

BATCH = 200
REASONS = {
    "erased": "Its inputs were erased.",
    "tool_gone": "The draft has no such tool.",
    "tool_changed": "The draft inspects the resource another way, so the recorded look does not apply.",
    "never_inspected": "The decision reads the resource, and this call's was never inspected.",
}
# The keys of a tool that have no bearing on what its inspection finds.
NOT_OF_THE_INSPECTION = {
    *("description", "effect", "high_impact", "input", "repair", "authorize", "idempotent", "conditional"),
    *("polled", "timeout", "retries", "concurrency", "output", "max_result", "labels", "redact"),
    *("detect_secrets", "neutralize", "authorize_result", "sandbox"),
}
_READ = ("tool", "status", "effect", "error_code", "catalog", "created_at", "edited")
_INPUTS = ("arguments", "principal", "facts", "inspection")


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
        if (self.before.outcome, self.after.outcome) == ("hold", "allow"):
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
    same: int = 0
    changes: Counter[tuple[str, str]] = field(default_factory=Counter)  # by outcome, before and after
    unjudged: Counter[str] = field(default_factory=Counter)
    reached: datetime | None = None  # the time of the oldest call that was read
    _looks_alike: dict[tuple[int | None, str], bool] = field(default_factory=dict)

    @property
    def calls(self) -> int:
        return self.same + self.changes.total() + self.unjudged.total()

    def batches(self, *, actor: str) -> Iterator[list[Finding]]:
        """Newest first. A draft's rules can probe redacted fields, so each replay is an event."""
        digest = content_hash(self.draft.bundle.model_dump(mode="json", exclude_unset=True))
        with transaction.atomic():
            record(
                Kind.POLICY_REPLAYED, self.tenant, actor, {"draft": digest, "since": self.since.isoformat()}
            )
        calls = Call.objects.filter(tenant_id=self.tenant, id__gte=first_id_at("call", self.since))
        page = calls = calls.only(*_READ, *_INPUTS).order_by("-id")
        while batch := list(page[:BATCH]):
            self.reached, page = batch[-1].created_at, calls.filter(id__lt=batch[-1].id)
            yield [finding for call in batch if (finding := self._count(self._compare(call)))]

    def caveats(self) -> list[str]:
        """How the draft differs from the catalog in force, in ways that a replay does not show."""
        current, caveats = current_catalog(self.tenant), []
        if current.config.budgets != self.draft.config.budgets:
            caveats.append("The draft changes budgets, which are not replayed.")
        if current.config.toolsets != self.draft.config.toolsets:
            caveats.append("The draft changes toolsets, which are not replayed.")
        if any(
            name in current.tools and current.tools[name].config.labels != tool.config.labels
            for name, tool in self.draft.tools.items()
        ):
            caveats.append("The draft changes a tool's labels. Each run keeps the labels that it had then.")
        return caveats

    def _count(self, finding: Finding | None) -> Finding | None:
        if finding is None:
            self.same += 1
        elif finding.before and finding.after:
            self.changes[finding.before.outcome, finding.after.outcome] += 1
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
        before = judge(catalog, was, call) if was else Verdict("invalid", "unknown_tool")
        if was and not call.effect and before.code != "unknown_tool":
            return None  # it was outside its run's toolset, so it never met a rule
        if tool is None:
            return Finding(call, reason="tool_gone") if call.effect else None
        alike = was is not None and self._inspects_alike(catalog, was, tool)
        after = judge(self.draft, tool, call, knows_resource=alike)
        if call.error_code == "not_found_or_forbidden" and not call.inspection and before.outcome != "deny":
            # There was no such resource, which is a denial whatever the rules say.
            return None if alike else Finding(call, reason="tool_changed")
        if after.outcome == "undecided":
            return Finding(call, reason="tool_changed" if call.inspection else "never_inspected")
        if before.outcome == "undecided":
            return Finding(call, reason="never_inspected")
        return None if after.has_effect_of(before) else Finding(call, before, after)

    def _inspects_alike(self, catalog: Catalog, was: Tool, tool: Tool) -> bool:
        key = (catalog.id, was.name)
        if key not in self._looks_alike:
            self._looks_alike[key] = _way_of_inspecting(catalog, was) == _way_of_inspecting(self.draft, tool)
        return self._looks_alike[key]


def _undo_edits(call: Call) -> None:
    """In memory. Under the draft, what the model proposed might never have reached a reviewer."""
    shown = Shown.of(call.approvals.get(round=1))
    call.arguments = canonical(shown.arguments)
    call.inspection = (
        None if shown.resource_id is None else {"resource": shown.resource, "version": shown.version}
    )


def _way_of_inspecting(catalog: Catalog, tool: Tool) -> object:
    if http := tool.config.http:
        finds = {"url", "also", "missing", "version"}
        return http.inspect and (http.credential, http.inspect.model_dump(include=finds))
    if mock := tool.config.mock:
        return mock.inspect and (mock.inspect.resource, mock.inspect.version)
    return tool.config.model_dump(exclude=NOT_OF_THE_INSPECTION), catalog.bundle.sources.get(tool.name)
