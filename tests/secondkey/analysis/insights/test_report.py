import json
import math
import random
from collections import Counter

import pytest
from django.db import connection

from audit.models import CallRecord
from audit.upkeep import bring_up_to_date
from secondkey.analysis.insights import report as reporting
from secondkey.analysis.insights.periods import start_of
from secondkey.analysis.insights.runs import Usage
from secondkey.analysis.insights.spread import Spread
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
    assert (Spread.of(Counter(range(100, 0, -1))), Spread.of(Counter())) == (Spread(100, 50, 95), None)


def test_a_report_keeps_to_its_period(busy):
    assert (report_of(busy).calls, report_of(busy, "2100-01-01").calls) == (13, 0)


def test_a_report_reads_all_of_a_long_period_and_its_percentiles_are_within_one_percent(cast, shop):
    cast.guard(shop)
    cast.agent.call("echo")
    report_of(cast)
    oldest = CallRecord.objects.get(tenant=cast.tenant)
    draw = random.Random(1).lognormvariate
    times = [draw(4, 2) for _ in range(60)]
    oldest_time = sum(filter(None, [oldest.run_ms, oldest.queue_ms, oldest.inspect_ms, oldest.start_ms]))
    own = {"key": "-1 - n", "id": "'copy_' || n", "queue_ms": "0", "inspect_ms": "0", "start_ms": "0"}
    own["run_ms"] = f"CASE n / 1000 {' '.join(f'WHEN {at} THEN {ms}' for at, ms in enumerate(times))} END"
    columns = [field.column for field in CallRecord._meta.fields]
    try:
        with connection.cursor() as cursor:
            cursor.execute(
                f"""INSERT INTO audit_callrecord ({", ".join(f'"{name}"' for name in columns)})
                WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 59999)
                SELECT {", ".join(own.get(name, f'"{name}"') for name in columns)}
                FROM audit_callrecord, numbers WHERE id = %s""",
                [oldest.id],
            )
        report = report_of(cast)
    finally:
        with connection.cursor() as cursor:
            cursor.execute('DELETE FROM audit_callrecord WHERE tenant = %s AND "key" < 0', [cast.tenant])

    ranked, spread = sorted([oldest_time, *times * 1000]), report.latency.remote
    assert (report.calls, spread.count) == (60_001, 60_001)
    for figure, share in ((spread.p50, 0.5), (spread.p95, 0.95)):
        assert 1 <= round(figure / ranked[math.ceil(60_001 * share) - 1], 6) <= 1.01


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
