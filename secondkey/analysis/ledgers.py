"""The ledger that a recorded run would have had under a draft, at the moment of each decision."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from dispatch.catalog.in_force import Catalog
from dispatch.kinds.results import Result
from dispatch.models import Approval, Call
from dispatch.policy.endings import Status
from dispatch.vouching.ledger import Key, Ledger, Reading, enter_result, enter_start, unvouched
from dispatch.vouching.marks import sensitive_values


@dataclass
class TimedLedger(Ledger):
    now: datetime
    entries: dict[Key, tuple[datetime, str]] = field(default_factory=dict)

    def find(self, keys: Collection[Key]) -> dict[Key, str]:
        found = ((key, self.entries[key]) for key in keys if key in self.entries)
        return {key: call_id for key, (at, call_id) in found if at < self.now}

    def add(self, keys: Iterable[Key], call_id: str) -> None:
        for key in keys:
            self.entries.setdefault(key, (self.now, call_id))


class Ledgers:
    def __init__(self, draft: Catalog) -> None:
        self._draft = draft
        self._of_run = lru_cache(maxsize=256)(self._rebuild)

    def before(self, call: Call) -> Ledger:
        """As it stood when the call was first decided, and so without its own approval."""
        first = call.approvals.filter(round=1).values_list("opened_at", flat=True).first()
        return TimedLedger(first or _decided_at(call), self._of_run(call.run_id).entries)

    def _rebuild(self, run_id: str) -> TimedLedger:
        started = Call.objects.filter(run_id=run_id, attempts__gt=0, facts__isnull=False)
        calls = {call.id: call for call in started.only("tool", "arguments", "facts", "status", "changed_at")}
        used = Approval.objects.filter(call__run_id=run_id, state=Approval.State.USED).only("call_id")
        reviewed = {each.call_id for each in used.prefetch_related("votes") if each.was_reviewed_alone}
        steps = [(_decided_at(call), False, call.id) for call in calls.values()]
        steps += [
            (call.changed_at, True, call.id) for call in calls.values() if call.status == Status.SUCCEEDED
        ]
        ledger, labels, doubted = TimedLedger(datetime.min), set[str](), set[str]()  # noqa: DTZ901
        for ledger.now, has_ended, call_id in sorted(steps):
            call = calls[call_id]
            if (tool := self._draft.find(call.tool)) is None:
                continue
            arguments = json.loads(call.arguments)
            if has_ended:
                result = Result.from_json(Call.objects.values_list("result", flat=True).get(id=call_id))
                reading = Reading.of(tool, arguments, result, is_doubted=call_id in doubted)
                enter_result(ledger, call_id, Reading(reading.vouched, seen=set()))
                labels.update(tool.config.labels)
                continue
            if unvouched(
                ledger, tool, sensitive_values(tool, arguments), call.facts["run"].get("task", ""), labels
            ):
                doubted.add(call_id)
            enter_start(ledger, call_id, tool, arguments, labels, is_reviewed=call_id in reviewed)
        return ledger


def _decided_at(call: Call) -> datetime:
    return datetime.fromisoformat(call.facts["now"])
