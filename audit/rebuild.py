"""Making the search tables afresh from the events: after a restore, or when `verify` finds them wrong."""

from audit import rows
from audit.proof import sealing
from audit.proof.verify import Progress
from audit.search import indexing
from audit.search.plan import END
from audit.search.terms import scope_term
from audit.search.textindex import Match, text_index

BATCH = 500


def rebuild_search(tenant: str, progress: Progress = lambda *_: None) -> None:
    """Safe while the gateway runs, though searches miss older calls until it is done."""
    checkpoint = sealing.latest_checkpoint(tenant)
    for what in indexing.TABLES:
        while _remove_some(tenant, what):
            pass
    for batch in rows.sealed(tenant, BATCH):
        with sealing.locked(tenant):
            # Read again under the lock, in case some were erased meanwhile.
            indexing.index(tenant, rows.between(tenant, batch[0].position, batch[-1].position + 1))
        progress(batch[-1].position + 1, checkpoint["size"] if checkpoint else 0)


def _remove_some(tenant: str, what: str) -> bool:
    with sealing.locked(tenant):
        # By the index too, which may have entries that no record has.
        keys = text_index().newest(Match(scope_term(tenant, what)), -END, END, BATCH)
        text_index().remove(keys)
        indexing.remove(what, *rows.one_of('"key"', keys))
        return bool(keys or indexing.remove(what, "tenant = %s LIMIT %s", [tenant, BATCH]))
