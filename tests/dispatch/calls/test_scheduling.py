"""What waiting costs, in statements, rows and nudges, and that nothing which waits is lost."""

import json
import threading
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

import pytest
from django.test import override_settings
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from dispatch.api import long_polls
from dispatch.models import Call
from dispatch.scheduling import ordering, queue, shares
from tests.support.pausing import let_expire
from tests.support.statements import statements
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually

REFUND = ("refund_order", '{"order": "ORDER-1", "cents": 500}')


def numbered(tool, count, first=0):
    return [(tool, json.dumps({"n": number})) for number in range(first, first + count)]


def parked(cast):
    return Call.objects.filter(tenant=cast.tenant, waiting_for__gt="")


def statuses(cast, calls):
    return [cast.agent.outcome(call)["status"] for call in calls]


def read_of(host, **more):
    return {"effect": "read", "polled": True, "http": {"url": f"{host.url}/"}, **more}


@contextmanager
def stalled_host():
    with scripted_upstream() as host:
        go = host.go = threading.Event()
        host.routes["GET /"] = lambda _: go.wait(60) and (200, {})
        try:
            yield host
        finally:
            go.set()


@contextmanager
def nudges_lost():
    with mock.patch.object(queue, "send"), mock.patch.object(queue, "RENUDGE_SECONDS", 0):
        yield


def test_calls_behind_a_hold_are_neither_sent_nor_due(cast, shop):
    cast.guard(shop)
    with mock.patch.object(queue, "send", wraps=queue.send) as send:
        calls = cast.agent.turn([REFUND, *numbered("send", 5), *numbered("echo", 5)]).json()["calls"]

    assert not {each.args[0] for each in send.mock_calls} & {call["id"] for call in calls[1:]}
    assert parked(cast).filter(due_at__gt=timezone.now() + timedelta(minutes=30)).count() == 10
    cast.approved(calls[0])
    assert statuses(cast, calls) == ["succeeded"] * 11


def test_a_follower_runs_though_its_nudge_is_lost(cast, shop):
    cast.guard(shop)
    held, follower = cast.agent.turn([REFUND, ("echo", "{}")]).json()["calls"]

    with nudges_lost():
        cast.reviewer.reject(held)

    assert statuses(cast, [follower]) == ["succeeded"]


def test_a_call_that_waits_for_a_slot_is_not_due_and_runs_though_its_nudge_is_lost(cast, shop):
    cast.guard(shop, tools={"echo": {**shop.config()["tools"]["echo"], "concurrency": 1}})
    arrived, go = shop.stall_next("POST")
    first = cast.agent.call("echo", {"n": 1}, wait=0)
    assert arrived.wait(60)
    second = cast.agent.call("echo", {"n": 2}, wait=0)
    assert eventually(parked(cast).first).due_at > timezone.now() + timedelta(minutes=30)

    with nudges_lost():
        go.set()
        assert statuses(cast, [first]) == ["succeeded"]
        eventually(lambda: not parked(cast).exists())

    assert statuses(cast, [second]) == ["succeeded"]


def test_a_parked_call_meets_its_runs_deadline(cast, shop):
    cast.guard(shop)
    deadline = timezone.now() + timedelta(minutes=10)
    cast.agent.request("PUT", "/runs/run", {"deadline": deadline.isoformat()})
    _, follower = cast.agent.turn([REFUND, ("echo", "{}")]).json()["calls"]
    assert parked(cast).get().due_at == deadline

    let_expire(follower)

    assert statuses(cast, [follower]) == ["expired"]


def test_cancelling_a_write_ends_the_later_writes_and_keeps_reads_behind_the_hold(cast, shop):
    cast.guard(shop)
    calls = cast.agent.turn([REFUND, *numbered("send", 3), ("echo", "{}")]).json()["calls"]

    cast.agent.post(f"/calls/{calls[1]['id']}/cancel")

    assert statuses(cast, calls[1:4]) == ["cancelled"] * 3
    eventually(parked(cast).filter(id=calls[4]["id"], waiting_for=calls[0]["id"]).exists)
    cast.approved(calls[0])
    assert statuses(cast, calls[4:]) == ["succeeded"]


def test_a_call_ends_when_any_call_that_it_needs_fails(cast, shop):
    cast.guard(shop, rules=[{"name": "ask", "tools": ["echo"], "then": "hold"}])
    first, _, follower = cast.agent.turn(numbered("echo", 3), after={"2": [0, 1]}).json()["calls"]

    cast.reviewer.reject(first)

    assert cast.agent.outcome(follower)["error"]["code"] == "dependency_failed"


def test_a_turn_that_joined_a_lone_write_goes_on_after_it(cast, shop, monkeypatch):
    cast.guard(shop)
    monkeypatch.setattr(queue, "RENUDGE_SECONDS", 0.2)
    arrived, go = shop.stall_next("POST")
    lone = cast.agent.call("send", {"n": 0}, run="run", wait=0)
    assert arrived.wait(60)
    calls = cast.agent.turn(numbered("send", 2), wait=0).json()["calls"]

    go.set()

    assert (calls[0]["id"], statuses(cast, calls)) == (lone["id"], ["succeeded"] * 2)


@pytest.mark.parametrize("tools", [["send"], ["send", "echo"]])
def test_the_work_of_a_turn_grows_as_its_length(cast, shop, tools):
    cast.guard(shop)
    read = long_polls._read

    def work(count):
        rows = []

        def counting_read(caller, ids, **options):
            rows.extend(ids)
            return read(caller, ids, **options)

        proposed = [(tools[n % len(tools)], json.dumps({"n": n})) for n in range(count)]
        with statements() as seen, mock.patch.object(long_polls, "_read", counting_read):
            calls = cast.agent.turn(proposed, run=f"run-{count}").json()["calls"]
        assert {call["status"] for call in calls} == {"succeeded"}
        assert len(rows) <= 6 * count
        stored = Call.objects.filter(id__in=[call["id"] for call in calls])
        assert max(map(len, stored.values_list("after", flat=True))) == len(tools)
        return sum("dispatch_call" in statement for statement in seen) / count

    assert work(48) < 1.5 * work(8)


def test_slow_hosts_leave_threads_for_another(cast, shop):
    with stalled_host() as one, stalled_host() as two:
        cast.guard(shop, tools={"a": read_of(one), "b": read_of(one), "c": read_of(two), "d": read_of(two)})
        calls = [cast.agent.call(tool, wait=0) for tool in "ab" * 14]
        eventually(lambda: len(one.seen) >= 18)
        calls += [cast.agent.call(tool, wait=0) for tool in "cd" * 4]
        eventually(lambda: len(two.seen) >= 4)

        assert cast.agent.call("echo", wait=20)["status"] == "succeeded"
        assert len(one.seen) + len(two.seen) < 24
        one.go.set()
        two.go.set()
        assert statuses(cast, calls) == ["succeeded"] * 36


@pytest.mark.parametrize("limit", [{"concurrency": 2}, {}])
@override_settings(WORKER_THREADS=4)
def test_a_call_is_held_while_its_tool_has_no_slot_and_waits_for_one_to_run(cast, shop, limit):
    with stalled_host() as host:
        cast.guard(
            shop,
            tools={"slow": read_of(host, input={"type": "object", "additionalProperties": True}, **limit)},
            rules=[{"name": "ask", "tools": ["slow"], "when": "args.n == 0", "then": "hold"}],
            budgets=[{"name": "calls", "per": "agent", "measure": "calls", "limit": 4}],
        )
        calls = [cast.agent.call("slow", {"n": number}, wait=0) for number in (1, 2)]
        eventually(lambda: len(host.seen) == 2)
        calls += [cast.agent.call("slow", {"n": 3}, wait=0), cast.agent.call("slow", {"n": 0}, wait=20)]

        assert calls[3]["status"] == "pending_approval"
        cast.reviewer.approve(calls[3])
        assert [cast.agent.outcome(call, wait=1)["status"] for call in calls[2:]] == ["queued"] * 2
        assert len(host.seen) == 2
        host.go.set()
        assert statuses(cast, calls) == ["succeeded"] * 4


@override_settings(WORKER_THREADS=2)
def test_a_call_over_its_share_is_not_sent_until_there_is_room_and_still_expires(cast, shop):
    with stalled_host() as host:
        cast.guard(shop, tools={"slow": read_of(host)})
        first = cast.agent.call("slow", wait=0)
        eventually(lambda: host.seen)
        waiting, expiring = (cast.agent.call("slow", wait=0) for _ in range(2))
        eventually(lambda: {waiting["id"], expiring["id"]} <= shares.in_line())
        row = Call.objects.filter(id=waiting["id"])

        with mock.patch.object(queue, "send", wraps=queue.send) as send:
            row.update(due_at=timezone.now() - timedelta(seconds=1))
            let_expire(expiring)
            assert statuses(cast, [expiring]) == ["expired"]
            eventually(lambda: row.get().due_at > timezone.now())

        assert waiting["id"] not in [each.args[0] for each in send.mock_calls]
        host.go.set()
        assert statuses(cast, [first, waiting]) == ["succeeded"] * 2


@given(st.lists(st.booleans(), max_size=9), st.data())
def test_the_nearest_predecessors_stand_for_all_the_rest(is_write, data):
    asked = {
        position: data.draw(st.lists(st.integers(0, position - 1), max_size=2))
        for position in range(1, len(is_write))
    }
    writes = {str(position) for position, writes in enumerate(is_write) if writes}
    whole, stored = {}, {}

    def needed_by(ids):
        direct = {each for id in ids for each, must in stored[id].items() if must}
        return direct and direct | needed_by(direct)

    for position, earlier in ordering.plan(is_write, asked).items():
        id, after = str(position), {str(each): must for each, must in earlier.items()}
        stored[id] = ordering.nearest(after, whole, writes)
        whole[id] = after

        succeeded = needed_by([id])
        ended = {*stored[id], *(needed_by(stored[id]) & writes)}.union(*(whole[each] for each in succeeded))
        assert all(each in (succeeded if must else ended) for each, must in after.items())
        assert stored[id].items() <= after.items()


@override_settings(MAX_QUEUED_CALLS=2)
def test_a_tool_with_a_concurrency_meets_the_queues_limit(cast, shop):
    cast.guard(shop, tools={"echo": {**shop.config()["tools"]["echo"], "concurrency": 1}})
    arrived, go = shop.stall_next("POST")
    cast.agent.call("echo", wait=0)
    assert arrived.wait(60)

    answers = [cast.agent.post("/calls", {"tool": "echo", "arguments": {"n": n}}, wait=0) for n in range(3)]
    go.set()

    assert [answer.status_code for answer in answers] == [202, 202, 429]
    assert "SECONDKEY_MAX_QUEUED_CALLS" in answers[2].text
    assert statuses(cast, [answer.json() for answer in answers[:2]]) == ["succeeded"] * 2
