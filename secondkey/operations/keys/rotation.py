"""Replacing a key while the gateway runs. keys.json says how far it has got, so any step may be cut short.

add the new key -> every process can read with it -> put it first -> every process writes with it
    -> for encryption: encrypt calls and secrets again, and wrap the data keys again -> remove the old key
"""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import transaction

from accounts.models import Tenant
from audit import datakeys
from audit.log import record
from audit.proof import sealing
from secondkey import events, keyfile
from secondkey.keyfile import Keys, fingerprint
from secondkey.models import KeyMark
from secondkey.operations.keys import holding, matching
from secondkey.operations.keys.resealing import reseal_all
from secondkey_common.errors import Refusal

PASSES = 10


@dataclass
class Rotation:
    purpose: str  # encryption, signing or session
    actor: str
    patience: float  # how many seconds to wait, at each step, for the other processes
    tell: Callable[[str], None]

    def run(self) -> str:
        """Start a rotation, or finish the one that was cut short. Returns the new key's fingerprint."""
        with _only_one_rotation():
            self.keys = keyfile.load(matching.key_file())
            matching.check(self.keys)
            self._save()  # finds out now, and not halfway, whether the file can be written
            new = self._add()
            self._switch(new)
            if self.purpose == "encryption":
                self._retire_all_but(new)
            self._finish(new)
        return new

    def _add(self) -> str:
        if new := self.keys.incoming.get(self.purpose):
            self.tell("Going on with the rotation that was cut short.")
        else:
            key = keyfile.new_key()
            new, held = fingerprint(key), self.keys.by_purpose()[self.purpose]
            added = key if self.purpose == "session" else [*held, key]
            self._save(**{self.purpose: added}, incoming={**self.keys.incoming, self.purpose: new})
        if self.purpose in matching.MARKED:
            KeyMark.objects.get_or_create(fingerprint=new, purpose=self.purpose)
        if self.purpose == "encryption":
            datakeys.add_for(
                bytes.fromhex(next(key for key in self.keys.encryption if fingerprint(key) == new))
            )
        # A process that has only just started has yet to report.
        time.sleep(2 * holding.LOOK_SECONDS)
        self._wait_until(lambda held: new in held)
        return new

    def _switch(self, new: str) -> None:
        if self.purpose == "session":
            Session.objects.all().delete()
            return
        held = self.keys.by_purpose()[self.purpose]
        self._save(**{self.purpose: sorted(held, key=lambda key: fingerprint(key) != new)})
        self._wait_until(lambda held: held[0] == new)

    def _retire_all_but(self, new: str) -> None:
        # A transaction that began under the old key may still commit. Like a lease, it gets this long.
        quiet_at = time.monotonic() + (settings.LEASE_SECONDS if holding.other_holders().exists() else 0)
        self.tell(f"Encrypted {reseal_all(self._show_progress):,} rows again.")
        time.sleep(max(0, quiet_at - time.monotonic()))
        if all(reseal_all() for _ in range(PASSES)):
            raise Refusal("Rows under the old key keep appearing, so it is kept. Run this command again.")
        datakeys.wrap_again()
        # In this order, the file never lacks a key that the database asks for.
        KeyMark.objects.filter(purpose=self.purpose).exclude(fingerprint=new).delete()
        self._save(encryption=self.keys.encryption[:1])

    def _finish(self, new: str) -> None:
        payload = events.KeysRotated(purpose=self.purpose, key=new)
        if self.purpose == "signing":
            payload["public_key"] = sealing.public_keys()[0]
        with transaction.atomic():
            for tenant in Tenant.objects.values_list("name", flat=True):
                record(events.KEYS_ROTATED, tenant, self.actor, payload)
        self._save(incoming={name: key for name, key in self.keys.incoming.items() if name != self.purpose})

    def _save(self, **changes: Any) -> None:
        keys: Keys = replace(self.keys, **changes)
        keyfile.write(matching.key_file(), keys, replace=True)
        holding.use(keys)
        self.keys = keys

    def _wait_until(self, is_ready: Callable[[list[str]], bool]) -> None:
        deadline, told = time.monotonic() + self.patience, False
        while late := [h.name for h in holding.other_holders() if not is_ready(h.fingerprints[self.purpose])]:
            if time.monotonic() >= deadline:
                raise Refusal(
                    f"These have not read the new {matching.key_file()}: {', '.join(late)}. "
                    "Nothing is lost. Give them a copy of it, or stop them, and run this command again."
                )
            if not told:
                self.tell(f"Waiting for these to read the new keys.json: {', '.join(late)}")
                told = True
            time.sleep(0.2)

    def _show_progress(self, rows: int) -> None:
        if rows % 10_000 == 0:
            self.tell(f"{rows:,} rows so far.")


@contextmanager
def _only_one_rotation() -> Iterator[None]:
    with (settings.DATA_FOLDER / "rotate.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal("Another rotation is under way.") from None
        yield
