import json
import re
from importlib.resources import files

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


@pytest.mark.parametrize(("members", "advice"), [(["log"], "make a narrower"), (["*"], "To read on")])
def test_the_marker_names_no_tool_outside_the_runs_toolset(cast, members, advice):
    rules = [{"name": "all", "then": "allow"}]
    cast.apply({"version": 1, "tools": TOOLS, "rules": rules, "toolsets": {"few": members}})
    cast.agent.request("PUT", "/runs/pinned", {"toolset": "few"})
    assert advice in cast.agent.call("log", run="pinned")["content"]


def test_under_the_starter_a_long_result_can_be_read_to_its_end(cast):
    starter = files("dispatch.configuring").joinpath("starter.yaml").read_text()
    cast.apply(starter.replace("# read_result:", "read_result:").replace("My teapot", "word " * 14_000))
    first = cast.agent.call("get_ticket", {"number": 1}, run="mine")
    assert "Can I have a refund?" in cast.agent.call(*next_call(first), run="mine")["content"]
