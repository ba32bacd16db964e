"""The labels that a recorded call's run would have carried under a draft."""

from datetime import datetime
from functools import lru_cache

from django.db.models import Min, Q

from dispatch.catalog.in_force import Catalog, catalog_by_id
from dispatch.models import Call
from dispatch.policy.endings import Status

# When a tool first labelled a run, the labels that it gave, and those that the draft would give.
Sighting = tuple[datetime, list[str], list[str]]
DEFAULT_RUN = "default-"


class Relabeller:
    def __init__(self, draft: Catalog) -> None:
        self._draft = draft
        self._gives_any = any(tool.labels for tool in draft.config.tools.values())
        self._sightings = lru_cache(maxsize=4096)(self._read)
        self._doubtful = lru_cache(maxsize=64)(self._no_longer_given)

    def possible(self, call: Call) -> list[list[str]]:
        """One list of labels; or two, where a label came from another run and so cannot be traced."""
        run, recorded = call.run, set(call.facts["run"]["labels"])
        if not (recorded or self._gives_any):
            return [[]]
        decided_at = datetime.fromisoformat(call.facts["now"])
        # A default run hands its labels on to the next.
        run_id = None if run.name.startswith(DEFAULT_RUN) else run.id
        sightings = self._sightings(run.agent_id, run.principal_id, run_id)
        gave = {label for at, labels, _ in sightings if at <= decided_at for label in labels}
        gives = {label for at, _, labels in sightings if at <= decided_at for label in labels}
        most = (recorded - (gave - gives)) | (gives - gave)
        least = most - (self._doubtful(call.catalog_id) - gives)
        return [sorted(most)] if least == most else [sorted(most), sorted(least)]

    def _read(self, agent_id: int, principal_id: str, run_id: str | None) -> list[Sighting]:
        if run_id:
            calls = Call.objects.filter(run_id=run_id)
        else:
            calls = Call.objects.filter(run__agent_id=agent_id, run__principal_id=principal_id)
        saw_upstream = calls.filter(Q(status=Status.SUCCEEDED) | Q(error_class="tool"))
        firsts = saw_upstream.values_list("run__name", "catalog_id", "tool").annotate(Min("changed_at"))
        # Names are encrypted, so SQL cannot pick out the default runs.
        earliest: dict[tuple[int | None, str], datetime] = {}
        for name, catalog_id, tool, at in firsts:
            if run_id or name.startswith(DEFAULT_RUN):
                earliest[catalog_id, tool] = min(at, earliest.get((catalog_id, tool), at))
        return [
            (at, _labels_of(catalog_by_id(catalog_id), tool), _labels_of(self._draft, tool))
            for (catalog_id, tool), at in earliest.items()
        ]

    def _no_longer_given(self, catalog_id: int | None) -> set[str]:
        """The labels that some tool gave, and does not give in the draft."""
        return {
            label
            for name, tool in catalog_by_id(catalog_id).config.tools.items()
            for label in tool.labels
            if label not in _labels_of(self._draft, name)
        }


def _labels_of(catalog: Catalog, name: str) -> list[str]:
    tool = catalog.find(name)
    return tool.config.labels if tool else []
