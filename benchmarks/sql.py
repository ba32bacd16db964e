"""A SQL write's preview as its rows grow. docs/benchmarks/scale.md has the figures."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from secondkey.startup import open_data
from tests.support.clients import http
from tests.support.postgres import Postgres
from tests.support.processes import Instance
from tests.support.sql import Database, add_role, catalog

SIZES = (5000, 50_000)
ROUNDS = 3
FILL = (
    "INSERT INTO orders (owner, total) SELECT 'customer ' || n, n FROM generate_series(4, 100000) n; ANALYZE"
)


class Tools:
    """As `Instance.guard` takes them."""

    def __init__(self, url):
        self.token = url

    def config(self):
        return catalog("SHOP_TOKEN", max_rows=max(SIZES), tool={"redact": ["owner"]})


def timed(step, *arguments, **options):
    started = time.perf_counter()
    return step(*arguments, **options), time.perf_counter() - started


def one_round(instance, cookie, size):
    sql = f"UPDATE orders SET total = total + 1, updated_at = now() WHERE id <= {size}"
    call, held = timed(instance.agent.call, "change", {"sql": sql})
    page, opened = timed(http().get, call["approval"]["url"], headers=cookie)
    assert f"{size:,} rows to update" in page.text
    ended, committed = timed(lambda: instance.reviewer.approve(call) and instance.agent.outcome(call))
    assert ended["data"]["rows"] == size
    return held, opened, committed


def main():
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with (
        tempfile.TemporaryDirectory() as folder,
        Instance(Path(folder)) as instance,
        Postgres(durable=True) as server,
    ):
        add_role(server)
        shop = Database(server)
        shop.run(FILL)
        instance.guard(Tools(shop.url))
        instance.serve()
        os.environ.update(instance.settings)
        open_data(create=True)
        from accounts.models import User
        from tests.support.browser import session_cookie

        cookie = {"Cookie": "{name}={value}".format_map(session_cookie(User.objects.get()))}
        one_round(instance, cookie, 10)  # imports and templates
        rounds = [[one_round(instance, cookie, size) for size in SIZES] for _ in range(ROUNDS)]
    for at, step in enumerate(("proposal to held", "the review page", "vote to committed")):
        small, large = (statistics.median(each[size][at] for each in rounds) for size in range(len(SIZES)))
        print(f"{step}: {small:.2f} s, and {large:.2f} s for ten times the rows ({large / small:.1f}x)")


if __name__ == "__main__":
    main()
