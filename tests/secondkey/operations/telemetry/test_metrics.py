import os
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from audit.upkeep import bring_up_to_date
from secondkey.operations.telemetry import totals
from tests.support.clients import http
from tests.support.waiting import at_once


def scrape(server, bearer):
    return http().get(f"{server}/metrics", headers={"Authorization": f"Bearer {bearer}"} if bearer else {})


def samples(text):
    """Values by name and labels, the tenant aside."""
    return {
        (
            each.name.removeprefix("secondkey_"),
            *(value for key, value in sorted(each.labels.items()) if key != "tenant"),
        ): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }


@pytest.fixture
def read(cast, shop, server):
    cast.guard(shop, prices={"m": {"input": 2, "output": 2}})
    bearer = cast.auditor.bearer

    def reading():
        bring_up_to_date(cast.tenant, seconds=60)
        return samples(scrape(server, bearer).text)

    return reading


def test_only_the_instances_token_sees_every_tenant(cast, outsiders, server, monkeypatch):
    assert [scrape(server, each).status_code for each in ("", "wrong", cast.agent.bearer)] == [401] * 3
    assert scrape(server, cast.reviewer.bearer).status_code == 403
    own = scrape(server, cast.auditor.bearer).text
    assert (cast.tenant in own, outsiders.tenant in own) == (True, False)
    monkeypatch.setattr("django.conf.settings.METRICS_TOKEN", "for-the-scraper")
    assert outsiders.tenant in scrape(server, "for-the-scraper").text
    assert scrape(server, "for-the-scrape").status_code == 401


def test_calls_turns_and_waits_are_counted_once(cast, read):
    cast.agent.turn(
        [("echo", "{}")], model="m", usage={"prompt_tokens": 400_000, "completion_tokens": 100_000}
    )
    held = cast.agent.refund()
    first = read()
    assert (first["calls_total", "", "succeeded", "echo"], first["open_calls", "pending_approval"]) == (1, 1)
    cast.approved(held)
    cast.agent.call("echo")
    for later in at_once(3, lambda _: read()):
        assert (later["calls_total", "", "succeeded", "echo"], later["open_calls", "pending_approval"]) == (
            2,
            0,
        )
        assert [later[name,] for name in ("turns_total", "tokens_total", "cost_total")] == [1, 500_000, 1]
        assert (later["tool_seconds_count", "none", "echo"], later["approval_seconds_count",]) == (2, 1)
        assert later["tool_seconds_sum", "none", "echo"] > 0


def test_another_process_gives_the_same_counts(cast, read):
    cast.agent.call("echo")
    read()
    cast.agent.call("echo")
    bring_up_to_date(cast.tenant, seconds=60)
    code = f"""
from secondkey.startup import set_up_django
set_up_django()
from secondkey.operations.telemetry.metrics import exposition
print(exposition([{cast.tenant!r}]).decode())
"""
    there = samples(subprocess.check_output([sys.executable, "-c", code], env=os.environ, text=True))
    assert [each["calls_total", "", "succeeded", "echo"] for each in (there, read())] == [2, 2]


def test_labels_are_bounded_whatever_is_called(cast, read, monkeypatch):
    monkeypatch.setattr(totals, "MOST_TOOLS", 1)
    for tool in ("echo", "send", "list_my_orders", "invented-1", "invented-2"):
        cast.agent.call(tool)
    assert {key[-1]: value for key, value in read().items() if key[0] == "calls_total"} == {
        "echo": 1,
        "(other)": 2,
        "(unknown)": 2,
    }


def test_a_backlog_is_counted_over_several_scrapes(cast, read, monkeypatch):
    read()
    monkeypatch.setattr(totals, "MOST_EVENTS_IN_A_SCRAPE", 5)
    for _ in range(3):
        cast.agent.call("echo")
    first, *_, last = (read() for _ in range(4))
    assert first["uncounted_events",] > 0
    assert (last["uncounted_events",], last["calls_total", "", "succeeded", "echo"]) == (0, 3)
