import pytest

from dispatch.models import Run
from tests.support.mcp import RawClient
from tests.support.plans import refunded, refunds
from tests.support.waiting import eventually


def listed(calls):
    return [{"tool": tool, "arguments": arguments} for tool, arguments in calls]


def text(result):
    return result["content"][0]["text"]


@pytest.fixture
def raw(cast, shop):
    cast.guard(shop, toolsets={"reading": ["get_*"]}, refund={"labels": ["untrusted"]})
    return RawClient(cast.agent, run="one")


def held(cast, raw, calls):
    result = eventually(
        lambda: (now := raw.call("secondkey_plan", calls=calls))["_meta"]["secondkey/plan"]["url"] and now
    )
    return result, cast.agent.plan_outcome(result["_meta"]["secondkey/plan"], wait=0)


def test_a_plan_is_held_and_its_repeat_collects_the_outcome_once(cast, shop, raw):
    calls = listed(refunds(shop, 1, 2))
    result, plan = held(cast, raw, calls)
    assert (result["isError"], plan["approval"]["url"] in text(result), plan["id"] in text(result)) == (
        True,
    ) * 3

    cast.reviewer.approve(plan)
    cast.agent.plan_outcome(plan)
    collected, again = (raw.call("secondkey_plan", calls=calls) for _ in range(2))

    assert (collected["isError"], text(collected).count("refunded_cents"), refunded(shop)) == (
        False,
        2,
        [1, 2],
    )
    assert again["_meta"]["secondkey/plan"]["id"] != plan["id"]


def test_its_handle_is_its_principals_and_brings_the_labels_along(cast, shop, raw):
    _, plan = held(cast, raw, listed(refunds(shop, 1, 2)))
    cast.reviewer.approve(plan, exclude=[plan["calls"][1]["id"]])

    theirs = RawClient(cast.agent, on_behalf_of="ben").call("secondkey_wait", handle=plan["id"])
    result = RawClient(cast.agent, run="two").call("secondkey_wait", handle=plan["id"], seconds=50)

    assert "no such plan" in text(theirs)
    assert (result["isError"], '2. "refund_order" rejected' in text(result)) == (True, True)
    assert Run.objects.get(tenant=cast.tenant, name="two").labels == ["untrusted"]


def test_a_plan_reaches_no_tool_outside_the_toolset_and_bad_input_is_named(cast, shop, raw):
    reader = RawClient(cast.agent, toolset="reading", wait="30")

    assert "secondkey_plan" in [tool["name"] for tool in raw.ask("tools/list")["tools"]]
    assert "unknown_tool" in text(reader.call("secondkey_plan", calls=listed([("send", {})])))
    assert "calls.0.tool: Field required" in text(raw.call("secondkey_plan", calls=[{}]))
    assert shop.writes == []
