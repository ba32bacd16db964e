"""Totals, zones, rejections, the charts' spans and an agent's page."""

import html
import json
import re
from datetime import timedelta

from django.utils import timezone
from django.utils.html import strip_tags

from accounts.models import AgentKey
from secondkey.analysis import totals
from secondkey.dashboard.charts import charts
from tests.audit.stories import add_call, clock_at, settle, story, tell
from tests.support.commands import secondkey
from tests.support.statements import statements


def words(response):
    return " ".join(html.unescape(strip_tags(response.text)).split())


def paying(currency, **more):
    money = {"type": "integer", "x-money": currency}
    items = {"type": "array", "items": {"type": "object", "properties": {"cents": money}}}
    schema = {"type": "object", "properties": {"cents": money, "items": items, "hours": {"type": "number"}}}
    return {"effect": "write", "input": schema, "mock": {}, **more}


def pay(cast, **tools):
    rules = [
        {"name": "all", "then": "allow"},
        {"name": "huge", "when": "args.?cents.orValue(0) > 9000", "then": "deny"},
    ]
    cast.apply({"version": 1, "tools": tools, "rules": rules})


def total(cast, query):
    found = cast.auditor.get("/audit/total", q=query).json()
    return [(each["status"], each["shown"], each["calls"]) for each in found["sums"]], found["gaps"]


def test_a_total_keeps_statuses_and_currencies_apart(cast, outsiders, visitor):
    pay(cast, pay=paying("USD"))
    for arguments in (
        {"cents": 1050, "hours": 0.1},
        {"items": [{"cents": 1}, {"cents": 2}]},
        {"cents": 9999},
        {"hours": 0.2},
    ):
        cast.agent.call("pay", arguments)
    pay(cast, pay=paying("JPY"))
    cast.agent.call("pay", {"cents": 500})

    expected = [("succeeded", "¥500", 1), ("succeeded", "$10.53", 2), ("denied", "$99.99", 1)]
    assert total(cast, "total:amount") == (expected, [])
    assert total(cast, "total:args.Hours") == ([("succeeded", "0.3", 2)], [])
    assert total(cast, "total:args.items.cents") == ([("succeeded", "$0.03", 1)], [])
    assert total(outsiders, "total:amount") == ([], [])
    assert "$10.53" in words(visitor(cast.auditor).get("/audit/total", {"q": "tool:pay total:amount"}))
    assert visitor(cast.reviewer).get("/audit/total").status_code == 403
    for wrong in ("total:cents", "-total:amount", "total>amount", "total:amount total:args.a", "total:args."):
        assert "total" in cast.auditor.get("/audit/total", q=wrong).json()["detail"]


def test_a_total_that_is_not_whole_says_so_or_is_not_given(cast, visitor, monkeypatch):
    pay(cast, pay=paying("USD"), quiet=paying("USD", redact=["cents", "items"]))
    for tool, arguments in [
        ("pay", {"cents": 100}),
        ("quiet", {"cents": 7777}),
        ("quiet", {"items": [{"cents": 8888}]}),
    ]:
        cast.agent.call(tool, arguments)
    assert total(cast, "total:amount") == (
        [("succeeded", "$1.00", 1)],
        ["It leaves out 2 calls whose amount is redacted or unreadable."],
    )
    assert total(cast, "tool:pay total:amount")[1] == []

    cast.agent.call("pay", {"cents": 200}, on_behalf_of="ben")
    assert (
        secondkey(
            "audit", "erase", "--principal", "ben", "--reason", "asked", "--yes", "--tenant", cast.tenant
        ).exit_code
        == 0
    )
    page = words(visitor(cast.auditor).get("/audit/total", {"q": "tool:pay total:amount"}))
    assert "Partial total" in page
    assert "have been erased" in page
    assert total(cast, "before:1d total:amount") == ([], [])

    monkeypatch.setattr(totals, "MOST_IN_A_REQUEST", 2)
    for wide in ("total:amount", "-args.cents:* total:amount"):
        assert cast.auditor.get("/audit/total", q=wide).status_code == 413
    assert words(visitor(cast.auditor).get("/audit/total")).startswith("No total Over 2 calls would be read.")
    printed = secondkey("audit", "search", "total:amount", "--tenant", cast.tenant).stdout
    assert printed.split()[:7] == ["STATUS", "CALLS", "PARTIAL", "TOTAL", "succeeded", "1", "$1.00"]


def test_the_page_its_bars_and_its_export_read_dates_in_the_readers_zone(cast, visitor):
    with clock_at("2026-10-31T20:00:00+00:00"):
        call = add_call(cast.tenant)
    client = visitor(cast.auditor)
    client.cookies["zone"] = "Asia%2FTokyo"
    page = client.get("/audit/", {"q": "date:2026-11-01"})
    assert "Nov 01, 2026, 05:00:00 JST" in page.text
    assert "Dates are in Asia/Tokyo" in page.text
    assert call not in client.get("/audit/", {"q": "date:2026-10-31"}).text
    bar = re.search(
        r'<a href="([^"]*)" aria-label="1 from', client.get("/audit/overview", {"q": "date:2026-11"}).text
    )
    assert call in client.get(html.unescape(bar[1])).text
    exported = client.post("/audit/export", {"q": "date:2026-11-01", "format": "jsonl"})
    assert json.loads(b"".join(exported.streaming_content))["id"] == call
    assert dict(cast.events())["audit.exported"]["zone"] == "Asia/Tokyo"
    assert cast.auditor.get("/audit/calls", q="date:2026-11-01").json()["items"] == []


def test_every_list_says_who_rejected(cast, shop, visitor):
    cast.guard(shop)
    call = cast.agent.refund()
    cast.reviewer.reject(call, reason="No.")
    client = visitor(cast.auditor)
    run = re.search(r'href="(/runs/run_\w+)"', client.get(f"/calls/{call['id']}").text)[1]
    for path in ("/", "/audit/", run, f"/calls/{call['id']}"):
        assert re.search("Rejected ?by rita", words(client.get(path))), path
    assert "rita" in secondkey("audit", "search", "--tenant", cast.tenant).stdout


def test_the_charts_count_a_call_when_it_ran_however_long_it_was_held(cast, visitor):
    now = timezone.now()
    for proposed, ran in [(3 * 24 * 60, 1), (30, 30), (600, 300), (3000, 2000)]:  # minutes ago
        call, events = story(cast.tenant, approver="rita")
        for minutes, some in ((proposed, events[:2]), (ran, events[2:])):
            with clock_at((now - timedelta(minutes=minutes)).isoformat()):
                tell(cast.tenant, call, some)
    settle(cast.tenant)
    rates = [charts(cast.tenant, now, span)[0] for span in ("10m", "1h", "24h")]
    assert [rate.headline for rate in rates] == ["1", "2", "3"]
    assert [block.x for block in rates[0].blocks] == [350]
    assert "Last day peak" in words(visitor(cast.auditor).get("/?span=24h")).replace("daypeak", "day peak")
    assert visitor(cast.auditor).get("/?span=other").status_code == 200


def test_an_agents_page_has_its_tools_and_each_keys_last_use(cast, shop, visitor):
    rules = [
        {"name": "never", "tools": ["echo"], "then": "deny"},
        {"name": "loud", "tools": ["send"], "when": "has(args.loud)", "then": "hold"},
    ]
    cast.guard(shop, rules=rules)
    client, path = visitor(cast.admin), f"/settings/agents/{cast.agent.row.id}/"
    text = words(client.get(path, follow=True))
    assert "refund_order write high impact support Always send write support Sometimes get_order read" in text
    assert ("echo" in text, "No use recorded" in text) == (False, True)

    cast.agent.get("/tools")
    assert "No use recorded" not in client.get(path, follow=True).text
    with statements("database", "inline") as seen:
        cast.agent.call("send", {})
    assert not [each for each in seen if "UPDATE" in each and "agentkey" in each]

    keys = AgentKey.objects.filter(agent=cast.agent.row)
    keys.update(last_used_at=(started := timezone.now()) - timedelta(minutes=6))
    cast.agent.get("/tools")
    assert keys.get().last_used_at >= started


def test_a_trace_does_not_lead_with_an_approval_that_is_void(cast, shop, visitor):
    cast.guard(shop)
    first, second = cast.agent.refund(100), cast.agent.refund(200)
    cast.approved(first)
    cast.reviewer.approve(second)
    assert cast.back_in_review(second)["status"] == "pending_approval"
    client = visitor(cast.auditor)
    assert "Approved by rita." in words(client.get(f"/calls/{first['id']}"))
    assert "It needs approval." in words(client.get(f"/calls/{second['id']}"))
