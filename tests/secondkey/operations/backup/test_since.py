"""Which differences are withdrawals. The suite's own database stands in for the one that is replaced."""

from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from accounts import actions
from audit import erasing, rows
from audit.proof import sealing
from secondkey.operations.backup import since as reading
from secondkey.operations.backup.tombstones import RESTORE, Of, Tombstones


def bindings(tenant, moment, kind):
    since = reading.Since(Tombstones(moment))
    for part in ("the log", "agents", "secrets"):
        reading._PARTS[part](since, apps, moment)
    found = since.tombstones.binding(kind)
    return {
        subject.removeprefix(tenant): found[subject] for subject in found if subject.split("/")[0] == tenant
    }


@pytest.mark.parametrize(("actor", "expected"), [("cli", {"/bot/roles": ["a"]}), (RESTORE, {})])
def test_only_the_field_that_someone_changed_since_the_backup_binds_it(tenant, actor, expected):
    moment = timezone.now()
    agent, _ = actions.add_agent(tenant, "bot", roles=["a", "b"], actor="cli")
    actions.change_agent(agent, roles=["a"], actor=actor)

    assert bindings(tenant, moment, Of.AGENT) == expected
    assert bindings(tenant, moment + timedelta(hours=1), Of.AGENT) == {}


def test_a_change_whose_event_was_erased_still_binds(tenant):
    moment = timezone.now()
    agent, _ = actions.add_agent(tenant, "bot", roles=["a", "b"], actor="cli")
    actions.change_agent(agent, roles=["a"], actor="cli")
    for name in ("KEPT", "GONE"):
        actions.set_secret(tenant, name, "a value", actor="cli")
    actions.remove_secret(tenant, "GONE", actor="cli")
    sealing.catch_up(tenant, seconds=60)
    positions = [event.position for batch in rows.sealed(tenant, 100) for event in batch]
    with sealing.locked(tenant) as head:
        assert erasing.erase(head, positions=positions, reason="retention", actor="gateway")

    assert bindings(tenant, moment, Of.AGENT) == {"/bot/roles": ["a"], "/bot/acts_for": []}
    assert bindings(tenant, moment, Of.SECRETS) == {"": [f"{tenant}/KEPT"]}
