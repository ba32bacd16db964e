"""Too much at once is turned away, and one slow tool or busy tenant does not stall the rest."""

from django.test import override_settings

from dispatch.models import Call
from tests.support.pausing import worker_paused
from tests.support.waiting import eventually


def slow_tools(shop, *names):
    return {name: {"effect": "read", "polled": True, "http": {"url": f"{shop.url}/echo"}} for name in names}


@override_settings(WORKER_THREADS=8)
def test_a_slow_tool_and_a_busy_tenant_leave_threads_for_the_rest(cast, outsiders, shop):
    cast.guard(shop, tools=slow_tools(shop, "slow", "slower"))
    outsiders.guard(shop)
    stalls = [shop.stall_next("GET") for _ in range(60)]

    def stalled():
        return sum(arrived.is_set() for arrived, _ in stalls)

    calls = [cast.agent.call("slow", wait=0) for _ in range(40)]
    assert cast.agent.call("echo")["status"] == "succeeded"
    calls += [cast.agent.call("slower", wait=0) for _ in range(10)]
    eventually(lambda: stalled() >= 5)
    assert outsiders.agent.call("echo")["status"] == "succeeded"
    assert stalled() <= 8

    for _, go in stalls:
        go.set()
    assert {cast.agent.outcome(call)["status"] for call in calls} == {"succeeded"}


@override_settings(MAX_QUEUED_CALLS=2, WORKER_THREADS=0)
def test_a_tenants_backlog_is_bounded(cast, shop):
    cast.guard(shop)
    with worker_paused():
        responses = [
            cast.agent.post("/calls", {"tool": "echo", "arguments": {"n": n}}, wait=0) for n in range(3)
        ]

    assert [response.status_code for response in responses] == [202, 202, 429]
    assert responses[2].headers["Retry-After"]
    assert cast.agent.get(f"/runs/{responses[0].json()['run']}").json()["usage"]["calls"] == 2


def test_calls_that_wait_behind_a_hold_are_no_backlog(cast, shop):
    cast.guard(shop)
    cast.agent.turn([("refund_order", '{"order": "ORDER-1", "cents": 5}'), *[("echo", "{}")] * 3])
    eventually(lambda: Call.objects.filter(tenant=cast.tenant, waiting_for__gt="").count() == 3)

    with override_settings(MAX_QUEUED_CALLS=2, WORKER_THREADS=0), worker_paused():
        assert cast.agent.post("/calls", {"tool": "echo"}, wait=0).status_code == 202


@override_settings(MAX_OPEN_REQUESTS=0)
def test_too_many_open_requests_get_503(cast):
    response = cast.agent.get("/tools")

    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
