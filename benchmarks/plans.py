"""What a plan costs for each row, from 100 rows to 1,000. docs/benchmarks/scale.md has the method."""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks._load import processor_seconds
from secondkey.startup import open_data
from tests.support.browser import session_cookie
from tests.support.clients import http
from tests.support.plans import in_dollars, outcomes, refunds
from tests.support.processes import Instance
from tests.support.shop import WatchedShop

BUDGET = {"name": "money", "per": "agent", "tools": ["refund_order"], "amount": "args.cents", "limit": 10**9}


def browser_of(instance):
    """Loads a page as the reviewer."""
    os.environ.update(instance.settings)
    open_data(create=True)
    from accounts.models import User

    cookie = session_cookie(User.objects.get())
    headers = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    return lambda path: http().get(instance.url + path, headers=headers).raise_for_status()


def measure(instance, shop, server, load, rows, independent):
    agent, reviewer, figures = instance.agent, instance.reviewer, {}

    def step(name, act):
        used, began = processor_seconds(server), time.monotonic()
        result = act()
        figures[name] = (processor_seconds(server) - used, time.monotonic() - began)
        return result

    calls = refunds(shop, *range(100, 100 + rows), first=len(shop.effects) + 100)
    options = {"run": f"run-{len(shop.effects)}", "independent": independent, "key": f"k{len(shop.effects)}"}
    plan = step("inspect and hold", lambda: agent.plan(calls, wait=100, **options))
    assert outcomes(plan) == ["approval_required"] * rows
    for name, path in {"queue": "/approvals/", "page": f"/approvals/{plan['id']}"}.items():
        assert plan["id"] in step(name, partial(load, path)).text
    assert step("vote", lambda: reviewer.approve(plan)).status_code == 200
    assert outcomes(step("run", lambda: agent.plan_outcome(plan, wait=100))) == ["succeeded"] * rows
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--independent", action="store_true")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder, Instance(Path(folder)) as instance, WatchedShop() as shop:
        instance.guard(shop, refund=in_dollars(shop), budgets=[BUDGET])
        server = instance.serve()
        load = browser_of(instance)
        measure(instance, shop, server, load, 5, options.independent)  # to warm it
        for rows in options.rows:
            figures = measure(instance, shop, server, load, rows, options.independent)
            figures["in all"] = tuple(map(sum, zip(*figures.values(), strict=True)))
            for name, (used, waited) in figures.items():
                each = used / rows * 1000
                print(f"{rows:>5} rows, {name:<17}{each:5.1f} ms each, {waited:5.1f} s by the clock")


if __name__ == "__main__":
    main()
