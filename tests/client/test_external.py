import asyncio

import httpx2
import pytest
from secondkey_client import AsyncSecondkey, NotExecuted, Secondkey, ToolError, current_claim

from dispatch.models import Call
from tests.support.reviewing import held_calls, reviewing
from tests.support.waiting import at_once

PAY = {"effect": "write", "external": True, "input": {"properties": {"cents": {"type": "integer"}}}}
RULES = [{"name": "all", "then": "allow"}, {"name": "large", "when": "args.cents > 100", "then": "hold"}]


@pytest.fixture
def connect(server, cast):
    cast.apply({"version": 1, "tools": {"pay": PAY}, "rules": RULES})
    key = cast.agent.bearer
    return lambda kind=Secondkey, **settings: kind(server, key, **settings).for_run("run", on_behalf_of="ada")


def guard(gateway, outcome=lambda cents: {"paid": cents}):
    paid = []

    @gateway.external()
    def pay(cents):
        paid.append((current_claim().principal["id"], cents))
        return outcome(cents)

    return pay, paid


def test_the_function_runs_only_if_it_is_approved(connect, cast):
    pay, paid = guard(connect())
    with reviewing(cast, lambda arguments: arguments["cents"] == 500):
        assert pay(500) == {"paid": 500}
        with pytest.raises(NotExecuted, match="rejected"):
            pay(cents=900)
    with pytest.raises(NotExecuted, match="must be of type integer"):
        pay("a lot")
    assert paid == [("ada", 500)]


def test_it_runs_with_the_arguments_that_were_approved(connect, cast):
    def edit_and_approve(call):
        if not call.edited:
            assert cast.reviewer.edit(call.raw, {"cents": 200}).status_code == 200
            cast.back_in_review(call.raw)
            cast.new_person("second").approve(held_calls(cast)[0])

    pay, paid = guard(connect(on_hold=edit_and_approve))
    pay(900)
    assert paid == [("ada", 200)]


def test_of_several_processes_that_wait_on_a_call_one_runs_it(connect, cast):
    held = connect().submit("pay", {"cents": 500})
    clients = [connect() for _ in range(4)]
    ledgers = [guard(client)[1] for client in clients]
    cast.reviewer.approve(held.raw)
    assert [call.data for call in at_once(4, lambda n: clients[n].wait(held.id))] == [{"paid": 500}] * 4
    assert sum(map(len, ledgers)) == 1


class LosingOnce(httpx2.HTTPTransport):
    """Delivers every request, and loses the first answer from one route."""

    def __init__(self, route):
        super().__init__(verify=False)
        self.route, self.has_lost = route, False

    def handle_request(self, request):
        response = super().handle_request(request)
        if self.has_lost or not request.url.path.endswith(self.route):
            return response
        self.has_lost = True
        response.read()
        raise httpx2.ReadError("lost")


def test_a_claim_whose_answer_is_lost_is_asked_for_again_and_the_function_runs_once(connect):
    transport = LosingOnce("/claim")
    pay, paid = guard(connect(http=httpx2.Client(transport=transport)))
    assert (pay(1), paid, transport.has_lost) == ({"paid": 1}, [("ada", 1)], True)


def test_a_report_whose_answer_is_lost_is_sent_again_and_the_function_runs_once(connect, cast):
    transport = LosingOnce("/result")
    pay, paid = guard(connect(http=httpx2.Client(transport=transport)))
    assert (pay(1), paid, transport.has_lost) == ({"paid": 1}, [("ada", 1)], True)
    assert Call.objects.get(tenant=cast.tenant).status == "succeeded"


@pytest.mark.parametrize("partial", [False, True])
def test_a_models_call_runs_the_function_too_and_is_answered_once(connect, partial):
    gateway = connect()
    guard(gateway)
    blocks = [{"type": "tool_use", "id": f"t{n}", "name": "pay", "input": {"cents": n}} for n in (1, 2)]
    (message,) = gateway.answer(
        {"type": "message", "content": blocks, "stop_reason": "tool_use"}, partial=partial
    )
    assert [block["content"] for block in message["content"]] == ['{"paid":1}', '{"paid":2}']
    assert gateway.answer({"type": "message", "content": []}) == []


@pytest.mark.parametrize(
    ("error", "status", "code"),
    [
        (ToolError("declined", "The card was declined."), "failed", "declined"),
        (ToolError("not a code", "private"), "failed", "tool_error"),
        (OSError("private"), "unknown", "outcome_unknown"),
    ],
)
def test_an_exception_is_reported_honestly_and_raised_again(error, status, code, connect, cast):
    def fail(_):
        raise error

    with pytest.raises(type(error)):
        guard(connect(), fail)[0](1)
    call = Call.objects.get(tenant=cast.tenant)
    assert (call.status, call.error_code) == (status, code)
    assert "private" not in str(call.result)


@pytest.mark.parametrize("value", [object(), "x" * 5_000_000], ids=["not JSON", "too large"])
def test_a_result_that_cannot_be_reported_is_still_a_success(value, connect, cast):
    assert guard(connect(), lambda _: value)[0](1) is value
    assert Call.objects.get(tenant=cast.tenant).status == "succeeded"


def test_a_function_guarded_for_one_run_is_not_run_for_another(connect):
    shared = connect()
    _, paid = guard(shared.for_run("first", on_behalf_of="ada"))
    call = shared.for_run("second", on_behalf_of="ben").call("pay", {"cents": 1}, timeout=0.3)
    assert (call.status, paid) == ("queued", [])


def test_an_async_function_is_guarded_by_the_async_client(connect):
    async def pay(cents):
        await asyncio.sleep(0)
        return current_claim().principal["id"], cents

    async def main():
        async with connect(AsyncSecondkey) as gateway:
            return await gateway.external()(pay)(7)

    assert asyncio.run(main()) == ("ada", 7)
    with pytest.raises(TypeError, match="AsyncSecondkey"):
        connect().external()(pay)
