"""Two web processes and two workers, on PostgreSQL and Redis, by settings alone."""

import json
import signal
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import count

import pytest
from redis import Redis

from tests.support.clients import http
from tests.support.deployment import Deployment, can_scale
from tests.support.needs import lacking
from tests.support.shop import WatchedShop
from tests.support.waiting import at_once, eventually

pytestmark = pytest.mark.no_database

NEVER_POLL = ["tests.faults.hooks:never_poll"]
READY = {"status": "ready", "database": True, "broker": True}
cents = count(1)


@pytest.fixture(scope="module")
def shop():
    with WatchedShop() as running:
        yield running


@pytest.fixture(scope="module")
def scaled(shop, tmp_path_factory):
    if not can_scale():
        lacking("PostgreSQL's server programs and redis-server")
    brief = {"name": "brief", "tools": ["send"], "then": "hold", "expires": "1s"}
    with Deployment(tmp_path_factory.mktemp("scaled"), scaled=True) as deployment:
        deployment.guard(shop.config(rules=[brief]), shop.token)
        for web in deployment.webs:
            web.start(first=NEVER_POLL)
        for worker in deployment.workers:
            worker.start()
        yield deployment


def health(web):
    response = http().get(f"{web.url}/healthz")
    assert response.status_code == (200 if response.json() == READY else 503)
    return response.json()


def refund_across(proposer, approver):
    """Only a message from the worker can end the long poll before this gives up on it."""
    call = proposer.agent.refund(next(cents))
    with closing(HTTPConnection(proposer.url.removeprefix("http://"), timeout=60)) as poll:
        bearer = {"Authorization": f"Bearer {proposer.agent.bearer}"}
        poll.request("GET", f"/api/v1/calls/{call['id']}?wait=300", headers=bearer)
        assert proposer.agent.now(call)["status"] == "pending_approval"  # by now the poll is waiting
        assert approver.reviewer.approve(call).status_code == 200
        return json.load(poll.getresponse())["status"]


@contextmanager
def dead(part):
    part.kill()
    try:
        yield
    finally:
        part.start()


def wait_for_subscribers(scaled):
    with Redis.from_url(scaled.parts["redis"].url) as redis:
        [changes] = eventually(lambda: redis.pubsub_channels("secondkey:*__group__changes"))
        eventually(lambda: redis.pubsub_numsub(changes)[0][1] == len(scaled.webs))


def test_a_call_is_proposed_on_one_process_approved_on_another_and_its_poll_woken(scaled, shop):
    wait_for_subscribers(scaled)

    assert [refund_across(*scaled.webs), refund_across(*reversed(scaled.webs))] == ["succeeded"] * 2
    assert len(shop.effects) == 2


@pytest.mark.parametrize("gone", [0, 1])
def test_periodic_work_goes_on_with_either_worker_gone(scaled, gone):
    agent = scaled.webs[0].agent
    with dead(scaled.workers[gone]):
        call = agent.outcome(agent.call("send", {"gone": gone}))

        assert call["status"] == "expired"
        eventually(lambda: not scaled.rows("SELECT id FROM audit_event WHERE position IS NULL"))


def test_sigterm_lets_a_workers_write_finish_and_leaves_the_rest_to_the_next(scaled, shop):
    web, (draining, other) = scaled.webs[0], scaled.workers
    started, later = web.agent.refund(next(cents)), web.agent.refund(next(cents), "ORDER-2")
    arrived, go = shop.stall_next("POST")
    with dead(other):
        web.reviewer.approve(started)
        assert arrived.wait(60)

        draining.process.signal(signal.SIGTERM)
        draining.process.says("takes no more")
        web.reviewer.approve(later)
        go.set()

        assert draining.process.wait() == 0
        assert web.agent.now(started)["status"] == "succeeded"
    assert web.agent.outcome(later)["status"] == "succeeded"
    draining.start()


def test_without_redis_calls_are_kept_and_when_it_returns_everything_resumes(scaled):
    first, second = scaled.webs
    held = first.agent.refund(next(cents))
    with dead(scaled.parts["redis"]):
        assert health(first) == {"status": "unavailable", "database": True, "broker": False}
        assert second.reviewer.approve(held).status_code == 200
        assert first.agent.call("echo")["status"] == "succeeded"

    assert [health(first), health(second)] == [READY, READY]
    wait_for_subscribers(scaled)
    assert first.agent.outcome(held)["status"] == "succeeded"
    assert refund_across(first, second) == "succeeded"
    assert [worker.process.status for worker in scaled.workers] == [None, None]


def test_a_redis_that_hangs_holds_up_no_request_for_good(scaled):
    web, redis = scaled.webs[0], scaled.parts["redis"].process.popen
    held = web.agent.refund(next(cents))
    redis.send_signal(signal.SIGSTOP)
    try:
        answers = at_once(2, lambda n: health(web)["broker"] if n else web.reviewer.approve(held).status_code)
    finally:
        redis.send_signal(signal.SIGCONT)

    assert answers == [200, False]
    assert eventually(lambda: web.agent.now(held)["status"] == "succeeded")


def test_without_postgresql_calls_are_refused_and_a_result_waits_for_its_return(scaled, shop):
    first, second = scaled.webs
    at_once(8, lambda n: second.agent.call("echo", {"n": n}))  # fills its pool with connections to lose
    held, started = first.agent.refund(next(cents)), first.agent.refund(next(cents), "ORDER-2")
    arrived, go = shop.stall_next("POST")
    first.reviewer.approve(started)
    assert arrived.wait(60)

    with dead(scaled.parts["postgresql"]):
        go.set()
        refused = first.agent.post("/calls", {"tool": "echo"})
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert health(first) == {"status": "unavailable", "database": False, "broker": True}

    eventually(lambda: health(first) == health(second) == READY)
    # Ready means ready: no request is then spent on finding a connection that died.
    assert {second.agent.get("/tools").status_code for _ in range(10)} == {200}
    assert first.agent.outcome(started)["status"] == "succeeded"
    assert first.agent.now(held) == held
    assert refund_across(second, first) == "succeeded"
