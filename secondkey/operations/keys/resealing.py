"""Encrypting stored values again under the key in use, a few rows at a time, while the gateway runs."""

import re
import time
from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_
from typing import Any

from allauth.mfa.models import Authenticator
from cryptography.exceptions import InvalidTag
from django.apps import apps
from django.conf import settings
from django.db import models, transaction
from django.db.models import Q
from django.db.models.functions import Cast

from accounts import vault
from secondkey_common.errors import Refusal

BATCH = 50
# What vault.encrypt makes. allauth keeps such text inside a JSON column.
_SEALED = re.compile(r"[0-9a-f]{8}:[A-Za-z0-9+/]{38,}={0,2}")


def reseal_all(progress: Callable[[int], None] = lambda _: None) -> int:
    """One pass over every table. Returns how many rows it found under another key."""
    found = 0
    for model in apps.get_models():
        columns = [each.name for each in model._meta.fields if isinstance(each, vault.EncryptedField)]
        for ids in _batches(model, columns) if columns else ():
            _reseal(model, columns, ids)
            found += len(ids)
            progress(found)
            time.sleep(0.005)  # lets waiting calls take SQLite's write lock
    return found + _reseal_second_factors()


def _prefix() -> str:
    return f"{vault.key_id(settings.ENCRYPTION_KEYS[0])}:"


def _batches(model: type[models.Model], columns: list[str]) -> Iterator[list[Any]]:
    """Found outside any transaction, because it may read a whole table."""
    stored = {f"stored_{name}": Cast(name, models.TextField()) for name in columns}
    is_old = (Q(**{f"{name}__isnull": False}) & ~Q(**{f"{name}__startswith": _prefix()}) for name in stored)
    old = model._base_manager.alias(**stored).filter(reduce(or_, is_old)).order_by("pk")
    ids = list(old.values_list("pk", flat=True)[:BATCH])
    while ids:
        yield ids
        ids = list(old.filter(pk__gt=ids[-1]).values_list("pk", flat=True)[:BATCH])


@transaction.atomic
def _reseal(model: type[models.Model], columns: list[str], ids: list[Any]) -> None:
    rows = model._base_manager
    # A row in use is left for the next pass, so that this never waits for one lock while holding another.
    free = rows.select_for_update(skip_locked=True, no_key=True).filter(pk__in=ids)
    for pk in list(free.values_list("pk", flat=True)):
        try:
            rows.filter(pk=pk).update(**rows.values(*columns).get(pk=pk))
        except (InvalidTag, ValueError) as error:
            raise Refusal(
                f"Row {pk} of {model._meta.db_table} is damaged and cannot be decrypted. The old key is kept."
            ) from error


def _reseal_second_factors() -> int:
    found = 0
    for pk in list(Authenticator.objects.values_list("pk", flat=True)):
        with transaction.atomic():
            row = Authenticator.objects.select_for_update().filter(pk=pk).first()
            if row and (data := _resealed(row.data)) != row.data:
                found += Authenticator.objects.filter(pk=pk).update(data=data)
    return found


def _resealed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _resealed(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_resealed(each) for each in value]
    if isinstance(value, str) and _SEALED.fullmatch(value) and not value.startswith(_prefix()):
        return vault.encrypt(vault.decrypt(value))
    return value
