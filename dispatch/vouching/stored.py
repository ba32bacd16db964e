"""The ledger in the database, as keyed hashes."""

import json
from collections.abc import Collection, Iterable
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from accounts.vault import keyed_hash
from dispatch.catalog.in_force import Catalog, catalog_by_id
from dispatch.models import Call, LedgerEntry, Run
from dispatch.policy.facts import UNTRUSTED
from dispatch.vouching.ledger import HANDED_ON, WROTE_ANYTHING, Key, Ledger, written

# After its run's last call. For ever, one piece of code would end all vouching by results.
HANDED_ON_FOR = timedelta(days=1)
AT_ONCE = 900
MOST_CAUGHT_UP = 1000


class StoredLedger(Ledger):
    def __init__(self, run: Run) -> None:
        self._run, self.hands_on = run, bool(run.default_for)

    def find(self, keys: Collection[Key]) -> dict[Key, str]:
        by_hash = {self._hash(key): key for key in keys}
        hashes = list(by_hash)
        found: dict[Key, str] = {}
        in_force = LedgerEntry.objects.all()
        if self.hands_on:
            is_recent = Q(run__active_at__gt=timezone.now() - HANDED_ON_FOR)
            in_force = in_force.filter(Q(run_id=self._run.id) | is_recent)
        for start in range(0, len(hashes), AT_ONCE):
            entries = in_force.filter(hash__in=hashes[start : start + AT_ONCE])
            found |= {by_hash[hash]: call_id for hash, call_id in entries.values_list("hash", "call_id")}
        return found

    def add(self, keys: Iterable[Key], call_id: str) -> None:
        hashes = sorted(set(map(self._hash, keys)))
        entries = [LedgerEntry(hash=hash, run_id=self._run.id, call_id=call_id) for hash in hashes]
        if self.hands_on:  # an entry that is made again passes to this run, and lasts as long as it does
            LedgerEntry.objects.bulk_create(
                entries, update_conflicts=True, unique_fields=["hash"], update_fields=["run"]
            )
        else:
            LedgerEntry.objects.bulk_create(entries, ignore_conflicts=True)

    def _hash(self, key: Key) -> str:
        run = self._run
        owner = f"{run.agent_id}/{run.default_for}" if self.hands_on and key[0] in HANDED_ON else run.id
        return keyed_hash("ledger", owner, *key)[:32]

    def lose_track(self) -> None:
        """For a run whose record of what it wrote is erased, or lost to a restore."""
        if UNTRUSTED in self._run.labels:
            self.add([WROTE_ANYTHING], "")

    def catch_up(self, catalog: Catalog) -> None:
        """Enter the writes made under a catalog that kept no ledger, before any result may vouch."""
        if self.find([mark := ("caught up", str(catalog.id))]):
            return
        run = self._run
        writes = Call.objects.filter(run_id=run.id, effect="write", attempts__gt=0)
        others = writes.exclude(catalog=catalog.id).values_list("catalog", flat=True).distinct()
        missed = writes.filter(catalog__in=[id for id in others if not _surely_kept_one(catalog_by_id(id))])
        earlier = list(missed.only("catalog", "tool", "arguments")[: MOST_CAUGHT_UP + 1])
        keys = [mark, *[WROTE_ANYTHING] * (len(earlier) > MOST_CAUGHT_UP)]
        for call in earlier:
            if call.arguments is None:
                keys.append(WROTE_ANYTHING)  # it has been erased
            else:
                tool = catalog_by_id(call.catalog_id).tools[call.tool]
                keys += written(tool, json.loads(call.arguments), run.labels)
        self.add(keys, "")


def _surely_kept_one(catalog: Catalog) -> bool:
    """One with no marks may be from 0.1, which had labels and no ledger."""
    return catalog.keeps_ledger and any(tool.sensitive for tool in catalog.config.tools.values())
