import asyncio
import json
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from dispatch.api import long_polls
from dispatch.models import Call, Run
from tests.support.clients import http
from tests.support.mcp import (
    LEGACY,
    MODERN,
    TASKS,
    RawClient,
    as_call,
    call_together,
    facts,
    message,
    official_client,
)
from tests.support.restarts import in_new_process
from tests.support.waiting import at_once, eventually

REFUND = {"order": "ORDER-1", "cents": 500}
OTHER_REFUND = {"order": "ORDER-2", "cents": 700}


@pytest.fixture
def raw(cast, shop):
    cast.guard(shop, toolsets={"reading": ["get_*"]})
    return RawClient(cast.agent)


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_the_official_client_reads_holds_restarts_and_resumes_with_one_effect(cast, shop, revision):
    cast.guard(shop)
    agent = cast.agent

    async def first_life():
        async with official_client(agent, revision, run="ticket") as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools["get_order"].annotations.read_only_hint
            assert tools["refund_order"].annotations.destructive_hint
            assert "secondkey_wait" in tools
            read = await client.call_tool("get_order", {"order": "ORDER-1"})
            assert (read.is_error, read.structured_content["owner"]) == (False, "ada")
            return await asyncio.gather(
                *(client.call_tool("refund_order", each) for each in (REFUND, OTHER_REFUND))
            )

    wanted, unwanted = asyncio.run(first_life())
    for held in (wanted, unwanted):
        assert (held.is_error, facts(held)["code"]) == (True, "approval_required")
        assert "Not executed" in held.content[0].text
        assert facts(held)["url"] in held.content[0].text
        assert f'secondkey_wait with {{"handle":"{facts(held)["id"]}"}}' in held.content[0].text
    assert shop.effects == []

    cast.reviewer.approve(as_call(cast, wanted))
    cast.reviewer.reject(as_call(cast, unwanted), reason="Offer a voucher.")
    again = [("refund_order", REFUND), ("secondkey_wait", {"handle": facts(unwanted)["id"]})]
    kept = SimpleNamespace(url=agent.url, bearer=agent.bearer)
    done, refused = in_new_process(call_together, kept, revision, again, {"run": "ticket", "wait": "60"})
    assert (done.is_error, facts(done)["id"]) == (False, facts(wanted)["id"])
    assert (refused.is_error, facts(refused)["status"]) == (True, "rejected")
    assert "Offer a voucher." in refused.content[0].text
    assert shop.effects == [("ORDER-1", {"amount": 500})]


def test_a_repeat_joins_a_held_call_and_collects_its_result_once(cast, shop, raw):
    held = raw.call("refund_order", **REFUND)
    assert facts(raw.call("refund_order", **REFUND))["id"] == facts(held)["id"]
    cast.approved(as_call(cast, held))

    repeats = [facts(each) for each in at_once(3, lambda _: raw.call("refund_order", **REFUND))]

    assert sorted(each["status"] for each in repeats) == ["pending_approval", "pending_approval", "succeeded"]
    assert len(shop.effects) == 1


def test_a_result_that_was_waited_for_is_not_collected_again(cast, raw):
    held = raw.call("refund_order", **REFUND)
    cast.approved(as_call(cast, held))
    assert not raw.call("secondkey_wait", handle=facts(held)["id"])["isError"]
    assert facts(raw.call("refund_order", **REFUND))["id"] != facts(held)["id"]


def test_an_allowed_call_is_never_collected(shop, raw):
    assert facts(raw.call("send", a=1))["id"] != facts(raw.call("send", a=1))["id"]
    assert len(shop.writes) == 2


def test_a_call_approved_during_the_brief_wait_answers_with_its_result(cast, raw):
    def act(number):
        if number == 0:
            return RawClient(cast.agent, wait="60").call("refund_order", **REFUND)
        held = eventually(lambda: Call.objects.filter(tenant=cast.tenant, status="pending_approval").first())
        return cast.reviewer.approve(cast.agent.now({"id": held.id}))

    result, _ = at_once(2, act)
    assert facts(result)["status"] == "succeeded"
    assert not Call.objects.get(id=facts(result)["id"]).undelivered


def test_a_slow_inspection_does_not_keep_a_high_impact_call_from_answering(cast, shop, raw):
    _, go = shop.stall_next("GET")
    early = RawClient(cast.agent, wait=None).call("refund_order", **REFUND)
    assert (facts(early)["status"], "approval" in early["content"][0]["text"]) == ("queued", True)
    go.set()
    held = raw.call("refund_order", **REFUND)
    assert (facts(held)["id"], facts(held)["status"]) == (facts(early)["id"], "pending_approval")


def test_a_client_that_hangs_up_is_still_owed_the_result(cast, shop, raw):
    sent = message("tools/call", name="refund_order", arguments=REFUND)
    address, body = urlsplit(raw.url), json.dumps(sent)
    headers = RawClient(cast.agent, wait="60").headers_of(sent) | {
        "Host": address.netloc,
        "Content-Length": len(body),
    }
    with socket.create_connection((address.hostname, address.port)) as line:
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        line.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n{body}".encode())
        held = eventually(lambda: Call.objects.filter(tenant=cast.tenant, status="pending_approval").first())
    cast.approved(cast.agent.now({"id": held.id}))
    eventually(lambda: held.id not in long_polls._watches)

    assert facts(raw.call("refund_order", **REFUND)) == {"id": held.id, "status": "succeeded"}
    assert len(shop.effects) == 1


def test_a_handle_opens_only_the_calls_of_its_agent_and_principal(cast, raw):
    handle = facts(raw.call("refund_order", **REFUND))["id"]
    for stranger in (RawClient(cast.agent, on_behalf_of="ben"), RawClient(cast.new_agent("other"))):
        result = stranger.call("secondkey_wait", handle=handle, seconds=50)
        assert (result["isError"], result["content"][0]["text"]) == (
            True,
            "There is no call with that handle.",
        )
    assert "handle" in raw.call("secondkey_wait")["content"][0]["text"]


def test_a_result_collected_in_another_run_brings_its_labels(cast, shop):
    cast.guard(shop, refund={"labels": ["untrusted"]})
    held = RawClient(cast.agent, run="before").call("refund_order", **REFUND)
    cast.approved(as_call(cast, held))
    RawClient(cast.agent, run="after").call("secondkey_wait", handle=facts(held)["id"])
    assert Run.objects.get(tenant=cast.tenant, name="after").labels == ["untrusted"]


def test_the_waiting_tool_gives_way_to_a_tool_of_its_name(cast, shop):
    cast.guard(shop, tools={"secondkey_wait": shop.config()["tools"]["echo"]})
    raw = RawClient(cast.agent)
    assert [tool["name"] for tool in raw.ask("tools/list")["tools"]][-2:] == [
        "secondkey_wait",
        "secondkey_wait_",
    ]
    assert raw.call("secondkey_wait", a=1)["structuredContent"]["body"] == {"a": 1}
    assert "call secondkey_wait_ with" in raw.call("refund_order", **REFUND)["content"][0]["text"]


def test_each_caller_has_its_own_private_list(cast, raw):
    def names(client):
        return [tool["name"] for tool in client.ask("tools/list")["tools"]]

    assert raw.ask("tools/list")["cacheScope"] == "private"
    assert names(RawClient(cast.agent, toolset="reading")) == ["get_order", "secondkey_wait"]
    assert names(RawClient(cast.new_agent("guest", roles=()))) == ["secondkey_wait"]
    assert raw.post("tools/list", cursor="x").json()["error"]["code"] == -32602


def test_an_unknown_tool_is_a_protocol_error_and_is_recorded(cast, raw):
    outside_toolset = RawClient(cast.agent, toolset="reading").post("tools/call", name="send").json()["error"]
    misspelt = raw.post("tools/call", name="get_ordr").json()["error"]
    assert (outside_toolset["code"], misspelt["code"]) == (-32602, -32602)
    assert "Did you mean get_order?" in misspelt["message"]
    assert Call.objects.filter(tenant=cast.tenant, error_code="unknown_tool").count() == 2


@pytest.mark.parametrize("value", ['1, "a": 2', "NaN", "9007199254740993", '"\\u0000"', '"\\ud800"'])
def test_arguments_are_read_strictly(shop, raw, value):
    answer = raw.post(
        "tools/call", name="send", arguments={"a": "HERE"}, rewrite=lambda body: body.replace('"HERE"', value)
    )
    assert facts(answer.json()["result"])["code"] == "invalid_json"
    assert shop.writes == []


@pytest.mark.parametrize(
    "rewrite",
    [lambda body: body[:-1], lambda body: body.replace('"name"', '"name": "echo", "name"'), lambda _: "[]"],
)
def test_an_unreadable_or_ambiguous_message_is_refused(shop, raw, rewrite):
    assert raw.post("tools/call", name="send", rewrite=rewrite).status_code == 400
    assert shop.writes == []


def test_faults_of_the_request_have_their_statuses(cast, raw):
    expected = [
        (401, {"Authorization": "Bearer wrong"}),
        (401, {"Authorization": f"Bearer {cast.reviewer.bearer}"}),
        (403, {"Origin": "https://elsewhere.example"}),
        (403, {"Origin": "null"}),
        (403, {"Host": "rebound.example"}),
        (200, {"Origin": cast.agent.url}),
        (400, {"Secondkey-wait": "soon"}),
        (400, {"Secondkey-run": "r" * 201}),
        (400, {"Secondkey-on-behalf-of": "{"}),
        (422, {"Secondkey-toolset": "none"}),
    ]
    assert [(raw.post("tools/list", headers=each).status_code, each) for _, each in expected] == expected
    assert "resource_metadata=" in http().post(raw.url).headers["WWW-Authenticate"]
    assert http().get(raw.url, headers=raw.headers).status_code == 405
    assert raw.post("tools/list", padding="x" * 5_000_000).status_code == 413
    assert RawClient(cast.new_agent("alone", acts_for=())).post("tools/list").status_code == 403


def test_the_application_names_the_run_the_principal_and_the_trace(cast, raw):
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    client = RawClient(cast.agent, run="café".encode(), on_behalf_of='{"id": "ada", "locale": "fr"}')
    call = Call.objects.get(
        id=facts(client.ask("tools/call", name="echo", headers={"traceparent": trace}))["id"]
    )
    assert (call.run.name, call.principal["locale"], call.traceparent) == ("café", "fr", trace)


def test_a_client_that_declares_tasks_gets_one_and_cannot_approve_it(cast, shop, raw):
    client = RawClient(cast.agent, tasks=True, wait="60")
    assert TASKS in client.ask("server/discover")["capabilities"]["extensions"]
    assert client.call("echo")["resultType"] == "complete"
    task = client.call("refund_order", **REFUND)
    assert (task["resultType"], task["status"], task["ttlMs"]) == ("task", "working", None)

    accept = {"approval": {"action": "accept", "content": {"approve": True}}}
    client.ask("tasks/update", taskId=task["taskId"], inputResponses=accept)
    raw.ask("tools/call", name="refund_order", arguments=REFUND, inputResponses=accept)
    assert facts(client.ask("tasks/get", taskId=task["taskId"]))["status"] == "pending_approval"
    assert shop.effects == []

    cast.approved(as_call(cast, task))
    done = client.ask("tasks/get", taskId=task["taskId"])
    assert (done["status"], done["ttlMs"], done["result"]["isError"]) == ("completed", None, False)
    assert len(shop.effects) == 1


def test_a_task_can_be_cancelled_by_its_owner_alone(cast, raw):
    client = RawClient(cast.agent, tasks=True)
    id = client.call("refund_order", **REFUND)["taskId"]
    stranger = RawClient(cast.agent, tasks=True, on_behalf_of="ben")
    assert stranger.post("tasks/cancel", taskId=id).json()["error"]["code"] == -32602
    assert raw.post("tasks/cancel", taskId=id).json()["error"]["code"] == -32021
    assert client.ask("tasks/get", taskId=id)["status"] == "working"
    assert client.ask("tasks/cancel", taskId=id)["resultType"] == "complete"
    assert (
        client.ask("tasks/get", taskId=id).items()
        >= {"status": "cancelled", "resultType": "complete"}.items()
    )
    assert client.post("tasks/get", taskId="unheard-of").json()["error"]["code"] == -32602
    assert client.call("refund_order", **REFUND)["taskId"] != id
