"""SQLite, with this process's writers waiting on a lock.

SQLite's own busy handler sleeps and retries, which is slow and unfair under a burst of calls.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

_writer = threading.Lock()


def _make_private(database: Path) -> None:
    """SQLite gives its other files the database's mode. Closing any of them here would drop its locks."""
    with suppress(OSError):  # SQLite says what is wrong with a folder that cannot be written
        database.touch(0o600, exist_ok=False)
    for path in database.parent.glob(f"{database.name}*"):  # also those that a restore set aside
        with suppress(OSError):
            if path.stat().st_mode & 0o077:
                path.chmod(0o600)


class DatabaseWrapper(base.DatabaseWrapper):
    _writing = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        _make_private(Path(conn_params["database"]))
        return super().get_new_connection(conn_params)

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
