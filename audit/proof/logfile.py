"""The whole log as a file, from which another program can recompute the signed root."""

from collections.abc import Iterator

from django.db import transaction

from audit import rows, upkeep
from audit.events import EXPORTED, Exported
from audit.log import record
from audit.proof import sealing
from audit.proof.receipts import as_evidence
from audit.search.export import Chunk, json_lines


def export_log(tenant: str, *, actor: str) -> Iterator[Chunk]:
    """A checkpoint, then each event that it signed."""
    with transaction.atomic():
        record(EXPORTED, tenant, actor, Exported(what="log", format="jsonl", query=""))
    upkeep.bring_up_to_date(tenant)
    with rows.snapshot():
        yield 0, json_lines([sealing.latest_checkpoint(tenant) or {}])
        for batch in rows.sealed(tenant):
            yield len(batch), json_lines(map(as_evidence, batch))
