"""Calls that the agent's own process runs."""

import pytest

from dispatch import actions
from tests.support.pausing import lose_worker
from tests.support.waiting import at_once


@pytest.fixture
def approved(cast, shop):
    pay = {
        "effect": "write",
        "high_impact": True,
        "external": True,
        "input": {"type": "object", "additionalProperties": True},
    }
    cast.guard(shop, tools={"pay": pay})
    held = cast.agent.call("pay", {"cents": 5})
    assert claim(cast, held).status_code == 409
    return cast.approved(held)


def claim(cast, call):
    return cast.agent.post(f"/calls/{call['id']}/claim")


def report(cast, call, **body):
    return cast.agent.post(f"/calls/{call['id']}/result", body)


def test_an_approved_call_is_given_out_once(cast, approved):
    assert (approved["status"], approved["claimable"]) == ("queued", True)

    (won,) = [
        response.json()
        for response in at_once(8, lambda _: claim(cast, approved))
        if response.status_code == 200
    ]

    assert won["arguments"] == {"cents": 5}
    assert report(cast, approved, claim="guess", data=1).status_code == 403
    assert [report(cast, approved, claim=won["claim"], data=data).json()["data"] for data in (1, 2)] == [1, 1]


def test_the_claim_is_the_moment_that_everything_is_checked_again(cast, approved):
    actions.freeze(cast.tenant, "writes", actor="cli")

    assert (claim(cast, approved).status_code, cast.agent.now(approved)["error"]["code"]) == (409, "frozen")


@pytest.mark.parametrize(("no_effect", "status"), [(True, "failed"), (False, "unknown")])
def test_an_error_is_a_failure_only_if_the_agent_is_sure(cast, approved, no_effect, status):
    token = claim(cast, approved).json()["claim"]

    assert report(cast, approved, claim=token, error={"no_effect": no_effect}).json()["status"] == status


def test_silence_is_unknown_until_a_late_report(cast, approved):
    token = claim(cast, approved).json()["claim"]
    lose_worker(approved)

    assert (cast.agent.outcome(approved)["status"], claim(cast, approved).status_code) == ("unknown", 409)
    assert report(cast, approved, claim=token, data="paid").json()["status"] == "succeeded"


@pytest.mark.parametrize(("happened", "last"), [(True, "call.settled"), (False, "call.contradicted")])
def test_a_report_that_disagrees_with_a_persons_word_is_recorded(cast, approved, happened, last):
    token = claim(cast, approved).json()["claim"]
    lose_worker(approved)
    cast.agent.outcome(approved)
    cast.reviewer.post(f"/approvals/{approved['id']}/settle", {"happened": happened})

    report(cast, approved, claim=token, data="paid")

    assert cast.events(approved)[-1][0] == last


def test_a_claim_is_given_again_only_under_its_key_and_only_while_it_may_run(cast):
    tool = {"effect": "write", "external": True}
    cast.apply({"version": 1, "tools": {"credit": tool}, "rules": [{"name": "all", "then": "allow"}]})
    call = cast.agent.call("credit")

    def claim(key):
        return cast.agent.post(f"/calls/{call['id']}/claim", headers=key and {"Idempotency-Key": key})

    given = claim("mine").json()
    assert (claim("mine").json(), claim("other").status_code, claim(None).status_code) == (given, 409, 409)

    lose_worker(call)  # the tool's time runs out
    assert cast.agent.outcome(call)["status"] == "unknown"
    actions.freeze(cast.tenant, "writes", actor="cli")
    assert claim("mine").status_code == 409
    actions.lift(cast.tenant, "writes", actor="cli")
    assert claim("mine").json() == given

    reported = cast.agent.post(f"/calls/{call['id']}/result", {"claim": given["claim"], "data": 1})
    assert (reported.json()["status"], claim("mine").status_code) == ("succeeded", 409)
