"""SQLite, with this process's writers waiting on a lock.

SQLite's own busy handler sleeps and retries, which is slow and unfair under a burst of calls.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

_writer = threading.Lock()


class DatabaseWrapper(base.DatabaseWrapper):
    _writing = False

    def _start_transaction_under_autocommit(self) -> None:
        if not _writer.acquire(timeout=self.settings_dict["OPTIONS"]["timeout"]):
            raise OperationalError("database is locked")
        self._writing = True
        try:
            super()._start_transaction_under_autocommit()  # type: ignore[misc]
        except BaseException:
            self._release()
            raise

    def _commit(self) -> Any:
        super()._commit()  # type: ignore[misc]
        self._release()  # after a failed commit, Django rolls back, which releases

    def _rollback(self) -> Any:
        with self._releasing():
            super()._rollback()  # type: ignore[misc]

    def _close(self) -> Any:
        with self._releasing():
            super()._close()  # type: ignore[misc]

    @contextmanager
    def _releasing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._release()

    def _release(self) -> None:
        if self._writing:
            self._writing = False
            _writer.release()
