"""A process follows keys.json while it runs, and tells the database which keys it has."""

import logging
import os
import secrets
import socket
import threading
import time
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import Error, transaction
from django.db.models import QuerySet
from django.utils import timezone

from dispatch.threads import borrowed_connection
from secondkey import keyfile
from secondkey.keyfile import Keys
from secondkey.keys import matching
from secondkey.models import KeyHolder, KeyMark

LOOK_SECONDS = 1
NAME = f"process {os.getpid()} on {socket.gethostname()[:100]} ({secrets.token_hex(3)})"
logger = logging.getLogger(__name__)


def hold_keys() -> None:
    """Call once, with the database migrated and no other process starting. A new database takes the keys."""
    path = matching.key_file()
    keys = keyfile.load(path)
    if not KeyMark.objects.exists():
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


def _follow(path: Path, keys: Keys) -> None:
    report_at, complaint = 0.0, ""
    while True:
        time.sleep(LOOK_SECONDS)  # first, so that a short command writes nothing
        try:
            with borrowed_connection():
                try:
                    if (found := keyfile.load(path)) != keys:
                        matching.check(found)
                        use(found)
                        keys, report_at = found, 0
                except (ImproperlyConfigured, matching.WrongKeys) as error:
                    if complaint != (complaint := str(error)):
                        logger.warning("This process keeps the keys that it has. %s", error)
                if time.monotonic() >= report_at:
                    _report(keys)
                    report_at = time.monotonic() + settings.LEASE_SECONDS / 3 - LOOK_SECONDS
        except Error as error:
            logger.info("This process could not report its keys: %s", error)


@transaction.atomic
def _report(keys: Keys) -> None:
    now = timezone.now()
    if not KeyHolder.objects.filter(name=NAME).update(fingerprints=keys.fingerprints(), seen_at=now):
        KeyHolder.objects.filter(seen_at__lt=now - timedelta(hours=1)).delete()
        KeyHolder.objects.create(name=NAME, fingerprints=keys.fingerprints(), seen_at=now)
