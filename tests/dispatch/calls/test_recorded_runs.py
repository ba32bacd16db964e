"""Real agents' runs, replayed through REST. The data is tau-bench's and tau2-bench's, by Sierra."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

from dispatch.values.strict import canonical
from tests.support.needs import outside_data


def retail_catalog(shop):
    tools = {
        tool["name"]: {
            "description": tool["description"],
            "effect": tool["effect"],
            "high_impact": tool["effect"] == "write",
            "input": tool["input_schema"],
            "http": {
                "method": "POST",
                "url": f"{shop.url}/echo/{tool['name']}",
                "query": '{"run": run.name}',
                "body": "args",
            },
        }
        for tool in json.loads(outside_data("tau_tools.json").read_text())["retail"]
    }
    return {"version": 1, "tools": tools, "rules": [{"name": "support", "then": "allow"}]}


def test_114_recorded_runs_replay_with_each_write_held_approved_and_delivered_once(cast, shop):
    runs = [json.loads(line) for line in outside_data("trajectories.jsonl").read_text().splitlines()]
    catalog = retail_catalog(shop)
    cast.apply(catalog)
    agent, reviewer = cast.agent, cast.reviewer

    def replay(run):
        """Each call as the upstream should get it, and how many were held."""
        expected, held = [], 0
        for recorded in (call for message in run["messages"] for call in message.get("tool_calls") or ()):
            call = agent.call(recorded["name"], recorded["arguments"], run=run["id"], id=recorded["id"])
            if catalog["tools"][recorded["name"]]["effect"] == "write":
                assert call["status"] == "pending_approval", call
                assert reviewer.approve(call).json()["arguments"] == recorded["arguments"]
                call, held = agent.outcome(call), held + 1
            assert call["status"] == "succeeded", call  # so no run trips the loop detector
            expected.append((run["id"], f"/echo/{recorded['name']}", canonical(recorded["arguments"])))
        return expected, held

    with ThreadPoolExecutor(4) as pool:
        replayed = list(pool.map(replay, runs))

    addresses = [(urlsplit(request.path), request.body) for request in shop.requests]
    delivered = Counter((parse_qs(url.query)["run"][0], url.path, canonical(body)) for url, body in addresses)
    assert delivered == Counter(call for expected, _ in replayed for call in expected)
    assert (len(runs), delivered.total(), sum(held for _, held in replayed)) == (114, 873, 170)
