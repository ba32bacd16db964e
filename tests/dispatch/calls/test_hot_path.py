"""What an allowed call asks of the database. Every call pays for each statement, so add one knowingly."""

from unittest import mock

import pytest
from django.db import connection

from dispatch.policy.cel import expressions
from dispatch.values.redaction import Redactor
from tests.support.statements import statements


def test_an_allowed_write_under_a_budget_takes_two_commits_and_few_statements(cast, shop):
    cast.guard(shop, budgets=[{"name": "calls", "per": "agent", "measure": "calls", "limit": 100}])
    cast.agent.call("send", {"n": 1}, run="r")

    with statements("database", "inline") as seen:
        assert cast.agent.call("send", {"n": 2}, run="r")["status"] == "succeeded"

    assert seen.count("COMMIT") == 2
    assert len(seen) - 2 <= 17


@pytest.mark.parametrize("inspect", [{}, {"inspect": {"resource": "1"}}], ids=["at intake", "queued"])
def test_arguments_are_converted_for_many_rules_once_and_never_under_the_write_lock(cast, inspect):
    tool = {"effect": "write", "input": {"type": "object", "additionalProperties": True}, "mock": inspect}
    rules = [
        {"name": f"r{n}", "when": f"size(args.large) > {n} && run.calls > 0", "then": "allow"}
        for n in range(30)
    ]
    cast.apply({"version": 1, "tools": {"it": tool}, "rules": rules})
    locked = []

    def watching(owner, name):
        original = getattr(owner, name)

        def watched(*given):
            if isinstance(given[-1], dict) and "large" in given[-1]:
                locked.append(connection.in_atomic_block)
            return original(*given)

        return mock.patch.object(owner, name, watched)

    with watching(expressions, "_from_json"), watching(Redactor, "value"):
        assert cast.agent.call("it", {"large": [1]})["status"] == "succeeded"

    assert locked == [False, False] * (2 if inspect else 1)
