import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from django.db import connection


def eventually(look, seconds=60):
    """What `look` gives once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def at_once(count, act):
    """`act(0)` to `act(count - 1)`, started together."""
    start = Barrier(count)

    def act_on_cue(number):
        start.wait(60)
        try:
            return act(number)
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(act_on_cue, range(count)))
