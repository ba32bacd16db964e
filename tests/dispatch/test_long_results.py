import json
import re

import pytest

READER = {"effect": "read", "builtin": "read_result", "max_result": 100}
TEXT = " ".join(f"línea {n} 4111111111111111" for n in range(12))
TOOLS = {"log": {"effect": "read", "max_result": 50, "mock": {"result": TEXT}}, "more.please": READER}


@pytest.fixture
def first(cast):
    cast.apply({"version": 1, "tools": TOOLS, "rules": [{"name": "all", "then": "allow"}]})
    return cast.agent.call("log", run="mine")


def next_call(call):
    name, arguments = re.search(r"To read on, call (\S+) with (\{.*\})", call["content"]).groups()
    return name, json.loads(arguments)


def test_following_the_markers_gives_the_whole_redacted_result(cast, first):
    pages = [first]
    while pages[-1]["truncated"]:
        pages.append(cast.agent.call(*next_call(pages[-1]), run="mine"))
    read = "".join(page["content"].partition("\n\n[Truncated")[0] for page in pages)
    assert read == TEXT.replace("4111111111111111", "[REDACTED:card]")
    assert len(pages) > 3


def test_another_run_or_agent_cannot_read_on(cast, first):
    for agent, run in ((cast.agent, "other"), (cast.new_agent("stranger"), "mine")):
        assert agent.call(*next_call(first), run=run)["error"]["code"] == "no_such_result"


def test_reading_past_the_end_is_an_error_and_not_an_empty_success(cast, first):
    call = cast.agent.call("more.please", {"call": first["id"], "offset": 10**6}, run="mine")
    assert call["error"]["code"] == "past_the_end"


def test_the_marker_names_no_tool_that_the_agent_may_not_use(cast):
    rules = [{"name": "only-log", "tools": ["log"], "then": "allow"}]
    cast.apply({"version": 1, "tools": TOOLS, "rules": rules})
    assert "make a narrower request" in cast.agent.call("log")["content"]
