"""The order of a turn's calls, and conversations that go on during a hold."""

import json
import threading

import pytest
from django.test import override_settings

from dispatch.models import Call
from tests.support.waiting import eventually

REFUND = ("refund_order", '{"order": "ORDER-1", "cents": 500}')
GET_ORDER = ("get_order", '{"order": "ORDER-1"}')


def echo(number):
    return ("echo", json.dumps({"n": number}))


def send(number):
    return ("send", json.dumps({"n": number}))


def outcomes(response):
    return [call["error"]["code"] if call["error"] else call["status"] for call in response.json()["calls"]]


@pytest.fixture(autouse=True)
def guarded(cast, shop):
    cast.guard(shop)


def test_independent_reads_run_in_parallel(cast, shop):
    together = threading.Barrier(4)
    for _ in range(4):
        shop.on_next("POST", lambda carry_on: (together.wait(30), carry_on())[1])

    turn = cast.agent.turn([echo(number) for number in range(4)]).json()

    assert not together.broken
    assert [call["data"]["body"]["n"] for call in turn["calls"]] == [0, 1, 2, 3]
    assert [message["tool_call_id"] for message in turn["messages"]] == ["id0", "id1", "id2", "id3"]


@pytest.mark.parametrize("limit", ["turn", "tool"])
def test_no_more_run_at_once_than_the_turn_or_the_tool_allows(cast, shop, limit):
    if limit == "tool":
        cast.guard(shop, tools={"echo": {**shop.config()["tools"]["echo"], "concurrency": 2}})
    stalls = [shop.stall_next("POST") for _ in range(2)]
    calls = [echo(number) for number in range(6)]
    with override_settings(MAX_PARALLEL_IN_TURN=2 if limit == "turn" else 8):
        cast.agent.turn(calls, wait=0)
        eventually(lambda: Call.objects.filter(tenant=cast.tenant).exclude(waiting_for="").count() == 4)

        assert all(arrived.wait(60) for arrived, _ in stalls)
        assert len(shop.requests) == 2
        for _, go in stalls:
            go.set()
        assert outcomes(cast.agent.turn(calls)) == ["succeeded"] * 6


def test_writes_run_in_the_order_proposed_between_the_reads_around_them(cast, shop):
    cast.agent.turn([echo(0), send(1), send(2), echo(3), send(4)])

    assert [request.body["n"] for request in shop.requests] == [0, 1, 2, 3, 4]


def test_whatever_follows_a_held_write_waits_uninspected(cast, shop):
    first = cast.agent.turn([REFUND, GET_ORDER])

    assert (first.status_code, outcomes(first)) == (202, ["approval_required", "queued"])
    assert (first.json()["messages"], len(shop.requests)) == (None, 1)

    cast.reviewer.approve(first.json()["calls"][0])
    again = cast.agent.turn([REFUND, GET_ORDER]).json()

    assert (again["done"], again["calls"][1]["data"]["refunded_cents"], len(again["messages"])) == (
        True,
        500,
        2,
    )
    assert [call["id"] for call in again["calls"]] == [call["id"] for call in first.json()["calls"]]


def test_a_write_that_does_not_succeed_cancels_later_writes_but_not_reads(cast, shop):
    shop.fail_next("POST", 500)

    turn = cast.agent.turn([send(0), echo(1), send(2), send(3)])

    assert outcomes(turn) == ["outcome_unknown", "succeeded", "dependency_failed", "dependency_failed"]
    assert turn.json()["stop_reason"] is None


def test_a_read_waits_for_a_held_write_even_past_one_that_ended_at_once(cast):
    assert outcomes(cast.agent.turn([REFUND, ("send", "{"), echo(2)])) == [
        "approval_required",
        "invalid_json",
        "queued",
    ]


def test_after_orders_calls_and_cancels_those_whose_predecessor_failed(cast, shop):
    turn = cast.agent.turn([echo(0), ("nothing", "{}"), echo(2), send(3)], after={"0": [3], "2": [1]})

    assert outcomes(turn) == ["succeeded", "unknown_tool", "dependency_failed", "succeeded"]
    assert [request.body["n"] for request in shop.requests] == [3, 0]


@pytest.mark.parametrize("after", [{"0": [0]}, {"0": [1], "1": [0]}, {"2": [3]}, {"0": [4]}, {"-1": []}])
def test_a_cycle_or_a_stray_position_is_refused_whole(cast, after):
    assert cast.agent.turn([echo(0), echo(1), send(2), send(3)], after=after).status_code == 422
    assert not Call.objects.filter(tenant=cast.tenant).exists()


def test_a_different_turn_under_the_same_name_is_refused(cast, shop):
    statuses = [
        cast.agent.turn([send(number)], turn=turn).status_code for turn, number in ((1, 0), ("1", 0), (1, 1))
    ]

    assert (statuses, len(shop.writes)) == ([200, 200, 422], 1)


def test_a_turn_over_the_limit_is_refused_by_name(cast):
    response = cast.agent.turn([echo(0)] * 129)

    assert (response.status_code, "SECONDKEY_MAX_CALLS_IN_TURN" in response.text) == (413, True)


def test_with_partial_the_conversation_goes_on_and_the_outcome_comes_once(cast):
    first = cast.agent.turn([REFUND], partial=True).json()
    assert (first["done"], "waiting" in first["messages"][0]["content"]) == (False, True)
    assert cast.agent.turn([echo(0)], turn=2).json()["updates"] == []

    cast.approved(first["calls"][0])
    third, resent, fourth = (cast.agent.turn([], turn=turn).json()["updates"] for turn in (3, 3, 4))

    assert [(update["id"], update["status"]) for update in third] == [(first["calls"][0]["id"], "succeeded")]
    assert "refunded_cents" in third[0]["messages"][0]["content"]
    assert (resent, fourth) == (third, [])


def test_a_held_write_is_joined_by_a_later_turn(cast):
    held = cast.agent.turn([REFUND], partial=True).json()["calls"][0]

    again = cast.agent.turn([REFUND, REFUND], turn=2).json()["calls"]

    assert [(call["id"] == held["id"], call["joined"]) for call in again] == [(True, True), (True, True)]


@pytest.mark.parametrize(
    ("misspelt", "then"), [("refund_ordr", "dependency_failed"), ("get_ordr", "succeeded")]
)
def test_a_misspelt_write_cancels_the_writes_after_it(cast, misspelt, then):
    assert outcomes(cast.agent.turn([(misspelt, "{}"), send(1)])) == ["unknown_tool", then]


def test_a_write_that_the_model_was_told_is_waiting_is_joined_by_its_repeat(cast, shop):
    held, queued = cast.agent.turn([REFUND, send(1)], partial=True).json()["calls"]

    (repeat,) = cast.agent.turn([send(1)], turn=2, wait=0).json()["calls"]
    cast.approved(held)

    assert (repeat["id"], repeat["joined"]) == (queued["id"], True)
    assert (cast.agent.outcome(repeat)["status"], len(shop.writes)) == ("succeeded", 2)
