"""The live view under load, the Approve click, and a long queue. docs/benchmarks/scale.md has the method."""

import argparse
import asyncio
import os
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import copy
from pathlib import Path

from websockets.asyncio.client import connect

from secondkey.startup import open_data
from tests.support.browser import chromium, session_cookie, watched_page
from tests.support.clients import AgentClient, http
from tests.support.processes import Instance
from tests.support.shop import WatchedShop

DASHBOARDS, RATE, CLICKS, LOADS = 50, 50, 15, 21
PING = {"ping": {"effect": "read", "polled": True, "mock": {"result": "pong"}}}
# Notes when each call is first drawn as finished.
STOPWATCH = """() => {
  window.drawn = {};
  new MutationObserver((changes) => {
    for (const row of changes.flatMap((change) => [...change.addedNodes]))
      if (row.querySelector?.(".status.good")) drawn[row.id] ??= Date.now();
  }).observe(document.querySelector(".feed tbody"), { childList: true });
}"""


def report(what, figure):
    print(f"{what:<52} {figure:>24}")


def percentile(values, share):
    return statistics.quantiles(values, n=100, method="inclusive")[share - 1]


def listen(instance, cookie, count, until):
    """Dashboards with no browser. The server cannot tell them from tabs."""

    async def dashboard():
        address = instance.url.replace("http", "ws") + "/ws/live?feed"
        headers = {"Cookie": f"{cookie['name']}={cookie['value']}"}
        async with connect(address, origin=instance.url, additional_headers=headers, proxy=None) as socket:
            while not until.is_set():
                await socket.recv()

    async def dashboards():
        await asyncio.gather(*(dashboard() for _ in range(count)))

    asyncio.run(dashboards())


def send_calls(agent, seconds):
    """On a schedule, whether or not earlier calls have been answered. Gives the rate achieved."""
    began = time.monotonic()

    def send(number):
        time.sleep(max(0, began + number / RATE - time.monotonic()))
        in_time = time.monotonic() < began + seconds + 1  # a server that falls behind gets fewer
        return in_time and agent.call("ping", run=f"run-{number % 20}")["status"] == "succeeded"

    with ThreadPoolExecutor(32) as pool:
        succeeded = sum(pool.map(send, range(RATE * seconds)))
    return succeeded / (time.monotonic() - began)


def memory(page):
    """The script heap in MB, and the nodes, after collecting garbage."""
    tools = page.context.new_cdp_session(page)
    tools.send("HeapProfiler.collectGarbage")
    return tools.send("Runtime.getHeapUsage")["usedSize"] / 1e6, tools.send("Memory.getDOMCounters")["nodes"]


def watch(instance, page, cookie, tabs, seconds):
    from dispatch.models import Call

    done, drawn, rates, sizes = threading.Event(), {}, [], []
    with ThreadPoolExecutor(1) as background, ExitStack() as stack:
        listening = background.submit(listen, instance, cookie, DASHBOARDS - tabs, done)
        stack.callback(done.set)
        for each in [*(stack.enter_context(page.context.new_page()) for _ in range(tabs - 1)), page]:
            each.goto("/")
            each.wait_for_selector("body[data-connection=live]")
        send_calls(instance.agent, 4)  # fills the feed
        page.evaluate(STOPWATCH)
        sizes.append(memory(page))
        for _ in range(3):
            rates.append(send_calls(instance.agent, seconds // 3))
            page.wait_for_function("() => !document.querySelector('.feed .status.info')")
            drawn |= page.evaluate("() => { const taken = drawn; drawn = {}; return taken; }")
            sizes.append(memory(page))
    listening.result()
    ended = Call.objects.filter(tool="ping").values_list("id", "changed_at")
    delays = [drawn[id] - at.timestamp() * 1000 for id, at in ended if id in drawn]
    rate, p95, (heaps, nodes) = statistics.mean(rates), percentile(delays, 95), zip(*sizes, strict=True)
    report(f"Calls a second, {DASHBOARDS} dashboards ({tabs} in Chromium)", f"{rate:.1f}")
    report(f"Event to browser, p50 of {len(delays)}", f"{statistics.median(delays):.0f} ms")
    report("Event to browser, p95", f"{p95:.0f} ms")
    report("The tab's heap, MB", " ".join(f"{each:.2f}" for each in heaps))
    report("The tab's nodes", " ".join(map(str, nodes)))


def click(instance, page, shop):
    arrivals, delays = [], []
    page.add_init_script("addEventListener('click', () => (sessionStorage.clicked = Date.now()), true)")
    for number in range(CLICKS):
        call = instance.agent.refund(number + 1, run=f"refund-{number}")
        shop.on_next("POST", lambda carry_on: arrivals.append(time.time()) or carry_on())
        page.goto(f"/approvals/{call['id']}")
        page.click(".approve")
        page.wait_for_selector("#standing .status.good")
        delays.append(arrivals[number] * 1000 - int(page.evaluate("sessionStorage.clicked")))
    p50 = statistics.median(delays)
    report(f"Approve click to the upstream's request, p50 of {CLICKS}", f"{p50:.0f} ms")


def queue_of(instance, shop, length):
    """A new tenant with one held call, copied onto this many resources. Gives a reviewer's cookie."""
    from accounts.actions import add_agent, add_tenant, add_user, set_secret
    from dispatch.configuring.apply import apply_file
    from dispatch.models import Approval, Call, new_id

    tenant = f"queue-{length}"
    add_tenant(tenant, actor="cli")
    set_secret(tenant, "SHOP_TOKEN", shop.token, actor="cli")
    apply_file(tenant, instance.folder / "secondkey.yaml", actor="cli")
    _, key = add_agent(tenant, "helper", roles=["support"], acts_for=["*"], actor="cli")
    held = Approval.objects.select_related("call").get(call_id=AgentClient(instance.url, key).refund()["id"])
    approvals = [copy(held) for _ in range(length - 1)]
    for approval in approvals:
        call = copy(held.call)
        call.id = call.resource_key = new_id("call")
        approval.id, approval.call = None, call
    for first in range(0, length, 500):
        Call.objects.bulk_create(approval.call for approval in approvals[first : first + 500])
        Approval.objects.bulk_create(approvals[first : first + 500])
    return session_cookie(add_user(tenant, "rita", roles=["reviewer"], actor="cli"))


def long_queue(instance, shop):
    cookies = [queue_of(instance, shop, length) for length in (100, 10_000)]

    def load(path, cookie):
        response = http().get(instance.url + path, headers={"Cookie": f"{cookie['name']}={cookie['value']}"})
        assert response.text.count('<tr id="call_') == 50
        return response.elapsed.total_seconds() * 1000

    for name, path in (("Queue page", "/approvals/"), ("Mine to decide", "/approvals/?mine=on")):
        times = zip(*([load(path, cookie) for cookie in cookies] for _ in range(LOADS)), strict=True)
        short, long = map(statistics.median, times)
        figure = f"{long:.0f} / {short:.0f} ms = {long / short:.2f}"
        report(f"{name}, 10,000 pending against 100", figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tabs",
        type=int,
        default=1,
        choices=range(1, DASHBOARDS + 1),
        metavar="N",
        help="how many of the dashboards are real tabs",
    )
    parser.add_argument("--seconds", type=int, default=18, help="how long the calls go on")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder, Instance(Path(folder)) as instance, WatchedShop() as shop:
        instance.guard(shop, tools=PING)
        instance.serve()
        os.environ.update(instance.settings)
        open_data(create=True)
        from accounts.models import User

        user = User.objects.get()
        with chromium() as browser, watched_page(browser, user) as page:
            click(instance, page, shop)
            watch(instance, page, session_cookie(user), options.tabs, max(3, options.seconds))
        long_queue(instance, shop)


if __name__ == "__main__":
    main()
