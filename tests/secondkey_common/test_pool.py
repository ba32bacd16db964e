import asyncio
import threading
from functools import partial
from unittest import mock

import pytest

from secondkey_common.pool import Pool
from secondkey_common.threads import in_pool

pytestmark = pytest.mark.no_database


def test_no_more_work_at_once_than_the_limit_and_none_is_lost_to_a_fault():
    pool, go, begun = Pool(2, "test"), threading.Event(), []
    both = threading.Barrier(3)

    def work(number):
        begun.append(number)
        if number < 2:
            both.wait(60)
            go.wait(60)
        raise ValueError if number % 2 else SystemExit

    for number in range(20):
        pool.submit(partial(work, number))
    both.wait(60)
    assert sorted(begun) == [0, 1]
    go.set()
    pool.drain()

    assert sorted(begun) == list(range(20))


def test_sequels_take_no_room_and_the_first_keeps_its_thread():
    pool, threads, together = Pool(1, "test"), {}, threading.Barrier(3)

    def meet(name):
        threads[name] = threading.get_ident()
        together.wait(60)

    def first():
        threads["work"] = threading.get_ident()
        pool.submit(partial(meet, "queued"))
        pool.follow_with(partial(meet, "sequel"))
        pool.follow_with(partial(meet, "another"))

    pool.submit(first)
    pool.drain()

    assert not together.broken
    assert (threads["work"] == threads["sequel"], len(set(threads.values()))) == (True, 3)


def test_when_no_thread_can_be_started_no_room_and_no_accepted_work_is_lost():
    pool, done, go = Pool(1, "test"), [], threading.Event()
    no_threads = mock.patch("secondkey_common.pool.threading", **{"Thread.side_effect": RuntimeError})

    def first():
        go.wait(60)
        pool.follow_with(partial(done.append, "sequel"))

    with no_threads, pytest.raises(RuntimeError):
        pool.submit(first)
    pool.submit(first)
    pool.submit(partial(done.append, "queued"))
    with no_threads:
        go.set()
        pool.drain()

    assert done == ["sequel", "queued"]


@pytest.mark.parametrize("fault", [StopIteration, SystemExit, asyncio.CancelledError])
def test_a_request_hears_of_any_fault_on_its_thread(fault):
    with pytest.raises(RuntimeError, match=fault.__name__):
        asyncio.run(asyncio.wait_for(in_pool(mock.Mock(side_effect=fault)), 60))
