from datetime import timedelta

import pytest
from django.db.models import F

from approvals import escalation
from dispatch.models import Approval
from tests.support.waiting import at_once

TERMS = {
    "approvers": {"group": "finance"},
    "remind": "1h",
    "escalate": {"after": "150m", "group": "directors"},
}


@pytest.fixture
def call(cast, shop, listener):
    channels = listener.channel("finance", groups=["finance"]) | listener.channel(
        "directors", groups=["directors"]
    )
    rule = {"name": "large", "tools": ["refund_order"], "then": "hold", **TERMS}
    cast.guard(shop, refund={"high_impact": False}, rules=[rule], notifications={"channels": channels})
    return cast.agent.refund()


def let_pass(call, minutes):
    """And have four processes notice at once."""
    passed = timedelta(minutes=minutes)
    Approval.objects.filter(call_id=call["id"]).update(
        opened_at=F("opened_at") - passed, chase_at=F("chase_at") - passed
    )
    at_once(4, lambda _: escalation.chase_due())


def heard(listener, name):
    return [message["title"].partition(":")[0] for message in listener.messages(name)][
        1 if name == "finance" else 0 :
    ]


def test_a_reminder_comes_once_in_each_period(listener, call):
    for minutes, reminders in [(50, 0), (20, 1), (20, 1), (40, 2)]:
        let_pass(call, minutes)
        assert heard(listener, "finance") == ["Still waiting for approval"] * reminders
    assert heard(listener, "directors") == []


def test_escalation_lets_another_group_decide_and_tells_both(cast, listener, call):
    director = cast.new_person("dora", groups=["directors"])
    assert director.approve(call).status_code == 403
    let_pass(call, 160)
    assert heard(listener, "finance") == heard(listener, "directors") == ["Escalated, and still waiting"]
    assert [payload["group"] for kind, payload in cast.events(call) if kind == "call.escalated"] == [
        "directors"
    ]
    let_pass(call, 30)
    assert heard(listener, "directors")[1:] == ["Still waiting for approval"]
    director.approve(call)
    assert cast.agent.outcome(call)["status"] == "succeeded"


def test_a_decided_call_is_not_chased(cast, listener, call):
    cast.new_person("fay", groups=["finance"]).reject(call)
    let_pass(call, 200)
    assert heard(listener, "finance") == heard(listener, "directors") == []
