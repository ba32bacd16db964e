"""Each format through the real routes: list the tools, post the SDK's message, and read the answers."""

import json

import pytest

from tests.support.catalogs import taking
from tests.support.providers import PROVIDERS

TOOLS = {
    "stock.count": {"effect": "read", "input": taking(item="integer"), "mock": {"result": {"count": 12}}},
    "order": {"effect": "write", "high_impact": True, "mock": {"result": "Ordered."}},
}


@pytest.mark.parametrize("provider", PROVIDERS, ids=lambda provider: provider.format)
def test_every_call_of_a_turn_is_answered_in_order_through_a_hold(cast, provider):
    cast.apply({"version": 1, "tools": TOOLS, "rules": [{"name": "all", "then": "allow"}]})
    tools = cast.agent.request("GET", "/tools", format=provider.format).json()["tools"]
    count, order = provider.names(tools)
    calls = [("a", count, {"item": "7"}), ("b", count, {}), ("b", "nothing", {}), ("c", order, {})]
    message, usage = provider.dump(provider.reply(calls))
    turn = {"format": provider.format, "run": "r", "turn": 1, "message": message, "usage": usage}

    held = cast.agent.request("POST", "/turns", turn).json()
    assert (held["done"], held["messages"]) == (False, None)
    cast.reviewer.approve(held["calls"][-1])
    messages = cast.agent.request("POST", "/turns", turn).json()["messages"]

    provider.check(tools, messages)
    ids, texts = zip(*provider.results(messages), strict=True)
    assert ids == ("a", "b", "b", "c")
    assert (json.loads(texts[0]), texts[3]) == ({"count": 12}, "Ordered.")
    assert "item: is required" in texts[1]
    assert "unknown_tool" in texts[2]
    assert cast.agent.request("GET", "/runs/r").json()["usage"]["tokens"] == 120


def test_a_listing_with_more_tools_than_its_provider_takes_is_refused(cast):
    tools = {f"t{n}": {"effect": "read", "mock": {}} for n in range(129)}
    rules = [{"name": "all", "then": "allow"}]
    cast.apply({"version": 1, "tools": tools, "rules": rules, "toolsets": {"few": ["t1"]}})
    refused = cast.agent.request("GET", "/tools", format="openai-chat")
    assert (refused.status_code, "129 tools" in refused.text) == (422, True)
    for more, count in (({"toolset": "few"}, 1), ({"max_tools": 200}, 129), ({"format": "anthropic"}, 129)):
        assert len(cast.agent.get("/tools", **{"format": "openai-chat", **more}).json()["tools"]) == count
