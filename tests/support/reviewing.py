"""A reviewer who keeps an eye on the queue while an agent works."""

import threading
from contextlib import contextmanager

from tests.support.clients import understood


def held_calls(cast):
    """The queue's items, each also in the shape of a call object, which the reviewer's client takes."""
    items = understood(cast.reviewer.get("/approvals"))["items"]
    return [{**item, "id": item["call"], "approval": {"digest": item["digest"]}} for item in items]


def review(cast, approves):
    """Vote on everything in the queue. `approves(arguments)` decides each."""
    calls = held_calls(cast)
    for call in calls:
        vote = (
            cast.reviewer.approve(call)
            if approves(call["arguments"])
            else cast.reviewer.reject(call, reason="Too much.")
        )
        assert vote.status_code == 200, vote.text
    return calls


@contextmanager
def reviewing(cast, approves=lambda _: True):
    """Gives the list of calls that have been voted on."""
    done, seen = threading.Event(), review(cast, approves)

    def watch():
        while not done.wait(0.03):
            seen.extend(review(cast, approves))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()
