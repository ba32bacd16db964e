from tests.support.plans import ids, refunds


def test_a_plan_is_one_request_and_one_decision(cast, shop, listener):
    told = {"channels": listener.channel("chat", events=["held", "decided"])}
    told["webhooks"] = listener.webhook("hook", events=["held"])
    cast.guard(shop, notifications=told, rules=[{"name": "mail", "tools": ["send"], "then": "hold"}])
    plan = cast.agent.plan([*refunds(shop, 1, 2, 3), ("send", {})], title="Sure to be fine", independent=True)
    [asked], [hook] = listener.messages("chat"), listener.verified("hook")

    cast.reviewer.approve(plan, exclude=ids(plan, 1))

    lines = asked["message"].splitlines()
    assert (lines[0], lines[-1]) == ("Calls: 3 to refund_order, 1 to send", plan["approval"]["url"])
    assert "Sure" not in str([asked, hook])
    assert hook["data"]["plan"]["calls"] == ids(plan, 0, 1, 2, 3)
    assert [each["title"] for each in listener.messages("chat")] == [
        "Approval needed: 4 calls in a plan",
        "Approved: 3 calls in a plan",
    ]


def test_a_late_request_is_still_sent_when_only_its_first_row_was_decided(cast, shop, listener):
    cast.guard(shop, notifications={"channels": listener.channel("chat", events=["held"])})
    listener.answer("chat", (503, {}))
    plan = cast.agent.plan(refunds(shop, 1, 2), independent=True)
    listener.settle()
    cast.reviewer.reject(plan["calls"][0])

    listener.answer("chat", (200, {}))
    listener.retry_now()

    assert [each.state for each in listener.outbox] == ["sent"]


def test_a_rejected_plan_is_told_once(cast, shop, listener):
    cast.guard(shop, notifications={"channels": listener.channel("chat", events=["decided"])})

    cast.reviewer.reject(cast.agent.plan(refunds(shop, 1, 2, 3)))

    assert [each["title"] for each in listener.messages("chat")] == ["Rejected: 3 calls in a plan"]
