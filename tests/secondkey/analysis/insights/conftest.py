import json

import pytest

from audit.upkeep import bring_up_to_date
from secondkey.analysis.insights import rules
from tests.support.cast import Cast, new_tenant
from tests.support.shop import WatchedShop

RULES = [
    {"name": "large", "tools": ["refund_order"], "when": "args.cents > 1000", "then": "hold"},
    {"name": "every <b>send</b>", "tools": ["send"], "then": "hold"},
    {"name": "idle", "tools": ["get_order"], "when": 'args.order == "NEVER-1"', "then": "hold"},
    {"name": "no-refunds", "tools": ["refund_order"], "then": "deny", "shadow": True},
    {"name": "check-refunds", "tools": ["refund_order"], "then": "hold", "shadow": True},
    {"name": "vips", "tools": ["send"], "when": "principal.attributes.vip", "then": "deny", "shadow": True},
    {"name": "open-echo", "tools": ["echo"], "then": "allow", "shadow": True},
    {"name": "guests", "roles": ["guest"], "tools": ["echo"], "when": "has(args.a)", "then": "allow"},
]


@pytest.fixture(autouse=True)
def few_approvals_are_enough(monkeypatch):
    monkeypatch.setattr(rules, "ENOUGH_APPROVALS", 2)


@pytest.fixture(scope="session")
def busy(server, tmp_path_factory):
    """A cast whose tenant has a short history with something of everything."""
    cast = Cast(new_tenant(), tmp_path_factory.mktemp("busy"))
    agent, reviewer = cast.agent, cast.reviewer
    with WatchedShop() as shop:
        changes = {
            "refund": {"high_impact": False},
            "rules": RULES,
            "prices": {"m": {"input": 10, "output": 10}},
        }
        cast.guard(shop, **changes)
        cast.config = shop.config(**changes)
        for run, tool, tokens, outcome in (
            ("won-1", "echo", 1000, "success"),
            ("won-2", "echo", 3000, "success"),
            ("lost", "ecko", 2000, "failure"),
        ):
            agent.turn(
                [(tool, "{}")], run=run, model="m", usage={"prompt_tokens": tokens, "completion_tokens": 0}
            )
            agent.request("PUT", f"/runs/{run}", {"outcome": outcome})
        shop.fail_next("GET", 400)
        agent.call("list_my_orders", run="won-2")
        agent.refund(100)
        cast.approved(agent.refund(2000))
        reviewer.reject(agent.refund(3000))
        reviewer.edit(edited := agent.refund(4000), {"order": "ORDER-1", "cents": 1500})
        cast.approved(cast.back_in_review(edited))
        agent.post(f"/calls/{agent.refund(5000)['id']}/cancel")
        agent.refund(6000)
        for number in range(2):
            cast.approved(agent.call("send", json.dumps({"number": number})))
        cast.new_agent("visitor", roles=["guest"]).call("echo")
    bring_up_to_date(cast.tenant, seconds=60)
    return cast
