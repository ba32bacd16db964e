import json

import pytest

from audit.models import CallRecord
from audit.upkeep import bring_up_to_date
from secondkey.insights import report as reporting
from secondkey.insights.periods import start_of
from secondkey.insights.runs import Usage
from secondkey.insights.spread import Spread
from tests.support.commands import secondkey


def report_of(cast, since="1h"):
    bring_up_to_date(cast.tenant, seconds=60)
    return reporting.report_on(cast.tenant, start_of(since))


def test_errors_stand_beside_the_outcomes_of_their_runs(busy):
    errors = {each.name: each for each in report_of(busy).errors}
    assert {name: (each.calls, *each.runs.values()) for name, each in errors.items()} == {
        "model": (1, 0, 1, 0, 0),
        "policy": (3, 0, 0, 0, 2),
        "tool": (1, 1, 0, 0, 0),
        "sandbox": (0, 0, 0, 0, 0),
        "gateway": (0, 0, 0, 0, 0),
        "none": (7, 1, 0, 0, 0),
    }
    assert errors["model"].codes == [("unknown_tool", 1)]


def test_a_success_is_costed_alone_and_with_the_failures(busy):
    helper, visitor = report_of(busy).agents
    assert (helper.in_a_success, helper.for_a_success) == (Usage(1.5, 2000, 0.02), Usage(2, 3000, 0.03))
    assert (visitor.reported, visitor.for_a_success) == (0, None)


def test_each_hold_has_its_rate_and_time_and_one_is_always_approved(busy):
    large, send, idle = report_of(busy).holds
    assert (large.approved, large.edited, large.rejected, large.lapsed, large.waiting) == (1, 1, 1, 1, 1)
    assert (large.approval_rate, large.decision_ms.count, large.always_approved) == (2 / 3, 3, False)
    assert (send.approval_rate, send.always_approved) == (1, True)
    assert (idle.rule, idle.held, idle.approval_rate, idle.always_approved) == ("idle", 0, None, False)


def test_each_shadow_rule_says_what_it_would_have_changed(busy):
    assert {each.rule: (each.matched, each.changes, each.errors) for each in report_of(busy).shadows} == {
        "no-refunds": (6, 6, 0),
        "check-refunds": (6, 1, 0),
        "open-echo": (3, 1, 0),
        "vips": (0, 0, 2),
    }


def test_cold_and_warm_starts_are_apart_and_waiting_for_votes_is_left_out(cast, shop):
    cast.guard(shop)
    ids = [cast.agent.call("echo", {"n": number})["id"] for number in range(4)]
    bring_up_to_date(cast.tenant, seconds=60)
    for id, start, start_ms in zip(ids, ("cold", "warm", "kept", ""), (900, 2, 4, None), strict=True):
        timings = {"start_ms": start_ms, "queue_ms": 1, "run_ms": 10, "total_ms": 10**6}
        CallRecord.objects.filter(id=id).update(start=start, **timings)
    [echo] = report_of(cast).tools
    assert (echo.cold, echo.warm, echo.remote) == (Spread(1, 911, 911), Spread(2, 13, 15), Spread(1, 11, 11))


def test_percentiles_are_by_nearest_rank():
    assert (Spread.of(list(range(100, 0, -1))), Spread.of([])) == (Spread(100, 50, 95), None)


def test_a_report_keeps_to_its_period_and_says_when_it_is_cut_shorter(busy, monkeypatch):
    assert (report_of(busy).calls, report_of(busy).is_cut, report_of(busy, "2100-01-01").calls) == (
        13,
        False,
        0,
    )
    monkeypatch.setattr(reporting, "MOST_CALLS", 3)
    cut = report_of(busy)
    assert (cut.calls, cut.is_cut, cut.statuses) == (3, True, {"succeeded": 2, "denied": 1})


def test_the_command_prints_tables_or_json(busy):
    printed = secondkey("policy", "insights", "--tenant", busy.tenant).stdout
    assert "large 5 1 1 1 1 1 67%" in " ".join(printed.split())
    assert "every <b>send</b> was approved unchanged all 2 times." in printed
    assert (
        json.loads(secondkey("policy", "insights", "--tenant", busy.tenant, "--json").stdout)["calls"] == 13
    )


@pytest.mark.parametrize("since", ["soon", "0001-01-01", "9999-12-31"])
def test_a_bad_period_is_refused(busy, since):
    done = secondkey("policy", "insights", "--tenant", busy.tenant, "--since", since)
    assert (done.exit_code, since in done.stderr) == (1, True)
