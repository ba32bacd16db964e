import threading
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone
from standardwebhooks import Webhook

from approvals.actions import reject
from approvals.notifications import outbox, sending
from audit.signals import checkpoint_signed
from dispatch.models import Call
from secondkey_common.errors import Refusal
from tests.support.accounts import events
from tests.support.ports import free_port
from tests.support.statements import statements
from tests.support.waiting import at_once, eventually


@pytest.fixture
def hooked(cast, shop, listener):
    def guard(refund=None, rules=(), **options):
        cast.guard(
            shop, refund=refund, rules=rules, notifications={"webhooks": listener.webhook("hook", **options)}
        )

    return guard


def types(listener):
    return [message["type"] for message in listener.verified("hook")]


def test_an_approved_call_is_told_as_held_decided_and_finished(cast, listener, hooked):
    hooked()
    cast.approved(call := cast.agent.refund(run="ticket-1"))
    assert types(listener) == ["call.held", "call.decided", "call.finished"]
    held, decided, finished = (message["data"] for message in listener.verified("hook"))
    assert (held["call"], held["run"], held["summary"]) == (call["id"], "ticket-1", "Refund $5.00 on ORDER-1")
    assert (held["url"], held["approval"]["digest"]) == (call["approval"]["url"], call["approval"]["digest"])
    assert (decided["outcome"], decided["approval"]["votes"]) == (
        "approved",
        [{"user": "rita", "approve": True}],
    )
    assert finished["status"] == "succeeded"
    assert {each.data for each in listener.outbox} == {None}


def test_a_rejection_and_an_expiry_are_decisions(cast, listener, hooked):
    hooked(
        events=["decided"], rules=[{"name": "brief", "tools": ["send"], "then": "hold", "expires": "100ms"}]
    )
    cast.reviewer.reject(cast.agent.refund())
    cast.agent.outcome(cast.agent.call("send"))
    assert [message["data"]["outcome"] for message in listener.verified("hook")] == ["rejected", "expired"]


@pytest.mark.parametrize(
    ("options", "tools"),
    [
        ({}, []),
        ({"calls": "writes"}, ["send"]),
        ({"calls": "all"}, ["echo", "send"]),
        ({"calls": "all", "tools": ["e*"]}, ["echo"]),
    ],
)
def test_calls_that_were_never_held_are_told_only_when_asked_for(cast, listener, hooked, options, tools):
    hooked(**options)
    cast.agent.call("echo")
    cast.agent.call("send")
    assert [message["data"]["tool"] for message in listener.verified("hook")] == tools


def test_a_call_that_nobody_is_told_of_costs_no_query(cast, hooked):
    hooked()
    call = Call.objects.get(id=cast.agent.call("echo")["id"])
    with statements("MainThread") as queries:
        outbox.call_recorded(call, "call.finished", {})
    assert len(queries) == 0


def test_redacted_fields_and_detected_secrets_are_not_sent(cast, shop, listener):
    config = shop.config(refund={"redact": ["note"]}, notifications={"webhooks": listener.webhook("hook")})
    config["tools"]["refund_order"]["http"]["inspect"]["summary"] = '"Because " + args.note'
    listener.store("SHOP_TOKEN", shop.token)
    cast.apply(config)
    arguments = {"order": "ORDER-1", "cents": 1, "note": "a private matter"}
    cast.approved(cast.agent.call("refund_order", arguments, run="4242 4242 4242 4242"))
    sent = str(listener.verified("hook"))
    assert ("Because [REDACTED" in sent, "private" in sent, "4242 4242" in sent) == (True, False, False)


def test_a_change_that_rolls_back_tells_nobody(cast, listener, hooked):
    hooked(events=["decided"])
    call = cast.agent.refund()
    with transaction.atomic():
        reject(cast.reviewer.user, call["id"], digest=call["approval"]["digest"])
        assert listener.outbox.count() == 1
        transaction.set_rollback(True)
    assert types(listener) == []


@pytest.mark.parametrize("failure", [(500, {}), (302, {}, {"Location": "/elsewhere"}), None])
def test_a_failure_is_retried_under_the_same_id(cast, listener, hooked, failure):
    hooked()
    listener.answer("hook", failure)
    cast.agent.refund()
    listener.settle()
    listener.answer("hook", (200, {}))
    listener.retry_now()
    delivery = listener.outbox.get()
    assert (delivery.state, delivery.attempts > 1) == ("sent", True)
    assert {(seen.target, seen.headers["webhook-id"]) for seen in listener.server.seen} == {
        ("/hook", delivery.id)
    }


@pytest.mark.parametrize("wait", ["9000", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_retry_after_is_honoured(cast, listener, hooked, wait):
    hooked()
    listener.answer("hook", (429, {}, {"Retry-After": wait}))
    cast.agent.refund()
    listener.settle()
    assert listener.outbox.get().due_at > timezone.now() + timedelta(hours=2)


def test_giving_up_is_recorded_without_the_address(cast, listener, hooked, caplog):
    hooked()
    listener.store("hook", f"http://127.0.0.1:{free_port()}/hush-hush")
    cast.agent.refund()
    for _ in range(len(sending.RETRY_SECONDS) + 1):
        listener.settle()
        listener.retry_now()
    [failure] = events(cast.tenant, "notification.failed")
    assert (failure["attempts"], failure["destination"], listener.outbox.get().state) == (9, "hook", "failed")
    assert "hush-hush" not in str(failure) + caplog.text


def test_gone_is_not_retried(cast, listener, hooked):
    hooked()
    listener.answer("hook", (410, {}))
    cast.agent.refund()
    listener.settle()
    assert listener.outbox.get().state == "failed"


@pytest.mark.parametrize(
    ("name", "value", "cause"), [("SIGNING", "hunter2", "must be whsec_"), ("hook", "nowhere", "not an http")]
)
def test_a_bad_secret_is_named_and_mending_it_loses_nothing(cast, listener, hooked, name, value, cause):
    hooked()
    listener.store(name, value)
    cast.agent.refund()
    assert types(listener) == []
    assert cause in listener.outbox.get().error
    listener.store("SIGNING", listener.key)
    listener.webhook("hook")
    listener.retry_now()
    assert types(listener) == ["call.held"]


def test_old_and_new_signing_keys_both_verify_during_a_change(cast, listener, hooked):
    hooked()
    listener.store("SIGNING", f"{(new := 'whsec_' + 'A' * 32)} {listener.key}")
    cast.agent.refund()
    [seen] = listener.requests("hook")
    assert Webhook(new).verify(seen.body, dict(seen.headers)) == listener.verified("hook")[0]


def test_one_of_many_senders_gets_a_row_and_a_dead_ones_lease_runs_out(cast, listener, hooked):
    hooked()
    with transaction.atomic():
        outbox.send_test(cast.tenant, ("webhook", "hook"), user="adam")
        listener.outbox.update(due_at=timezone.now() + timedelta(hours=1))  # out of the server's reach
    copies = [listener.outbox.get() for _ in range(8)]
    assert sum(at_once(8, lambda number: sending.claim(copies[number]))) == 1
    listener.retry_now()
    assert types(listener) == ["gateway.test"]


def test_a_slow_endpoint_delays_no_other(cast, shop, listener):
    cast.guard(shop, notifications={"webhooks": listener.webhook("slow") | listener.webhook("quick")})
    go = threading.Event()
    listener.answer("slow", lambda _: go.wait(60) and (200, {}))
    for cents in (1, 2):
        cast.agent.refund(cents)
    eventually(lambda: listener.outbox.filter(destination="quick", state="sent").count() == 2)
    assert not listener.outbox.filter(destination="slow", state="sent").exists()
    go.set()


def test_what_is_owed_to_a_removed_destination_is_dropped(cast, shop, listener, hooked):
    hooked()
    listener.answer("hook", (500, {}))
    cast.agent.refund()
    listener.settle()
    cast.guard(shop)
    listener.retry_now()
    assert listener.outbox.get().state == "dropped"


def test_signed_checkpoints_are_sent(cast, listener, hooked):
    hooked(events=["checkpoint"])
    message = eventually(lambda: listener.verified("hook"))[0]
    assert (message["type"], message["data"]["checkpoint"]["tenant"]) == ("audit.checkpoint", cast.tenant)


def test_only_the_newest_checkpoint_is_owed(cast, listener, hooked):
    hooked(events=["checkpoint"])
    with transaction.atomic():
        for size in (1, 2, 3):
            checkpoint_signed.send(None, tenant=cast.tenant, checkpoint={"size": size})
        assert [each.data["checkpoint"] for each in listener.outbox.filter(state="waiting")] == [{"size": 3}]


def test_an_address_written_in_the_file_is_refused_and_not_echoed(cast):
    with pytest.raises(Refusal, match="secret: NAME") as refusal:
        cast.apply({"version": 1, "notifications": {"channels": {"chat": {"url": "slack://hush-hush"}}}})
    assert "hush-hush" not in str(refusal.value)
