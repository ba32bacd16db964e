"""The guarantees, under any order of proposing, voting, changing, applying, cancelling, crashing and waiting.

Calls come alone and in plans.
The machine plays the broker and the worker itself, on the real database and a real upstream.
"""

import tempfile
from collections import Counter, deque
from contextlib import ExitStack, nullcontext, suppress
from itertools import pairwise
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from approvals import actions
from approvals.plans import voting
from dispatch.actions import cancel_call, cancel_plan
from dispatch.api.callers import identify
from dispatch.calls import execution, finishing, intake, pipeline, retries, sweeper
from dispatch.calls.envelope import address
from dispatch.calls.plans import proposing
from dispatch.models import Approval, Call, Claim, Plan, Spend
from dispatch.policy.endings import OPEN
from dispatch.scheduling import inline, queue, shares
from secondkey_common.errors import Refusal
from tests.support.cast import Cast, new_tenant
from tests.support.pausing import let_expire, lose_worker
from tests.support.shop import WatchedShop

HELD_ABOVE, BUDGET = 100, 2000
PICK = st.integers(0, 5)
ORDERS = st.sampled_from(["ORDER-1", "ORDER-1", "ORDER-2", "ORDER-9"])
MORE_ORDERS = ["ORDER-3", "ORDER-4", "ORDER-5"]
ROW = st.tuples(st.sampled_from([*MORE_ORDERS, "ORDER-1"]), st.sampled_from([150, 200, 50]))
# Where a worker dies: after the gate but before the request, or after the request but before the record.
CRASHES = {"before": (execution, "_attempt"), "after": (finishing, "finish")}


class Killed(BaseException):
    pass


class Gateway(RuleBasedStateMachine):
    reached = Counter()

    @initialize(idempotent=st.booleans(), independent=st.booleans())
    def start(self, idempotent, independent):
        self.stack, self.idempotent, self.calls, self.digests = ExitStack(), idempotent, [], {}
        self.shop = self.stack.enter_context(WatchedShop())
        self.cast = Cast(new_tenant(), Path(self.stack.enter_context(tempfile.TemporaryDirectory())))
        # What each call's reviewer approved: its amount, and the order's revision that they were shown.
        self.approved = {}
        # Calls that passed the gate at intake, each with the step that its web process has yet to take.
        self.inline = deque()
        self.stack.enter_context(mock.patch.object(inline, "after_commit", self.keep_inline))
        for order in MORE_ORDERS:
            self.shop.add_order(order, "ada", 100_000)
        self.plans = []
        self.apply(edition=0)
        self.propose("ORDER-1", 400, deliver=True)
        self.propose_a_plan([(order, 150) for order in MORE_ORDERS], independent, deliver=True)

    def keep_inline(self, step, *, has_started=False):
        self.inline.append(step)
        self.reached["at intake"] += has_started

    @rule(edition=st.integers(0, 2))
    def apply(self, edition):
        standard = self.shop.config()["tools"]["refund_order"]
        http = standard["http"] | {"body": '{"amount": args.cents, "note": args.note}'}
        refund = {"description": f"Edition {edition}.", "high_impact": False, "idempotent": self.idempotent}
        uninspected = {key: http[key] for key in ("method", "url", "credential", "body")}
        self.cast.guard(
            self.shop,
            refund=refund | {"http": http},
            tools={
                "refund_blind": refund | {"effect": "write", "input": standard["input"], "http": uninspected}
            },
            rules=[
                {
                    "name": "large",
                    "tools": ["refund_*"],
                    "when": f"args.cents > {HELD_ABOVE}",
                    "then": "hold",
                }
            ],
            budgets=[
                {
                    "name": "money",
                    "per": "agent",
                    "tools": ["refund_*"],
                    "amount": "args.cents",
                    "limit": BUDGET,
                }
            ],
        )

    @rule(order=ORDERS, cents=st.sampled_from([50, 400, 900]), deliver=st.booleans())
    def propose(self, order, cents, deliver):
        with mock.patch.object(shares, "has_room", return_value=False):
            self.accept("refund_order", order, cents)
        if deliver:
            pipeline.advance(self.calls[-1])

    @rule(cents=st.sampled_from([50, 50, 400]), deliver=st.booleans())
    def propose_to_the_intake_gate(self, cents, deliver):
        self.accept("refund_blind", "ORDER-1", cents)
        if deliver:
            self.run_inline(None)

    @rule(crash=st.sampled_from([None, *sorted(CRASHES)]))
    def run_inline(self, crash):
        """Perhaps so late that the call has been given up for lost."""
        dying = mock.patch.object(*CRASHES[crash], side_effect=Killed) if crash else nullcontext()
        if self.inline:
            with dying, suppress(Killed):
                self.inline.pop()()

    def envelope(self):
        return address(identify(f"Bearer {self.cast.agent.bearer}"), on_behalf_of={"id": "ada"})

    def accept(self, tool, order, cents):
        arguments = {"order": order, "cents": cents, "note": str(len(self.calls))}
        self.calls.append(intake.propose(self.envelope(), intake.Proposal(tool, arguments)).call.id)

    @precondition(lambda self: len(self.plans) < 3)
    @rule(
        rows=st.lists(ROW, min_size=2, max_size=3),
        independent=st.booleans(),
        deliver=st.sampled_from([True, True, False]),
    )
    def propose_a_plan(self, rows, independent, deliver):
        proposals = [
            intake.Proposal("refund_order", {"order": order, "cents": cents, "note": str(number)})
            for number, (order, cents) in enumerate(rows, len(self.calls))
        ]
        with mock.patch.object(shares, "has_room", return_value=False):
            plan = proposing.propose(self.envelope(), proposing.Draft(proposals, independent=independent))
        self.plans.append(plan)
        self.calls += plan.call_ids
        for call_id in plan.call_ids * deliver:
            pipeline.advance(call_id)

    @rule(
        number=PICK,
        verb=st.sampled_from(["approve"] * 3 + ["untick", "untick", "reject", "cancel"]),
        deliver=st.booleans(),
    )
    def decide_a_plan(self, number, verb, deliver):
        plans = Plan.objects.filter(tenant=self.cast.tenant).order_by("id")
        plans = list(plans.filter(id__in=Approval.objects.filter(state="open").values("plan")) or plans)
        plan, user = plans[number % len(plans)], self.cast.reviewer.user
        seen = list(plan.approvals.filter(state="open").order_by("id"))
        unticked = [seen.pop(number % len(seen)).call_id] if seen and verb == "untick" else []
        with suppress(Refusal):
            if verb == "cancel":
                cancel_plan(plan.id, actor="agent:helper")
            elif verb == "reject":
                voting.reject(user, plan.id, digest=plan.digest)
            else:
                voting.approve(user, plan.id, digest=plan.digest, exclude=unticked)
                for each in seen:
                    self.approved[each.call_id] = (each.shown["arguments"]["cents"], each.shown["version"])
                assert not Call.objects.filter(id__in=unticked).exclude(status="rejected").exists()
        for call_id in plan.call_ids * deliver:
            pipeline.advance(call_id)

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

    @rule(order=ORDERS | st.sampled_from(MORE_ORDERS))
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
        cancel_call(self.pick(number, "running"), actor="agent:helper")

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
        for plan in (each for each in self.plans if not each.independent):
            for earlier, later in pairwise(plan.call_ids):
                assert calls[earlier].status == "succeeded" or not calls[later].attempts

    def check_requests(self, call, starts):
        sent = [write for write in self.shop.writes if self.calls[int(write.body["note"])] == call.id]
        keys = [write.headers["Idempotency-Key"] for write in sent]
        assert len(set(keys)) <= len(starts)
        assert self.idempotent or len(keys) == len(set(keys))
        assert len({start["digest"] for start in starts if "digest" in start}) == sum(
            "digest" in start for start in starts
        )
        if sent and call.status == "succeeded" and (call.round or sent[-1].body["amount"] > HELD_ABOVE):
            assert (sent[-1].body["amount"], sent[-1].headers.get("If-Match")) == self.approved[call.id]

    def drain(self, approvals_expire):
        """Until several passes in a row have changed nothing."""
        calls, passes = Call.objects.filter(id__in=self.calls).order_by("id"), []
        while len(passes) < 3 or passes[-1] != passes[-3]:
            self.let_time_pass(approvals_expire)
            for call in calls.filter(status__in=["queued", "running"]):
                pipeline.advance(call.id)
            passes.append(list(calls.values_list("status", "round", "attempts", "passed_over")))
        self.the_guarantees_hold()

    def teardown(self):
        if not hasattr(self, "stack"):
            return
        with self.stack:
            # With the workers back, nothing stays stuck.
            self.drain(approvals_expire=False)
            for call in Call.objects.filter(id__in=self.calls, status__in=["queued", "running"]):
                assert call.plan.rows.filter(id__lt=call.id, status="pending_approval").exists()
            self.decide_a_plan(0, "approve", deliver=False)
            self.drain(approvals_expire=False)
            self.drain(approvals_expire=True)
            ended = list(Call.objects.filter(id__in=self.calls).values_list("status", "round"))
            assert not set(OPEN) & {status for status, _ in ended}
            assert not Claim.objects.filter(call__in=self.calls).exists()
            plans = Plan.objects.filter(tenant=self.cast.tenant)
            assert not plans.exclude(looking_at="").exists()
            ran = Approval.objects.filter(plan__in=plans, call__status="succeeded")
            self.reached["ran in a plan"] += ran.count()
            self.reached.update((status, bool(round)) for status, round in ended)


def test_the_guarantees_hold_in_any_order_of_events(db, monkeypatch):
    monkeypatch.setattr(queue, "send", lambda *_, **__: None)
    monkeypatch.setattr(retries, "FIRST_DELAY", 0)
    quick = settings(max_examples=25, stateful_step_count=25, suppress_health_check=list(HealthCheck))

    run_state_machine_as_test(Gateway, settings=quick)

    assert {("succeeded", True), ("succeeded", False), ("unknown", False), ("denied", False)} <= set(
        Gateway.reached
    )
    assert Gateway.reached["at intake"] > 10
    assert Gateway.reached["ran in a plan"] > 10
