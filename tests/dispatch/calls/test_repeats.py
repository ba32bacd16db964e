"""A write that a model says twice happens once, and a call from a cut message does not happen."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import eventually

A, B, READ = ("send", {"n": 1}), ("send", {"n": 2}), ("echo", {})
TOLD = "was not executed a second time"


def sent(shop):
    return [write.body["n"] for write in shop.writes if write.path.endswith("/send")]


def test_copies_in_one_message_join_the_first_and_the_model_is_told(cast, shop):
    cast.guard(shop)
    turn = cast.agent.turn([A, READ, *[A] * 8, B]).json()
    first, _, *copies, last = turn["calls"]
    assert (sent(shop), turn["stop_reason"], last["status"]) == ([1, 2], None, "succeeded")
    assert {(call["id"], call["status"], call["joined"]) for call in copies} == {
        (first["id"], "succeeded", True)
    }
    assert [TOLD in message["content"] for message in turn["messages"]] == [False, False, *[True] * 8, False]
    assert [message["tool_call_id"] for message in turn["messages"]] == [f"id{n}" for n in range(11)]

    cast.agent.turn([A], turn=2)
    assert sent(shop) == [1, 2, 1]


def test_a_copy_behind_another_write_ends_repeated_call(cast, shop):
    cast.guard(shop)
    *_, copy = cast.agent.turn([A, B, A]).json()["calls"]
    assert (sent(shop), copy["status"], copy["error"]["code"]) == ([1, 2], "denied", "repeated_call")
    assert "another write between" in copy["content"]


def test_a_write_that_follows_a_copy_still_needs_the_first_to_succeed(cast, shop):
    cast.guard(shop)
    shop.fail_next("POST", 400)
    statuses = [call["status"] for call in cast.agent.turn([A, A, B]).json()["calls"]]
    assert (statuses, sent(shop)) == (["failed", "failed", "cancelled"], [1])


def test_copies_of_a_held_write_ask_once(cast, shop):
    cast.guard(shop)
    refund = ("refund_order", {"order": "ORDER-1", "cents": 500})
    first, second = cast.agent.turn([refund, refund]).json()["calls"]
    assert first["id"] == second["id"]
    cast.approved(first)
    assert len(shop.effects) == 1


def test_calls_that_name_their_turn_are_copies_too(cast, shop):
    cast.guard(shop)
    calls = [
        cast.agent.call(*each, run="r", turn=1, key=f"k{n}", join=True) for n, each in enumerate([A, A, B, A])
    ]
    assert [call["status"] for call in calls] == ["succeeded"] * 3 + ["denied"]
    replayed = cast.agent.call(*A, run="r", turn=1, key="k1", join=True)
    assert (sent(shop), replayed["joined"], TOLD in replayed["content"]) == ([1, 2], True, True)


def test_two_keys_are_two_calls_even_in_one_turn_and_a_turn_needs_its_run(cast, shop):
    cast.guard(shop)
    for key in ("one", "two"):
        cast.agent.call(*A, run="r", turn=1, key=key)
    assert (cast.agent.post("/calls", {"tool": "send", "turn": 1}).status_code, sent(shop)) == (422, [1, 1])


def test_an_unknown_write_is_recognised_by_the_arguments_that_a_reviewer_gave_it(cast, shop):
    cast.guard(shop, rules=[{"name": "two", "tools": ["send"], "when": "args.n > 1", "then": "hold"}])
    held = cast.agent.call(*B)
    cast.reviewer.edit(held, A[1])
    shop.fail_next("POST", 500)
    assert cast.approved(cast.back_in_review(held))["status"] == "unknown"
    assert (cast.agent.call(*A)["status"], sent(shop)) == ("pending_approval", [1])


def test_a_repeat_of_a_write_that_is_still_running_joins_it(cast, shop):
    cast.guard(shop)
    arrived, go = shop.stall_next("POST")
    first = cast.agent.call(*A, wait=0)
    assert arrived.wait(60)
    with ThreadPoolExecutor() as pool:
        repeat = pool.submit(cast.agent.call, *A)
        eventually(lambda: "call.joined" in dict(cast.events(first)))
        go.set()
    assert (repeat.result()["id"], TOLD in repeat.result()["content"], sent(shop)) == (first["id"], True, [1])


@pytest.mark.parametrize(
    "elsewhere",
    [{"key": "second"}, {"run": "another"}, {"on_behalf_of": {"id": "ada", "locale": "fr"}}],
    ids=str,
)
def test_a_repeat_of_an_unknown_write_that_cannot_join_it_waits_for_a_person(cast, shop, elsewhere):
    cast.guard(shop)
    shop.fail_next("POST", 500)
    first = cast.agent.call(*A, key="first")
    repeat = cast.agent.call(*A, **elsewhere)
    assert (first["status"], repeat["status"], sent(shop)) == ("unknown", "pending_approval", [1])
    assert [hold["name"] for hold in cast.reviewer.approval(repeat)["holds"]] == [f"unknown:{first['id']}"]
    assert cast.agent.call(*B)["status"] == "succeeded"


def test_a_key_that_only_covers_retries_joins_and_is_remembered(cast, shop):
    cast.guard(shop)
    shop.fail_next("POST", 500)
    first = cast.agent.call(*A, key="first")
    assert cast.agent.call(*A, key="second", join=True)["id"] == first["id"]
    cast.reviewer.post(f"/approvals/{first['id']}/settle", {"happened": True})
    assert (cast.agent.call(*A, key="second", join=True)["id"], sent(shop)) == (first["id"], [1])


CUTS = ["length", "max_tokens", "MAX_TOKENS", "content_filter", "refusal", "stop_sequence", "a_new_reason"]


@pytest.mark.parametrize("reason", CUTS)
def test_no_call_runs_from_a_message_that_was_cut_or_refused(cast, shop, reason):
    cast.guard(shop)
    calls = cast.agent.turn([READ, A, ("send", '{"n": 4')], finish_reason=reason).json()["calls"]
    calls.append(cast.agent.call(*A, finish_reason=reason))
    assert {(call["status"], call["error"]["code"]) for call in calls} == {("invalid", "incomplete")}
    assert (reason in calls[0]["content"], shop.requests) == (True, [])


@pytest.mark.parametrize("reason", ["tool_calls", "tool_use", "STOP", "FinishReason.STOP", "completed", None])
def test_calls_run_from_a_message_that_ended_well(cast, shop, reason):
    cast.guard(shop)
    cast.agent.turn([A], finish_reason=reason)
    assert sent(shop) == [1]


USE = {"type": "tool_use", "id": "a", "name": "send", "input": {"n": 1}}
FUNCTION = {"name": "send", "arguments": '{"n": 1}'}
SELF_DECLARED = [
    ("anthropic", {"role": "assistant", "content": [USE], "stop_reason": "max_tokens"}),
    (
        "openai-chat",
        {"role": "assistant", "refusal": "No.", "tool_calls": [{"id": "a", "function": FUNCTION}]},
    ),
    ("openai-responses", [{"type": "function_call", "call_id": "a", "status": "incomplete", **FUNCTION}]),
    ("gemini", [{"functionCall": {"name": "send", "args": {}, "willContinue": True}}]),
]


@pytest.mark.parametrize(("format", "message"), SELF_DECLARED)
def test_a_message_that_itself_says_it_was_cut_is_believed(cast, shop, format, message):
    cast.guard(shop)
    body = {"format": format, "message": message, "run": "r", "turn": 1}
    (call,) = cast.agent.post("/turns", body).json()["calls"]
    assert (call["error"]["code"], shop.requests) == ("incomplete", [])
