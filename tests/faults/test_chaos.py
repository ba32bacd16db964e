"""A short run of the crash benchmark at each size, and proof that its checks can fail."""

from copy import deepcopy

import pytest

from benchmarks import chaos
from benchmarks._chaos_checks import violations
from tests.support.deployment import can_scale
from tests.support.docker import can_start_an_engine
from tests.support.needs import lacking

pytestmark = pytest.mark.no_database


def broken(evidence):
    return {name: faults for name, faults in violations(evidence).items() if faults}


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    evidence, _ = chaos.run(
        tmp_path_factory.mktemp("chaos"), size="embedded", calls=200, seed=1, docker=False
    )
    return evidence


def test_the_embedded_size_keeps_its_guarantees(embedded):
    events = [event for each in embedded.events.values() for event in each]

    assert broken(embedded) == {}
    assert any(event.kind == "call.voted" and event.payload["plan"] for event in events)
    assert "succeeded" in {
        embedded.statuses[each.call] for each in embedded.intents if each.tool == "held_sql_pay"
    }


def test_the_scaled_size_keeps_them_while_each_part_is_killed(tmp_path):
    if not (can_scale() and can_start_an_engine()):
        lacking("PostgreSQL's server programs, redis-server, and root with dockerd")

    evidence, figures = chaos.run(tmp_path, size="scaled", calls=200, seed=1)

    assert broken(evidence) == {}
    assert figures["Kills"] == {"web": 2, "worker": 2, "redis": 1, "postgresql": 1, "docker": 1}


def without(kind):
    def spoil(evidence, intent):
        evidence.events[intent.call] = [event for event in evidence.events[intent.call] if event.kind != kind]

    return spoil


def stored_as(status):
    return lambda evidence, intent: evidence.statuses.update({intent.call: status})


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda evidence, intent: evidence.statuses.pop(intent.call), "No acknowledged call lost"),
        (lambda evidence, _: evidence.ledger.append(evidence.ledger[0]), "No duplicate effect"),
        (without("call.voted"), "No effect without its approval and event"),
        (without("call.started"), "No effect without its approval and event"),
        (stored_as("failed"), "Every uncertain write marked unknown"),
        (stored_as("running"), "Nothing stuck"),
        (without("call.finished"), "The audit log verifies"),
    ],
)
def test_each_check_finds_its_fault(embedded, spoil, check):
    evidence = deepcopy(embedded)
    paid = (each for each in evidence.intents if each.tool == "held_pay")

    spoil(evidence, next(each for each in paid if evidence.statuses[each.call] == "succeeded"))

    assert check in broken(evidence)
