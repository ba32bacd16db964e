"""A write is started at most once, and its status says only what is known."""

import pytest
from django.db import transaction
from django.utils import timezone

from dispatch.calls import retries, sweeper
from dispatch.models import Call
from dispatch.scheduling import leases
from secondkey_common import plain_sql
from tests.support.pausing import let_expire, lose_worker
from tests.support.ports import free_port
from tests.support.waiting import eventually

ALLOWED = {"high_impact": False}
IDEMPOTENT = {**ALLOWED, "idempotent": True}


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.001)


@pytest.mark.parametrize("status", [500, 502, 503])
def test_a_5xx_is_unknown_and_is_not_retried(cast, shop, status):
    cast.guard(shop, refund=ALLOWED)
    shop.fail_next("POST", status, after_effect=True)

    call = cast.agent.refund()

    assert (call["status"], call["error"]["code"], len(shop.writes)) == ("unknown", "outcome_unknown", 1)
    assert "Do not repeat" in call["content"]


def test_a_timeout_is_unknown(cast, shop):
    cast.guard(shop, refund={**ALLOWED, "timeout": "1s"})
    shop.stall_next("POST")

    assert (cast.agent.refund()["status"], len(shop.writes)) == ("unknown", 1)


def test_a_4xx_is_a_failure(cast, shop):
    cast.guard(shop, refund=ALLOWED)
    shop.fail_next("POST", 422)

    assert (cast.agent.refund()["status"], len(shop.writes)) == ("failed", 1)


def test_a_write_that_was_never_sent_is_retried_and_then_fails(cast, shop):
    nowhere = {"effect": "write", "http": {"method": "POST", "url": f"http://127.0.0.1:{free_port()}/"}}
    cast.guard(shop, tools={"send": nowhere})

    call = cast.agent.call("send")

    assert (call["status"], Call.objects.get(id=call["id"]).attempts) == ("failed", 3)
    assert "127.0.0.1" not in call["content"]


def test_a_read_is_retried(cast, shop):
    cast.guard(shop)
    shop.fail_next("GET", 503)
    shop.fail_next("GET", 429, headers={"Retry-After": "0"})

    call = cast.agent.call("list_my_orders")

    assert call["status"] == "succeeded"
    assert [kind for kind, _ in cast.events(call)].count("call.retried") == 2


def test_a_long_retry_after_goes_to_the_model(cast, shop):
    cast.guard(shop)
    shop.fail_next("GET", 429, headers={"Retry-After": "120"})

    call = cast.agent.call("list_my_orders")

    assert (call["status"], len(shop.requests)) == ("failed", 1)
    assert "120 s" in call["content"]


def test_a_write_turned_away_is_inspected_again_before_its_retry(cast, shop):
    cast.guard(shop)

    def busy_while_it_changes(carry_on):
        shop.change_order("ORDER-1")
        return carry_on()._replace(status=429)

    shop.on_next("POST", busy_while_it_changes)
    held = cast.agent.refund()
    cast.reviewer.approve(held)

    assert (cast.back_in_review(held)["status"], len(shop.writes)) == ("pending_approval", 1)


def test_an_idempotent_write_is_retried_under_one_key_with_no_new_inspection(cast, shop):
    cast.guard(shop, refund=IDEMPOTENT)
    shop.fail_next("POST", 500, after_effect=True)

    call = cast.agent.refund()

    assert (call["status"], len(shop.effects)) == ("succeeded", 1)
    assert [request.method for request in shop.requests] == ["GET", "POST", "POST"]
    assert len({write.headers["Idempotency-Key"] for write in shop.writes}) == 1


@pytest.mark.parametrize("then", [(500, 500), (412,), (400,)])
def test_once_an_attempt_is_in_doubt_only_a_success_settles_it(cast, shop, then):
    cast.guard(shop, refund=IDEMPOTENT)
    for status in (500, *then):
        shop.fail_next("POST", status)

    assert cast.agent.refund()["status"] == "unknown"


def test_an_allowed_write_that_meets_a_conflict_is_decided_again(cast, shop):
    cast.guard(shop, refund=ALLOWED)
    shop.fail_next("POST", 412)
    assert cast.agent.refund()["status"] == "succeeded"

    for _ in range(3):
        shop.fail_next("POST", 412)
    assert (cast.agent.refund()["status"], len(shop.effects)) == ("stale", 1)


def test_a_lost_worker_leaves_a_write_unknown_until_its_late_result_settles_it(cast, shop):
    cast.guard(shop, refund=ALLOWED)
    arrived, go = shop.stall_next("POST")
    call = cast.agent.refund(wait=0)
    assert arrived.wait(60)

    lose_worker(call)
    lost = cast.agent.outcome(call)
    go.set()

    assert (lost["status"], lost["error"]["code"]) == ("unknown", "worker_lost")
    eventually(lambda: cast.agent.now(call)["status"] == "succeeded")
    assert (len(shop.writes), cast.events(call)[-1][0]) == (1, "call.settled")


def test_another_worker_resumes_an_idempotent_write_with_the_same_request(cast, shop):
    cast.guard(shop, refund=IDEMPOTENT)
    arrived, _ = shop.stall_next("POST", after_effect=True)
    call = cast.agent.refund(wait=0)
    assert arrived.wait(60)

    lose_worker(call)

    assert (cast.agent.outcome(call)["status"], len(shop.effects)) == ("succeeded", 1)
    first, second = (
        (write.body, write.headers["If-Match"], write.headers["Idempotency-Key"]) for write in shop.writes
    )
    assert first == second


@pytest.fixture
def unknown(cast, shop):
    cast.guard(shop, refund=ALLOWED)
    shop.fail_next("POST", 500, after_effect=True)
    return cast.agent.refund()


def test_an_unknown_write_holds_further_writes_to_its_resource_only(cast, unknown):
    assert cast.agent.refund(600)["status"] == "pending_approval"
    assert cast.agent.refund(600, "ORDER-2")["status"] == "succeeded"


def test_repeating_an_unknown_write_joins_it(cast, shop, unknown):
    again = cast.agent.refund()

    assert (again["id"], again["joined"], len(shop.writes)) == (unknown["id"], True, 1)


def test_an_approval_given_before_a_write_became_unknown_is_asked_for_again(cast, shop):
    cast.guard(
        shop,
        refund=ALLOWED,
        rules=[{"name": "big", "tools": ["refund_order"], "when": "args.cents > 999", "then": "hold"}],
    )
    held = cast.agent.refund(1000)
    shop.fail_next("POST", 500)
    unknown = cast.agent.refund(5)

    cast.reviewer.approve(held)

    holds = cast.reviewer.approval(cast.back_in_review(held))["holds"]
    assert ([hold["name"] for hold in holds], len(shop.writes)) == (["big", f"unknown:{unknown['id']}"], 1)


@pytest.mark.parametrize(("happened", "status"), [(True, "succeeded"), (False, "failed")])
def test_a_reviewer_settles_an_unknown_write_once(cast, unknown, happened, status):
    def settle(person):
        return person.post(f"/approvals/{unknown['id']}/settle", {"happened": happened}).status_code

    assert [settle(cast.new_person("ada")), settle(cast.reviewer), settle(cast.reviewer)] == [403, 200, 409]
    assert cast.agent.now(unknown)["status"] == status
    assert cast.agent.refund(600)["status"] == "succeeded"


def test_cancelling_withdraws_an_approval(cast, shop):
    cast.guard(shop)
    held = cast.agent.refund()

    assert cast.agent.post(f"/calls/{held['id']}/cancel").json()["status"] == "cancelled"
    assert cast.reviewer.approve(held).status_code == 409
    assert cast.reviewer.get("/approvals").json() == {"items": [], "next": None}


def test_cancelling_a_run_stops_its_reads_but_never_reports_a_started_write_as_undone(cast, shop):
    cast.guard(
        shop, tools={"slow": {"effect": "read", "concurrency": 1, "http": {"url": f"{shop.url}/echo"}}}
    )
    reading, _ = shop.stall_next("GET")
    writing, go = shop.stall_next("POST")
    read, write = (cast.agent.call(tool, run="a/b", wait=0) for tool in ("slow", "send"))
    assert reading.wait(60)
    assert writing.wait(60)

    assert cast.agent.post("/runs/a/b/cancel").json()["cancelled"]

    assert [cast.agent.now(call)["status"] for call in (read, write)] == ["cancelled", "running"]
    eventually(lambda: all(call_id != read["id"] for call_id, _ in list(leases._held.values())), seconds=20)
    go.set()
    assert cast.agent.outcome(write)["status"] == "succeeded"
    assert cast.agent.call("echo", run="a/b")["error"]["code"] == "cancelled"
    assert cast.agent.call("slow")["status"] == "succeeded"


def test_repeating_an_approved_write_while_it_runs_joins_it(cast, shop):
    cast.guard(shop)
    held = cast.agent.refund()
    arrived, _ = shop.stall_next("POST")
    cast.reviewer.approve(held)
    assert arrived.wait(60)

    repeat = cast.agent.refund(wait=0)

    assert (repeat["id"], repeat["joined"]) == (held["id"], True)


def test_a_late_result_that_contradicts_a_person_is_recorded(cast, shop):
    cast.guard(shop, refund=ALLOWED)
    arrived, go = shop.stall_next("POST")
    call = cast.agent.refund(wait=0)
    assert arrived.wait(60)
    lose_worker(call)
    assert cast.agent.outcome(call)["status"] == "unknown"
    cast.reviewer.post(f"/approvals/{call['id']}/settle", {"happened": False})

    go.set()

    eventually(lambda: cast.events(call)[-1] == ("call.contradicted", {"reported": "succeeded"}))
    assert cast.agent.now(call)["status"] == "failed"


def test_one_damaged_row_does_not_stop_the_sweep(cast, shop):
    cast.guard(shop)
    damaged, sound = cast.agent.refund(1), cast.agent.refund(2)
    plain_sql.execute("UPDATE dispatch_call SET arguments = %s WHERE id = %s", b"rubbish", damaged["id"])

    let_expire(damaged)
    let_expire(sound)

    try:
        assert cast.agent.outcome(sound, wait=20)["status"] == "expired"
    finally:
        Call.objects.filter(id=damaged["id"]).update(arguments="{}")


def test_a_running_write_outlasts_a_renewal_that_came_late(cast, shop):
    cast.guard(shop, refund=ALLOWED)
    arrived, go = shop.stall_next("POST")
    call = cast.agent.refund(wait=0)
    assert arrived.wait(60)

    with transaction.atomic():  # as one that kept every other writer waiting for longer than a lease
        Call.objects.filter(id=call["id"]).update(due_at=timezone.now())
        sweeper.sweep()
        assert Call.objects.get(id=call["id"]).lease
    go.set()

    assert cast.agent.outcome(call)["status"] == "succeeded"
