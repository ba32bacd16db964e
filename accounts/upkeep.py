"""Forgetting what has expired."""

from django.db import connection
from django.utils import timezone

from accounts.signin.store import SessionStore


def forget_expired() -> None:
    SessionStore.clear_expired()
    # Django's cache drops an entry only when it is read again, and most rate-limit counters never are.
    with connection.cursor() as cursor:
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        cursor.execute("DELETE FROM accounts_cache WHERE expires < %s", [now])
