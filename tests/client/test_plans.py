import asyncio

import pytest
from secondkey_client import AsyncSecondkey

from tests.support.plans import refunded, refunds

pytestmark = pytest.mark.no_database


def approve(cast, plan, **vote):
    response = cast.reviewer.approve({"id": plan.id}, digest=plan.approval.digest, **vote)
    assert response.status_code == 200, response.text


def test_a_plan_is_submitted_and_then_waited_for(cast, shop, gateway):
    plan = gateway.submit_plan(refunds(shop, 1, 2, 3), title="Three", independent=True)
    assert ([call.is_held for call in plan.calls], gateway.get_plan(plan.id)) == ([True] * 3, plan)

    approve(cast, plan, exclude=[plan.calls[1].id])
    ended = gateway.wait_plan(plan.id)

    assert [call.status for call in ended.calls] == ["succeeded", "rejected", "succeeded"]
    assert (ended.done, refunded(shop)) == (True, [1, 3])


def test_at_its_timeout_it_is_given_as_it_stands_and_can_be_cancelled(shop, gateway):
    plan = gateway.plan(refunds(shop, 1, 2), timeout=0)

    assert (plan.done, {call.status for call in gateway.cancel_plan(plan).calls}) == (False, {"cancelled"})
    with pytest.raises(TypeError, match="pair"):
        gateway.plan([{"tool": "send", "arguments": {}}])


def test_the_async_client_runs_a_plans_external_calls_in_order(server, cast, shop):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    cast.guard(
        shop, tools={"note": {"effect": "write", "external": True, "high_impact": True, "input": schema}}
    )
    noted, key = [], cast.agent.bearer

    async def work():
        async with AsyncSecondkey(server, key) as client:

            @client.external()
            async def note(n):
                noted.append(n)

            plan = await client.submit_plan([("note", {"n": n}) for n in range(3)])
            assert noted == []
            await asyncio.to_thread(approve, cast, plan)
            return await client.wait_plan(plan)

    assert (asyncio.run(work()).done, noted) == (True, [0, 1, 2])
