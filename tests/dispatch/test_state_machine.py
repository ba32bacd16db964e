"""The guarantees, under any order of proposing, voting, changing, applying, cancelling, crashing and waiting.

The machine plays the broker and the worker itself, on the real database and a real upstream.
"""

import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from approvals import actions
from audit.errors import Refusal
from dispatch import cancelling, crowding, execution, finishing, intake, pipeline, queue, retries, sweeper
from dispatch.callers import identify
from dispatch.envelope import address
from dispatch.models import OPEN, Approval, Call, Claim, Spend
from tests.support.cast import Cast, new_tenant
from tests.support.pausing import let_expire, lose_worker
from tests.support.shop import WatchedShop

HELD_ABOVE, BUDGET = 100, 2000
PICK = st.integers(0, 5)
ORDERS = st.sampled_from(["ORDER-1", "ORDER-1", "ORDER-2", "ORDER-9"])
# Where a worker dies: after the gate but before the request, or after the request but before the record.
CRASHES = {"before": (execution, "_attempt"), "after": (finishing, "finish")}


class Killed(BaseException):
    pass


class Gateway(RuleBasedStateMachine):
    reached = Counter()

    @initialize(idempotent=st.booleans())
    def start(self, idempotent):
        self.stack, self.idempotent, self.calls, self.digests = ExitStack(), idempotent, [], {}
        self.shop = self.stack.enter_context(WatchedShop())
        self.cast = Cast(new_tenant(), Path(self.stack.enter_context(tempfile.TemporaryDirectory())))
        # What each call's reviewer approved: its amount, and the order's revision that they were shown.
        self.approved = {}
        self.apply(edition=0)
        self.propose("ORDER-1", 400, deliver=True)

    @rule(edition=st.integers(0, 2))
    def apply(self, edition):
        http = self.shop.config()["tools"]["refund_order"]["http"]
        self.cast.guard(
            self.shop,
            refund={
                "description": f"Edition {edition}.",
                "high_impact": False,
                "idempotent": self.idempotent,
                "http": {**http, "body": '{"amount": args.cents, "note": args.note}'},
            },
            rules=[
                {
                    "name": "large",
                    "tools": ["refund_order"],
                    "when": f"args.cents > {HELD_ABOVE}",
                    "then": "hold",
                }
            ],
            budgets=[
                {
                    "name": "money",
                    "per": "agent",
                    "tools": ["refund_order"],
                    "amount": "args.cents",
                    "limit": BUDGET,
                }
            ],
        )

    @rule(order=ORDERS, cents=st.sampled_from([50, 400, 900]), deliver=st.booleans())
    def propose(self, order, cents, deliver):
        envelope = address(identify(f"Bearer {self.cast.agent.bearer}"), on_behalf_of={"id": "ada"})
        arguments = {"order": order, "cents": cents, "note": str(len(self.calls))}
        self.calls.append(intake.propose(envelope, intake.Proposal("refund_order", arguments)).call.id)
        if deliver:
            pipeline.advance(self.calls[-1])

    def pick(self, number, *statuses):
        """A call in one of these statuses if there is one, and otherwise any."""
        fitting = Call.objects.filter(id__in=self.calls, status__in=statuses).order_by("id")
        ids = list(fitting.values_list("id", flat=True)) or self.calls
        return ids[number % len(ids)]

    @rule(
        number=PICK,
        verb=st.sampled_from(["approve"] * 4 + ["old page", "reject", "edit"]),
        deliver=st.booleans(),
    )
    def vote(self, number, verb, deliver):
        call_id, user = self.pick(number, "pending_approval"), self.cast.reviewer.user
        rounds = list(Approval.objects.filter(call=call_id).order_by("round"))
        if not rounds:
            return
        seen = rounds[0 if verb == "old page" else -1]
        with suppress(Refusal):
            if verb == "reject":
                actions.reject(user, call_id, digest=seen.digest)
            elif verb == "edit":
                actions.edit(
                    user, call_id, digest=seen.digest, arguments={**seen.shown["arguments"], "cents": 700}
                )
            else:
                actions.approve(user, call_id, digest=seen.digest)
                self.approved[call_id] = (seen.shown["arguments"]["cents"], seen.shown["version"])
        if deliver:
            pipeline.advance(call_id)

    @rule(order=ORDERS)
    def change_the_resource(self, order):
        self.shop.change_order(order)

    @rule(status=st.sampled_from([400, 412, 500]), after_effect=st.booleans())
    def break_the_upstream(self, status, after_effect):
        self.shop.fail_next("POST", status, after_effect=after_effect and status == 500)

    @rule(number=PICK, times=st.integers(1, 2))
    def deliver(self, number, times):
        call_id = self.pick(number, "queued", "running")
        for _ in range(times):
            pipeline.advance(call_id)

    @rule(number=PICK, where=st.sampled_from(sorted(CRASHES)))
    def crash(self, number, where):
        with mock.patch.object(*CRASHES[where], side_effect=Killed), suppress(Killed):
            pipeline.advance(self.pick(number, "queued"))

    @rule(number=PICK)
    def cancel(self, number):
        cancelling.cancel_call(self.pick(number, "running"), actor="agent:helper")

    @rule(approvals_expire=st.sampled_from([False, False, True]))
    def let_time_pass(self, approvals_expire):
        for call in Call.objects.filter(id__in=self.calls, status__in=OPEN).values("id", "lease", "round"):
            if call["lease"]:
                lose_worker(call)
            if call["round"] and approvals_expire:
                let_expire(call)
        sweeper.sweep()

    @invariant()
    def the_guarantees_hold(self):
        calls = Call.objects.in_bulk(self.calls)
        assert len(calls) == len(self.calls)
        effects = Counter(self.calls[int(body["note"])] for _, body in self.shop.effects)
        for call in calls.values():
            events = self.cast.events({"id": call.id})
            assert [payload["status"] for _, payload in events if "status" in payload][-1] == call.status
            assert effects[call.id] in {"succeeded": [1], "unknown": [0, 1], "running": [0, 1]}.get(
                call.status, [0]
            )
            self.check_requests(call, [payload for kind, payload in events if kind == "call.started"])
        refunded = sum(body["amount"] for _, body in self.shop.effects)
        assert (
            refunded
            <= sum(Spend.objects.filter(call__in=self.calls).values_list("amount", flat=True))
            <= BUDGET
        )
        assert all(order != "ORDER-9" for order, _ in self.shop.effects)

    def check_requests(self, call, starts):
        sent = [write for write in self.shop.writes if self.calls[int(write.body["note"])] == call.id]
        keys = [write.headers["Idempotency-Key"] for write in sent]
        assert len(set(keys)) <= len(starts)
        assert self.idempotent or len(keys) == len(set(keys))
        assert len({start["digest"] for start in starts if "digest" in start}) == sum(
            "digest" in start for start in starts
        )
        if sent and call.status == "succeeded" and (call.round or sent[-1].body["amount"] > HELD_ABOVE):
            assert (sent[-1].body["amount"], sent[-1].headers["If-Match"]) == self.approved[call.id]

    def teardown(self):
        if not hasattr(self, "stack"):
            return
        with self.stack:
            # With the workers back, nothing stays stuck.
            for _ in range(len(self.calls) + 4):
                self.let_time_pass(approvals_expire=False)
                for call in Call.objects.filter(id__in=self.calls, status__in=["queued", "running"]):
                    pipeline.advance(call.id)
            self.the_guarantees_hold()
            ended = list(Call.objects.filter(id__in=self.calls).values_list("status", "round"))
            assert not {"queued", "running"} & {status for status, _ in ended}
            assert not Claim.objects.filter(call__in=self.calls).exists()
            self.reached.update((status, bool(round)) for status, round in ended)


def test_the_guarantees_hold_in_any_order_of_events(db, monkeypatch):
    monkeypatch.setattr(queue, "send", lambda *_, **__: None)
    monkeypatch.setattr(crowding, "has_room", lambda _: False)
    monkeypatch.setattr(retries, "FIRST_DELAY", 0)
    quick = settings(max_examples=25, stateful_step_count=25, suppress_health_check=list(HealthCheck))

    run_state_machine_as_test(Gateway, settings=quick)

    assert {("succeeded", True), ("succeeded", False), ("unknown", False), ("denied", False)} <= set(
        Gateway.reached
    )
