"""A process follows keys.json while it runs, and tells the database which keys it has."""

import logging
import os
import secrets
import signal
import socket
import threading
import time
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from secondkey import keyfile
from secondkey.keyfile import Keys
from secondkey.models import KeyHolder, KeyMark
from secondkey.operations.keys import matching
from secondkey_common.errors import Refusal
from secondkey_common.threads import borrowed_connection

LOOK_SECONDS = 1
NAME = f"process {os.getpid()} on {socket.gethostname()[:100]} ({secrets.token_hex(3)})"
logger = logging.getLogger(__name__)


def hold_keys() -> None:
    """Call once, with the database migrated and no other process starting. A new database takes the keys."""
    path = matching.key_file()
    keys = keyfile.load(path)
    if not matching.marked():
        matching.mark(keys)
    matching.check(keys)
    use(keys)
    threading.Thread(target=_follow, args=[path, keys], name="keys", daemon=True).start()


def use(keys: Keys) -> None:
    settings.SECRET_KEY = keys.session
    settings.HASHING_KEY = bytes.fromhex(keys.hashing)
    settings.ENCRYPTION_KEYS = [bytes.fromhex(key) for key in keys.encryption]
    settings.SIGNING_KEYS = [bytes.fromhex(key) for key in keys.signing]


def other_holders() -> QuerySet[KeyHolder]:
    lately = timezone.now() - timedelta(seconds=settings.LEASE_SECONDS)
    return KeyHolder.objects.filter(seen_at__gt=lately).exclude(name=NAME)


def check_none_running() -> None:
    """Before migrating. An earlier release would go on writing rows that this one cannot read."""
    if KeyHolder._meta.db_table not in connection.introspection.table_names():
        return
    if not (before := set(other_holders().values_list("name", "seen_at"))):
        return
    # One that was only just stopped still looks alive, so see whether it reports again.
    patience = settings.LEASE_SECONDS / 3 + 2 * LOOK_SECONDS
    silent = (timezone.now() - max(seen_at for _, seen_at in before)).total_seconds()
    time.sleep(max(0, patience - max(0, silent)))
    if running := set(other_holders().values_list("name", "seen_at")) - before:
        raise Refusal(
            "This release must upgrade the database, which an earlier one is still using: "
            f"{', '.join(sorted(name for name, _ in running))}. Stop it, and try again."
        )


def _follow(path: Path, keys: Keys) -> None:
    report_at = 0.0
    while True:
        time.sleep(LOOK_SECONDS)  # first, so that a short command writes nothing
        try:
            with borrowed_connection():
                if (latest := _latest(path, keys)) != keys:
                    use(latest)
                    keys, report_at = latest, 0
                if time.monotonic() < report_at:
                    continue
                if _was_left_behind(keys):
                    logger.critical("The encryption key in %s was retired, so this process stops.", path)
                    return os.kill(os.getpid(), signal.SIGTERM)
                _report(keys)
                report_at = time.monotonic() + settings.LEASE_SECONDS / 3 - LOOK_SECONDS
        except Exception as error:
            logger.info("This process could not report its keys: %s", error)


def _latest(path: Path, keys: Keys) -> Keys:
    try:
        if (found := keyfile.load(path)) != keys:
            matching.check(found)
    except (ImproperlyConfigured, matching.WrongKeys) as error:
        _complain_once(str(error))
        return keys
    return found


@lru_cache(maxsize=1)
def _complain_once(fault: str) -> None:
    logger.warning("This process keeps the keys that it has. %s", fault)


def _was_left_behind(keys: Keys) -> bool:
    """A rotation does not wait for a process that is cut off from the database. None could read its rows."""
    return not KeyMark.objects.filter(fingerprint=keyfile.fingerprint(keys.encryption[0])).exists()


@transaction.atomic
def _report(keys: Keys) -> None:
    now = timezone.now()
    if not KeyHolder.objects.filter(name=NAME).update(fingerprints=keys.fingerprints(), seen_at=now):
        KeyHolder.objects.filter(seen_at__lt=now - timedelta(hours=1)).delete()
        KeyHolder.objects.create(name=NAME, fingerprints=keys.fingerprints(), seen_at=now)
