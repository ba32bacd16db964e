"""Everywhere that says what is only observed, and what came of it."""

import json
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from audit.models import CallRecord
from audit.proof import sealing
from audit.proof.checking import check_receipt
from audit.proof.receipts import issue_receipt
from audit.upkeep import bring_up_to_date
from dispatch.catalog.problems import BadFile
from dispatch.configuring.load import load
from dispatch.models import CatalogVersion
from secondkey.analysis.insights.observing import observed_figures
from secondkey.operations import doctor
from tests.support.browser import chromium, overflows, serious_findings, watched_page
from tests.support.cast import Cast, new_tenant
from tests.support.catalogs import taking, write_config
from tests.support.commands import secondkey

TOOLS = {
    "refund": {"effect": "write", "input": taking(cents="integer"), "mock": {}},
    "close": {"effect": "write", "high_impact": True, "mock": {}},
    "purge": {"effect": "write", "mock": {}},
}
RULES = [
    {"name": "all", "then": "allow"},
    {"name": "<b>large</b>", "tools": ["refund"], "when": "args.cents > 1000", "then": "hold"},
    {"name": "no-purge", "tools": ["purge"], "then": "deny"},
]
ENFORCED = {"version": 1, "tools": TOOLS, "rules": RULES}
OBSERVED = ENFORCED | {"observe": {"agents": ["help*"], "until": "2200-01-01"}}


@pytest.fixture(scope="module")
def pilot(server, tmp_path_factory):
    """A cast whose agent has made a call of each kind while it was observed."""
    cast = Cast(new_tenant(), tmp_path_factory.mktemp("pilot"))
    agent = cast.agent
    cast.apply(OBSERVED)
    cast.small, cast.large, _ = (agent.call("refund", {"cents": cents}) for cents in (5, 2000, 3000))
    cast.closed, cast.purged = agent.call("close"), agent.call("purge")
    cast.enforced = cast.new_agent("other").call("refund", {"cents": 5})
    bring_up_to_date(cast.tenant, seconds=60)
    return cast


def signed_in(person):
    client = Client(HTTP_HOST="127.0.0.1")
    client.force_login(person.user)
    return client


def run(cast, *words):
    return secondkey(*words, "--tenant", cast.tenant)


@pytest.mark.parametrize(
    ("until", "read"),
    [
        ("2027-02-01", "2027-02-01T00:00:00+00:00"),
        ("2027-02-01 09:30", "2027-02-01T09:30:00+00:00"),
        ("2027-02-01T09:00+01:00", "2027-02-01T08:00:00+00:00"),
    ],
)
def test_until_is_in_utc_unless_it_has_an_offset(tmp_path, until, read):
    (path := tmp_path / "it.yaml").write_text(f"version: 1\nobserve:\n  agents: [a]\n  until: {until}\n")
    assert load(path).catalog.config.observe.until.isoformat() == read


@pytest.mark.parametrize(
    ("observe", "told"),
    [
        ({"agents": ["a"]}, "until"),
        ({"until": "2027-02-01"}, "agents"),
        ({"agents": [], "until": "2027-02-01"}, "agents"),
        ({"agents": ["a, b"], "until": "2027-02-01"}, "comma"),
        ({"agents": ["a"], "until": "9999-12-31"}, "out of range"),
        *(({"agents": ["a"], "until": bad}, "like 2027-02-01") for bad in ("14d", "01/02/2027", 2027, True)),
    ],
)
def test_a_bad_observe_is_refused(tmp_path, observe, told):
    with pytest.raises(BadFile, match=told):
        load(write_config(tmp_path, observe=observe))


def test_apply_says_what_is_switched_off_even_when_nothing_changes(pilot):
    done = run(pilot, "apply", str(pilot.folder / "secondkey.yaml"))
    assert (
        "Only observing help* (now helper) until 2200-01-01 00:00 UTC. Not enforced for them:\n"
        "  hold rules <b>large</b>\n  deny rules no-purge\n  high_impact on close\n"
        "  so they are also offered purge, which a rule always denies them\nNo changes"
    ) in done.stdout
    assert "observe.until: these agents go unguarded for" in done.stderr


def test_a_date_that_has_passed_applies_with_a_warning_and_no_banner(cast):
    report = cast.apply(ENFORCED | {"observe": {"agents": ["nobody"], "until": "2020-01-01"}})
    warnings = " ".join(report.warnings)
    assert "observing ended on 2020-01-01" in warnings
    assert "no agent matches nobody yet" in warnings
    assert (report.switched_off, "Only observing" in signed_in(cast.admin).get("/").text) == ([], False)


def test_doctor_warns(pilot, monkeypatch):
    monkeypatch.setattr(doctor, "_rung", lambda *_: ())
    [finding] = dict(doctor.examine(pilot.tenant))["Policy"]
    assert (finding.verdict, "deny rules no-purge" in finding.detail) == ("warning", True)


@pytest.mark.parametrize(
    "path", ["/", "/approvals/", "/runs/", "/audit/", "/insights/", "/catalog/", "/accounts/"]
)
def test_every_page_has_the_banner(pilot, path):
    assert "Only observing" in signed_in(pilot.admin).get(path, follow=True).text


def test_wherever_a_call_is_shown_it_says_so(pilot):
    get = signed_in(pilot.admin).get
    run_id = CallRecord.objects.get(id=pilot.large["id"]).run_id
    for path in ("/", f"/runs/{run_id}", f"/calls/{pilot.large['id']}"):
        assert "Only observed: would be held" in get(path).text
    for path in (f"/calls/{pilot.purged['id']}", f"/audit/calls/{pilot.purged['id']}/receipt"):
        assert "it would have been <b>denied</b> by" in get(path).text
    assert get("/audit/").text.count("<div>Only observed</div>") == 5
    assert "nly observed" not in get(f"/calls/{pilot.enforced['id']}").text
    assert "<b>large" not in get(f"/calls/{pilot.large['id']}").text + get("/insights/").text
    assert "Not while it is observed" in get(f"/settings/agents/{pilot.agent.row.id}/").text


def test_a_receipt_proves_that_it_was_only_observed(pilot):
    def doubts(call):
        proved = check_receipt(issue_receipt(pilot.tenant, call["id"]), sealing.public_keys())
        return [sentence for sentence in proved if "observed" in sentence]

    said = "The call was only observed, and nobody approved it. Enforced, it would have been"
    assert doubts(pilot.closed) == [f"{said} held by tool:high_impact."]
    assert (doubts(pilot.small), doubts(pilot.enforced)) == ([f"{said} allowed."], [])
    assert run(pilot, "audit", "verify").exit_code == 0


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("observed:*", 5),
        ("-observed:*", 1),
        ("observed:hold", 3),
        ("unenforced:no-purge", 1),
        ('unenforced:"tool:high_impact"', 1),
        ("approver:*", 0),
    ],
)
def test_search_finds_them(pilot, query, count):
    assert len(pilot.auditor.get("/audit/calls", q=query).json()["items"]) == count


def test_insights_counts_what_each_rule_would_have_done_and_no_approval(pilot):
    report = json.loads(run(pilot, "policy", "insights", "--json").stdout)
    seen = report["observed"]
    assert (seen["calls"], seen["held"], seen["denied"], seen["holds_a_day"]) == (5, 3, 1, 3)
    assert [(each["rule"], each["then"], each["calls"]) for each in seen["rules"]] == [
        ("<b>large</b>", "hold", 2),
        ("no-purge", "deny", 1),
        ("tool:high_impact", "hold", 1),
    ]
    assert [(each["held"], each["approved"]) for each in report["holds"]] == [(0, 0)]
    assert "would have held 3 (3.0 a day) and denied 1" in run(pilot, "policy", "insights").stdout


def test_the_daily_rate_is_over_the_time_that_was_observed(cast):
    now = timezone.now()
    cast.apply(OBSERVED)
    for cents in range(2000, 2008):
        cast.agent.call("refund", {"cents": cents})
    cast.apply(ENFORCED)
    bring_up_to_date(cast.tenant, seconds=60)
    for number, days in ((1, 6), (2, 2)):
        versions = CatalogVersion.objects.filter(tenant_id=cast.tenant, number=number)
        versions.update(applied_at=now - timedelta(days=days))

    records = CallRecord.objects.filter(tenant=cast.tenant)
    month, part = (observed_figures(records, cast.tenant, now - timedelta(days=days)) for days in (30, 4))
    assert (month.days, month.rules[0].a_day, part.days, part.holds_a_day) == (4, 2, 2, 4)


def test_the_try_page_says_both_answers(pilot):
    page = signed_in(pilot.admin).post("/catalog/try/", {"agent": "helper", "tool": "purge"}).text
    assert "It would run, only observed" in page
    assert "it would have been <b>denied</b> by" in page


def test_replay_lists_what_enforcing_or_a_tuned_rule_would_change(pilot, tmp_path):
    def changes(config, *options):
        done = run(pilot, "policy", "replay", str(write_config(tmp_path, **config)), "--json", *options)
        found = map(json.loads, done.stdout.splitlines())
        return sorted((each["before"]["outcome"], each["after"]["outcome"]) for each in found)

    enforcing = [("observed deny", "deny"), *[("observed hold", "hold")] * 3]
    assert (changes(OBSERVED), changes(ENFORCED), changes(OBSERVED, "--enforce")) == (
        [],
        enforcing,
        enforcing,
    )
    tuned = [RULES[0], RULES[1] | {"when": "args.cents > 2500"}, RULES[2]]
    assert changes(OBSERVED | {"rules": tuned}) == [("observed hold", "allow")]


def test_a_policy_test_judges_as_the_gate_would_and_says_why(tmp_path):
    def tested(*options, **case):
        case = {"name": "it", "tool": "close", "agent": {"name": "helper"}, "expect": "hold", **case}
        (path := tmp_path / "cases.json").write_text(json.dumps({"cases": [case]}))
        return secondkey(
            "policy", "test", str(path), "--config", str(write_config(tmp_path, **OBSERVED)), *options
        )

    assert "expected hold, got allow: only observed, and would be held by tool:high_impact" in tested().stdout
    assert "--enforce" in tested().stdout
    assert [each.exit_code for each in (tested("--enforce"), tested(now="2200-01-01"))] == [0, 0]
    assert tested(expect="allow").exit_code == 0


@pytest.mark.no_database
def test_an_admin_goes_from_the_banner_to_the_calls_on_a_phone(pilot):
    with (
        chromium() as browser,
        watched_page(browser, pilot.admin.user, viewport={"width": 390, "height": 844}) as page,
    ):
        page.goto("/")
        page.get_by_role("link", name="What they would have stopped").click()
        page.wait_for_selector("#observed")
        assert (serious_findings(page), overflows(page)) == ([], False)
        page.get_by_role("link", name="<b>large</b>").first.click()
        page.wait_for_selector(".audit-table")
        assert page.locator(".audit-table tbody tr").count() == 2
