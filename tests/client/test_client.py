import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from secondkey_client import AsyncSecondkey, Refused, Secondkey, Unavailable

from tests.support.ports import free_port
from tests.support.reviewing import held_calls, reviewing
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

REFUND = {"order": "ORDER-1", "cents": 500}


def chat_response(*calls, id="chatcmpl-1"):
    tool_calls = [
        {"id": f"c{n}", "function": {"name": name, "arguments": args}} for n, (name, args) in enumerate(calls)
    ]
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    return {
        "id": id,
        "choices": [{"message": {"role": "assistant", "tool_calls": tool_calls}}],
        "usage": usage,
    }


class Unreliable(httpx2.HTTPTransport):
    """Delivers each request, and then loses or replaces the first few answers."""

    def __init__(self, *faults):
        super().__init__(verify=False)
        self.faults = list(faults)

    def handle_request(self, request):
        response = super().handle_request(request)
        if not self.faults:
            return response
        response.read()
        if isinstance(fault := self.faults.pop(0), Exception):
            raise fault
        return fault


def unreliable(server, cast, *faults, **settings):
    http = httpx2.Client(transport=Unreliable(*faults))
    return Secondkey(server, cast.agent.bearer, http=http, **settings).for_run("run", on_behalf_of="ada")


def test_a_refused_call_is_a_value_and_a_refused_request_is_an_exception(gateway, server):
    call = gateway.call("get_order", {"order": "ORDER-9"})
    assert (call.status, call.error.code, call.is_error) == ("denied", "not_found_or_forbidden", True)
    assert gateway.call("echo", {"n": float("nan")}).status == "invalid"
    with pytest.raises(Refused) as refusal:
        Secondkey(server, "ska_wrong").tools()
    assert refusal.value.status == 401


def test_submit_returns_at_the_hold_and_anyone_with_the_id_can_wait(gateway, cast, shop):
    held = gateway.submit("refund_order", REFUND)
    assert held.approval.url.endswith(held.id)
    assert gateway.wait(held.id, timeout=0.05).is_held
    cast.reviewer.approve(held.raw)
    assert gateway.wait(held.id).data["refunded_cents"] == 500


def test_a_call_and_a_run_can_be_cancelled(gateway):
    assert gateway.cancel(gateway.submit("refund_order", REFUND)).status == "cancelled"
    assert gateway.update_run(task="Refund it.")["name"] == "ticket/17"
    assert gateway.cancel_run()["cancelled"]
    assert gateway.turn(chat_response(("echo", "{}"))).stop_reason == "cancelled"


@pytest.mark.parametrize(
    "send", [lambda c: c.call("send", {"n": 1}), lambda c: c.answer(chat_response(("send", "{}"), id=""))]
)
def test_a_write_whose_answers_are_lost_happens_once(send, gateway, server, cast, shop, caplog):
    faults = (
        httpx2.ReadError("lost"),
        httpx2.Response(502),
        httpx2.Response(429, headers={"Retry-After": "0"}),
    )
    assert "/echo/send" in repr(send(unreliable(server, cast, *faults)))
    assert len(shop.writes) == 1
    assert caplog.text.count("is not answering") == 1


def test_giving_up_hands_over_the_key_that_makes_a_later_try_safe(gateway, server, cast, shop):
    client = unreliable(server, cast, httpx2.Response(503, headers={"Retry-After": "3600"}))
    with pytest.raises(Unavailable) as failure:
        client.call("send")
    assert client.call("send", idempotency_key=failure.value.idempotency_key).status == "succeeded"
    assert len(shop.writes) == 1


def test_the_same_response_is_the_same_turn_and_is_counted_once(gateway, shop):
    assert gateway.answer(chat_response(("send", "{}"))) == gateway.answer(chat_response(("send", "{}")))
    gateway.answer(chat_response(("send", "{}"), id="chatcmpl-2"))
    assert (len(shop.writes), gateway.get_run()["usage"]["tokens"]) == (2, 30)


def test_an_answer_that_times_out_can_be_asked_for_again(gateway, cast, shop):
    response = chat_response(("refund_order", REFUND))
    with pytest.raises(TimeoutError):
        gateway.answer(response, timeout=0.1)
    with reviewing(cast):
        assert '"refunded_cents":500' in gateway.answer(response)[0]["content"]
    assert len(shop.writes) == 1


def test_a_partial_turn_goes_on_and_a_later_one_brings_the_outcome(gateway, cast):
    first = gateway.turn(chat_response(("refund_order", REFUND)), partial=True)
    assert "waiting" in first.messages[0]["content"]
    cast.approved(first.calls[0].raw)
    result, update = gateway.answer(chat_response(("echo", "{}"), id="chatcmpl-2"))
    assert (result["role"], update["role"]) == ("tool", "user")
    assert "refunded_cents" in update["content"]


def test_the_async_client_waits_on_many_calls_at_once(gateway, server, cast):
    announced = []

    async def announce(call):
        announced.append(call.id)

    async def main():
        async with AsyncSecondkey(server, cast.agent.bearer, on_hold=announce) as client:
            run = client.for_run("run", on_behalf_of="ada")
            waits = asyncio.gather(*(run.call("refund_order", {**REFUND, "cents": n}) for n in (1, 2, 3)))
            await asyncio.to_thread(eventually, lambda: len(announced) == 3)
            await run.cancel_run()
            return await waits

    assert [call.status for call in asyncio.run(main())] == ["cancelled"] * 3


def test_both_clients_have_the_same_methods():
    assert {name for name in vars(Secondkey) if name[0] != "_"} == {
        name for name in vars(AsyncSecondkey) if name[0] != "_"
    }


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda _: Secondkey("localhost:8000", "key"), "http://"),
        (lambda client: client.call("send", idempotence_key="k"), "no option idempotence_key"),
        (lambda client: client.call("send", idempotency_key="a\nb"), "printable"),
        (lambda client: client.answer(chat_response()), "for_run"),
        (lambda client: client.for_run("run").answer({"role": "assistant"}), "format"),
        (lambda client: client.for_run("run").answer({"choices": [{}, {}]}), "several choices"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(mistake, said):
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: pytest.fail("it was sent")))
    with pytest.raises((ValueError, TypeError), match=said):
        mistake(Secondkey("http://127.0.0.1", "key", http=http))


def test_waiting_survives_a_gateway_that_is_killed_and_started_again(gateway, cast, shop):
    port = free_port()
    command = [sys.executable, "-m", "secondkey", "serve", "--port", str(port)]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL)]
    client = Secondkey(f"http://127.0.0.1:{port}", cast.agent.bearer, on_hold=lambda _: processes[0].kill())
    try:
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(
                client.for_run("run", on_behalf_of="ada").call, "refund_order", REFUND, timeout=120
            )
            processes[0].wait(120)
            processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            cast.reviewer.approve(held_calls(cast)[0])
            assert waiting.result().status == "succeeded"
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert len(shop.writes) == 1


def test_the_client_imports_nothing_of_the_gateway_or_any_framework():
    names = "{'django', 'dispatch', 'pydantic', 'agents', 'langchain_core'}"
    check = f"import sys, secondkey_client; sys.exit(bool({names} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_with_native_waiting_the_models_own_wait_brings_the_outcome(gateway, server, cast):
    def says(name, arguments):
        return {
            "type": "message",
            "stop_reason": "tool_use",
            "content": [{"type": "tool_use", "id": name, "name": name, "input": arguments}],
        }

    native = Secondkey(server, cast.agent.bearer, native_waiting=True).for_run("run", on_behalf_of="ada")
    (held,) = native.answer(says("refund_order", REFUND), partial=True)
    with reviewing(cast):
        blocks = [
            block for message in native.answer(says("wait", {}), partial=True) for block in message["content"]
        ]
    assert held["content"][0]["status"] == "running"
    assert [(block["tool_use_id"], block.get("is_error")) for block in blocks] == [
        ("wait", None),
        ("refund_order", False),
    ]


def test_null_stands_for_an_omitted_field_only_for_a_strict_client(gateway, server, cast):
    strict = Secondkey(server, cast.agent.bearer, strict=True).for_run("run", on_behalf_of="ada")
    listed = strict.tools("openai-responses", q="refund_order")[0]
    assert (listed["strict"], listed["parameters"]["required"]) == (True, ["order", "cents", "note"])
    assert strict.submit("refund_order", {**REFUND, "note": None}).is_held
    assert gateway.submit("refund_order", {**REFUND, "note": None}).status == "invalid"


def test_a_runs_task_goes_with_its_calls_until_it_is_changed(cast, shop):
    cast.guard(shop)
    with Secondkey(cast.agent.url, cast.agent.bearer) as client:
        gateway = client.for_run("r", task="Say hello.")
        gateway.call("echo", {"n": 1})
        assert gateway.get_run()["task"] == "Say hello."
        gateway.update_run(task="Say goodbye.")
        gateway.call("echo", {"n": 2})
        assert gateway.get_run()["task"] == "Say goodbye."
