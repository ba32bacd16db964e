"""What an allowed call asks of the database. Every call pays for each statement, so add one knowingly."""

import threading
from unittest import mock

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

HOT_THREADS = ("database", "started", "inline")


def test_an_allowed_write_under_a_budget_takes_two_commits_and_these_statements(cast, shop):
    cast.guard(shop, budgets=[{"name": "calls", "per": "agent", "measure": "calls", "limit": 100}])
    cast.agent.call("send", {"n": 1}, run="r")
    seen, execute, commit = [], CursorWrapper.execute, BaseDatabaseWrapper.commit

    def note(statement):
        if threading.current_thread().name.startswith(HOT_THREADS) and not statement.startswith("BEGIN"):
            seen.append(statement.split()[0])

    def noting_execute(cursor, statement, values=None):
        note(statement)
        return execute(cursor, statement, values)

    def noting_commit(database):
        note("COMMIT")
        commit(database)

    with (
        mock.patch.object(CursorWrapper, "execute", noting_execute),
        mock.patch.object(BaseDatabaseWrapper, "commit", noting_commit),
    ):
        assert cast.agent.call("send", {"n": 2}, run="r")["status"] == "succeeded"

    assert seen == [
        *("SELECT", "SELECT", "SELECT"),  # the key, its agent, the catalog in force
        *("SELECT", "SELECT", "UPDATE"),  # the run, a call to join, the run's count
        *("INSERT", "INSERT", "SELECT"),  # the call, its event, its standing
        *("UPDATE", "INSERT"),  # the budget
        *("UPDATE", "INSERT", "COMMIT"),  # running
        *("UPDATE", "UPDATE", "INSERT"),  # the run's usage, the result, its event
        *("SELECT", "UPDATE", "DELETE", "COMMIT"),  # the budget, any claim
    ]
