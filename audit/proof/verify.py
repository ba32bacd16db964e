"""Verifying a tenant's whole log, in one pass and flat memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any

from django.db.models import Q

from audit import rows
from audit.events import Kind
from audit.log import is_genuine, mac_of
from audit.models import Event, Node
from audit.proof import formats, merkle, sealing
from audit.proof.formats import Unproven
from audit.proof.records_check import RecordsCheck
from audit.rows import Row

Checkpoint = dict[str, Any]
Progress = Callable[[int, int], None]  # done, and the total

_MOST_UNSEALED_CHECKED = 10_000


@dataclass
class Report:
    checkpoint: Checkpoint | None = None
    events: int = 0
    erased: int = 0
    calls: int = 0
    unsealed: int = 0
    # The first fault of each sort: in the log, among unsealed events, and in the search tables.
    findings: list[str] = field(default_factory=list)


def verify(
    tenant: str, *, kept: Sequence[Any] = (), keys: Sequence[str] = (), progress: Progress = lambda *_: None
) -> Report:
    """`kept` are checkpoints from earlier. `keys` are the signers to trust, if not this instance's own."""
    for checkpoint in kept:
        formats.check_signature(checkpoint, formats.CHECKPOINT, keys or sealing.public_keys())
        if checkpoint["tenant"] != tenant:
            raise Unproven(f"The kept checkpoint is of the tenant {checkpoint['tenant']}, not {tenant}.")
    report = Report()
    with rows.snapshot():
        try:
            report.checkpoint = sealing.latest_checkpoint(tenant, keys)
            in_records = _Walk(tenant, report, kept).run(progress)
        except Unproven as finding:
            report.findings.append(str(finding))
            in_records = None
        report.unsealed = Event.objects.filter(tenant=tenant, position=None).count()
        report.findings += filter(None, [_first_forgery(tenant), in_records])
    return report


def describe(row: Row) -> str:
    return f"Event {row.id} ({row.kind}{row.call_id and ' of '}{row.call_id}, {row.at})"


def _first_forgery(tenant: str) -> str | None:
    refused = rows.select("tenant = %s AND position < 0 ORDER BY position, id LIMIT 1", [tenant])
    waiting = sealing.unsealed(tenant, _MOST_UNSEALED_CHECKED)
    for row in refused + [row for row in waiting if not is_genuine(row)]:
        return (
            f"{describe(row)} was inserted, or edited before it was sealed: the gateway did not write it so."
        )
    return None


class _Walk:
    def __init__(self, tenant: str, report: Report, kept: Sequence[Checkpoint]) -> None:
        self.tenant, self.report, self.kept = tenant, report, kept
        self.size: int = report.checkpoint["size"] if report.checkpoint else 0
        self.kept_sizes = {checkpoint["size"] for checkpoint in kept}
        self.tree = merkle.Tree()
        self.erased_by = lru_cache(maxsize=256)(self._erased_by)

    def run(self, progress: Progress) -> str | None:
        """Raises at the first fault in the log. Returns the first in the search tables."""
        records, in_records = RecordsCheck(self.tenant), None
        for batch in rows.sealed(self.tenant):
            self._check_nodes([node for row in batch for node in self._take(row)])
            in_records = in_records or records.take(batch)
            self.report.events, self.report.calls = self.tree.size, records.calls
            progress(self.tree.size, self.size)
        self._check_end()
        return in_records or records.finish()

    def _take(self, row: Row) -> list[merkle.Subtree]:
        leaf = row.leaf()
        if (
            row.position != self.tree.size
            or row.position >= self.size
            or row.mac != mac_of(leaf, row.position)
        ):
            raise Unproven(self._misfit(row, leaf))
        if row.erased_by is not None or not row.payload_matches():
            self._check_erased(row)
        nodes = self.tree.append(merkle.leaf_hash(leaf), report_from=Node.LOWEST)
        if self.tree.size in self.kept_sizes:
            self._check_kept()
        return nodes

    def _misfit(self, row: Row, leaf: bytes) -> str:
        due, event = self.tree.size, describe(row)
        if not self.report.checkpoint:
            return "The log has sealed events but no checkpoint: it was removed."
        if not isinstance(row.position, int) or row.position > due:
            return f"The event at position {due} was removed. The next is: {event}."
        if row.position < due or row.position >= self.size:
            return f"{event} was inserted at position {row.position}."
        if len(rows.between(self.tenant, due, due + 1)) > 1:
            return f"{event} was inserted at position {due}."
        for sealed_at in range(max(0, due - 100_000), min(self.size, due + 100_000)):
            if row.mac == mac_of(leaf, sealed_at):
                return (
                    f"{event} was moved from position {sealed_at} to {due}: events were reordered or removed."
                )
        return f"{event} at position {due} was edited, or put in place of the one that was sealed."

    def _check_erased(self, row: Row) -> None:
        if row.payload or row.salt:
            raise Unproven(f"{describe(row)} at position {row.position} was edited: its payload has changed.")
        later = isinstance(row.erased_by, int) and row.erased_by > row.position
        if not later or not formats.in_ranges(row.position, self.erased_by(row.erased_by)):
            raise Unproven(
                f"{describe(row)} at position {row.position} lost its payload, "
                "and no erasure accounts for that."
            )
        self.report.erased += 1

    def _erased_by(self, position: int) -> list[list[int]]:
        """What the erasure at this position covers. The walk checks that event itself when it gets there."""
        for row in rows.at_positions(self.tenant, [position]):
            if row.kind == Kind.AUDIT_ERASED and row.payload and is_genuine(row):
                covered: list[list[int]] = (row.data() or {})["positions"]
                return covered
        return []

    def _check_kept(self) -> None:
        for checkpoint in self.kept:
            if checkpoint["size"] == self.tree.size and checkpoint["root"] != self.tree.root.hex():
                raise Unproven(
                    f"The log was rebuilt: its first {self.tree.size:,} events are not those that the kept "
                    f"checkpoint of {checkpoint['at']} signed."
                )

    def _check_nodes(self, nodes: list[merkle.Subtree]) -> None:
        if not nodes:
            return
        places = Q()
        for height, group in groupby(sorted(nodes), lambda node: node.height):
            numbers = [node.number for node in group]
            places |= Q(tenant=self.tenant, height=height, number__range=(numbers[0], numbers[-1]))
        stored = set(Node.objects.filter(places).values_list("height", "number", "hash"))
        for height, number, hashed in nodes:
            if (height, number, hashed.hex()) not in stored:
                first, last = number << height, ((number + 1) << height) - 1
                raise Unproven(f"The stored tree disagrees with the events at positions {first} to {last}.")

    def _check_end(self) -> None:
        if self.tree.size < self.size:
            raise Unproven(
                f"The event at position {self.tree.size} was removed, with any after it: "
                f"the latest checkpoint signed {self.size:,} events."
            )
        if self.report.checkpoint and self.report.checkpoint["root"] != self.tree.root.hex():
            raise Unproven("The events are not those that the latest checkpoint signed.")
        for checkpoint in self.kept:
            if checkpoint["size"] > self.tree.size:
                raise Unproven(
                    f"The log was cut short: it has {self.tree.size:,} events, and the kept checkpoint of "
                    f"{checkpoint['at']} signed {checkpoint['size']:,}."
                )
