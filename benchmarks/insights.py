"""Insights and replay as history grows, as ratios in one run. docs/benchmarks/scale.md has the figures."""

import json
import os
import statistics
import tempfile
import time
import tracemalloc
from datetime import timedelta

from secondkey.startup import open_data

SIZES = (50_000, 500_000)
REPLAYED = (1000, 5000)
CONFIG = """
version: 1
tools:
  refund:
    effect: write
    input: {type: object, properties: {cents: {type: integer}}, required: [cents]}
    mock: {}
rules: [{name: all, then: allow}, {name: large, when: args.cents > %d, then: hold}]
"""


def add_records(numbers, now, agent):
    """One a second, back from now. One in twenty was held, one in ten failed, and half were observed."""
    from audit import datakeys
    from audit.models import CallRecord
    from audit.search.records import ENCRYPTED
    from dispatch.models import Run, first_id_at

    brief = datakeys.encrypt(json.dumps(["x" * 20] * len(ENCRYPTED["brief"])))

    def run_id(n):
        return first_id_at("run", now - timedelta(seconds=n - n % 5))

    def record(n):
        at, same = (
            now - timedelta(seconds=n),
            {"tenant": "default", "position": 0, "erasable": True, "attempts": 1},
        )
        held = {"holds": ["large"], "decision_ms": n % 9000} if n % 20 == 0 else {"holds": []}
        ended = {"status": "failed", "error_class": "tool"} if n % 10 == 1 else {"status": "succeeded"}
        own = {"key": -n, "id": f"call_{n}", "at": at, "changed_at": at, "run_id": run_id(n)}
        ran = {"tool": f"tool_{n % 30}", "run_ms": n % 97, "brief": brief, "contents": "x" * 600}
        would = {"outcome": "hold", "rules": ["large"]} if n % 20 == 3 else {"outcome": "allow", "rules": []}
        return CallRecord(**same, **held, **ended, **own, **ran, observed=would if n % 2 else None)

    for start in range(0, len(numbers), 5000):
        CallRecord.objects.bulk_create(map(record, numbers[start : start + 5000]))
    Run.objects.bulk_create(
        (Run(id=run_id(n), tenant_id="default", agent=agent, name=str(n), calls=5) for n in numbers[::5]),
        5000,
    )


def time_reports():
    from django.db import transaction
    from django.utils import timezone

    from accounts.actions import add_agent
    from secondkey.analysis.insights.report import report_on

    now, medians, (agent, _) = timezone.now(), [], add_agent("default", "busy", actor="cli")
    for start, size in zip((0, *SIZES), SIZES, strict=False):
        with transaction.atomic():
            add_records(range(start, size), now, agent)
        times = []
        for _ in range(3):
            began = time.process_time()
            report_on("default", now - timedelta(days=30))
            times.append(time.process_time() - began)
        medians.append(statistics.median(times))
        tracemalloc.start()
        read = report_on("default", now - timedelta(days=30)).calls
        peak = tracemalloc.get_traced_memory()[1] / 1024**2
        tracemalloc.stop()
        ratio = medians[-1] / medians[0]
        print(f"Insights over {read:,} calls: {medians[-1]:.2f} s of CPU, {ratio:.2f}x, {peak:.1f} MB")


def time_replays(folder):
    from django.utils import timezone

    from accounts.actions import add_agent
    from accounts.bearers import agent_key
    from dispatch.calls.job import circumstances
    from dispatch.catalog.in_force import current_catalog
    from dispatch.configuring.apply import apply_file
    from dispatch.models import Call, Run, new_id
    from secondkey.analysis.drafts import load_draft
    from secondkey.analysis.replay import Replay

    (path := folder / "secondkey.yaml").write_text(CONFIG % 900)
    apply_file("default", path, actor="cli")
    (agent, key), catalog = add_agent("default", "helper", actor="cli"), current_catalog("default")
    run = Run.objects.create(id=new_id("run"), tenant_id="default", agent=agent, name="run")
    same = {
        "tenant_id": "default",
        "agent": agent,
        "key": agent_key(key),
        "run": run,
        "catalog_id": catalog.id,
    }
    same |= {"status": "succeeded", "tool": "refund", "effect": "write", "facts": circumstances(agent, run)}
    draft, since = load_draft("draft", (CONFIG % 500).encode(), catalog).catalog, timezone.now()

    def replay():
        return sum(map(len, Replay("default", draft, since).batches(actor="cli")))

    for start, size in zip((0, *REPLAYED), REPLAYED, strict=False):
        Call.objects.bulk_create(
            Call(id=new_id("call"), arguments=f'{{"cents":{n % 1000}}}', **same) for n in range(start, size)
        )
        began = time.process_time()
        changes = replay()
        rate = size / (time.process_time() - began)
        tracemalloc.start()
        replay()
        peak = tracemalloc.get_traced_memory()[1] / 1024**2
        tracemalloc.stop()
        print(f"Replay of {size:,} calls: {changes:,} changes, {rate:,.0f} a CPU second, {peak:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        os.environ.update(SECONDKEY_DATA=data, SECONDKEY_DATABASE_URL="", SECONDKEY_REDIS_URL="")
        open_data(create=True)
        from django.conf import settings

        time_reports()
        time_replays(settings.DATA_FOLDER)
