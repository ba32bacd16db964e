import json

import pytest
from django.test import Client
from secondkey_client import Secondkey

from accounts.actions.secrets import set_secret
from audit.proof.checking import summarize
from audit.trace import events_of
from dispatch.api.mcp.rendering import call_result
from dispatch.catalog.in_force import current_catalog
from dispatch.catalog.problems import BadFile
from dispatch.kinds.mcp.gateways import CALL_META
from dispatch.models import Call
from tests.support.catalogs import load_kind, taking
from tests.support.commands import secondkey
from tests.support.upstream import scripted_upstream

ROUTE = "POST /v1/chat/completions"
STOCK = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
MARKED = '{"count":3}\n\n[This result is emulated.]'


@pytest.fixture
def model():
    with scripted_upstream() as running:
        yield running


def script(model, *texts):
    left = list(texts)
    model.routes[ROUTE] = lambda _: (200, {"choices": [{"message": {"content": left.pop(0)}}]})


def apply(cast, model, mock=None, files=None, **keys):
    emulate = {"url": f"{model.url}/v1", "model": "small", "credential": "llm", "scenario": "A toy shop."}
    tool = {
        "description": "Count an item.",
        "effect": "read",
        "input": {"properties": {"item": {"type": "integer"}, "pin": {"type": "string"}}},
        "output": STOCK,
        "redact": ["pin"],
        "retries": 0,
        "mock": {"emulate": emulate} if mock is None else mock,
    }
    set_secret(cast.tenant, "LLM_KEY", "key-of-the-model", actor="cli")
    config = {
        "version": 1,
        "credentials": {"llm": {"hosts": [model.host], "prefix": "Bearer ", "secret": "LLM_KEY"}},
        "tools": {"stock": tool | keys},
        "rules": [{"name": "all", "then": "allow"}],
    }
    cast.apply(config, files)


def test_the_model_is_told_the_tool_and_the_run_so_far_and_nothing_that_is_redacted(cast, model):
    apply(cast, model)
    script(
        model,
        '{"result": {"count": 3}}',
        '```json\n{"result": {"count": 2}}\n```',
        '{"result": {"count": 1}}',
    )
    cast.agent.request("PUT", "/runs/r", {"task": "Count the toys."})
    first, second = (cast.agent.call("stock", {"item": n, "pin": "opensesame"}, run="r") for n in (1, 2))
    cast.agent.call("stock", {"item": 3}, run="another")

    assert (first["content"], second["data"]) == (MARKED, {"count": 2})
    _, asked, elsewhere = (json.loads(seen.body) for seen in model.seen)
    system, user = (message["content"] for message in asked["messages"])
    assert all(part in system for part in ("Count an item.", "A toy shop.", '"required":["count"]'))
    assert asked["response_format"]["json_schema"]["schema"]["properties"]["result"] == STOCK
    run = json.loads(user)
    assert (run["task"], run["on_behalf_of"], run["call"]["arguments"]["item"]) == (
        "Count the toys.",
        "ada",
        2,
    )
    assert [(call["arguments"]["item"], call["result"]) for call in run["earlier_calls"]] == [
        (1, '{"count":3}')
    ]
    assert json.loads(elsewhere["messages"][1]["content"])["earlier_calls"] == []
    assert model.seen[0].headers["Authorization"] == "Bearer key-of-the-model"
    assert b"opensesame" not in model.seen[1].body


def test_a_held_write_is_emulated_only_once_approved_and_is_marked_everywhere(cast, model, server):
    apply(cast, model, effect="write", high_impact=True)
    script(model, '{"result": {"count": 3}}')
    browser = Client(headers={"host": "127.0.0.1"})
    browser.force_login(cast.admin.user)
    held = cast.agent.call("stock", {"item": 1})
    assert (held["status"], model.seen) == ("pending_approval", [])
    assert "Emulated tool" in browser.get(f"/approvals/{held['id']}").text

    cast.reviewer.approve(held)
    with Secondkey(server, cast.agent.bearer) as client:
        call = client.wait(held["id"])
    assert (call.status, call.content, call.emulated) == ("succeeded", MARKED, True)
    trace = dict(cast.events(held))["call.finished"]["trace"]
    assert (trace["emulated"], trace["emulated_by"], trace["requests"][0]["status"]) == (True, "small", 200)
    assert summarize(events_of(cast.tenant, call.id))["result"]["emulated"] is True
    over_mcp = call_result(Call.objects.get(id=call.id), current_catalog(cast.tenant))
    assert over_mcp["_meta"][CALL_META]["emulated"] is True
    assert "Emulated tool" in browser.get(f"/calls/{call.id}").text
    assert "Emulated by a model" in browser.get(f"/audit/calls/{call.id}/receipt").text


def test_a_result_that_does_not_fit_is_asked_for_once_more_and_never_given(cast, model):
    apply(cast, model, effect="write")
    script(model, '{"result": {}}', '{"result": {"count": 3}}', "Sure!", '{"result": {"count": "many"}}')
    mended, failed = (cast.agent.call("stock", {"item": n}) for n in (1, 2))
    assert mended["data"] == {"count": 3}
    assert "count: is required" in json.loads(model.seen[1].body)["messages"][-1]["content"]
    assert (failed["status"], failed["error"]["code"], failed["data"]) == ("failed", "invalid_result", None)
    script(model, '{"result": {"count": 3}}')
    cast.agent.call("stock", {"item": 3})
    assert b"invalid_result" not in model.seen[-1].body


@pytest.mark.parametrize("answer", [None, (500, {}), (401, {}), (200, {"choices": []}), (200, b"<html>")])
def test_a_write_whose_model_fails_is_never_in_doubt(cast, model, answer):
    apply(cast, model, effect="write")
    model.routes[ROUTE] = answer
    call = cast.agent.call("stock", {"item": 1})
    assert call["status"] == "failed"
    assert "The model that emulates this tool gave no result." in call["content"]


def test_results_are_saved_as_a_recording_that_answers_with_no_model(cast, model, tmp_path):
    apply(cast, model)
    script(model, *['{"result": {"count": 3}}'] * 2)
    for arguments in ({"item": 1}, {"item": 2, "pin": "opensesame"}):
        cast.agent.call("stock", arguments, run="r")
    file = tmp_path / "saved.jsonl"
    command = ("tools", "record", "stock", "--tenant", cast.tenant, "-o", file, "--run")
    assert "no emulated result" in secondkey(*command, "other").output
    assert "Left out 1" in secondkey(*command, "r").output
    assert "cannot be created" in secondkey(*command, "r").output
    assert "opensesame" not in file.read_text()

    apply(cast, model, {"recording": "stock.jsonl"}, {"stock.jsonl": file.read_text()})
    again = cast.agent.call("stock", {"item": 1})
    assert (again["content"], again["emulated"], len(model.seen)) == (MARKED, True, 2)


@pytest.mark.parametrize(
    ("emulate", "more", "message"),
    [
        ({"url": "localhost:8080"}, {}, "write a whole address"),
        ({"credential": "llm"}, {}, "there is no credential named llm"),
        ({}, {"result": 1}, "emulate answers instead"),
    ],
)
def test_a_faulty_emulation_is_refused(tmp_path, emulate, more, message):
    mock = {"emulate": {"url": "http://127.0.0.1:9/v1", "model": "small", **emulate}, **more}
    with pytest.raises(BadFile, match=message):
        load_kind(tmp_path, {"effect": "read", "input": taking(n="integer"), "mock": mock})
