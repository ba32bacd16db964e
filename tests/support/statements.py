"""Watching what is sent to the database, by the ORM or as plain SQL, on any thread."""

import threading
from contextlib import contextmanager
from unittest import mock

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from secondkey_common import plain_sql


@contextmanager
def statements(*threads):
    """Gives the list that they are added to. `threads` are the beginnings of the names of those to watch."""
    seen = []

    def watching(owner, name, text_of):
        original = getattr(owner, name)

        def watched(*given):
            text = text_of(given)
            if threading.current_thread().name.startswith(threads or "") and not text.startswith("BEGIN"):
                seen.append(text)
            return original(*given)

        return mock.patch.object(owner, name, watched)

    with (
        watching(CursorWrapper, "execute", lambda given: given[1]),
        watching(plain_sql, "_run", lambda given: given[0]),
        watching(BaseDatabaseWrapper, "commit", lambda _: "COMMIT"),
    ):
        yield seen
