import pytest
from click.testing import CliRunner
from django.utils import timezone
from django.utils.html import strip_tags

from audit.models import CallRecord
from dispatch.models import Call
from secondkey.cli.freeze import freeze
from secondkey.dashboard.charts import charts
from tests.support.waiting import eventually

LARGE = {"name": "large", "tools": ["refund_order"], "when": "args.cents > 1000", "then": "hold"}


def words(response):
    return " ".join(strip_tags(response.text).split())


def test_a_calls_page_has_each_rules_outcome_and_what_the_model_received(cast, shop, visitor):
    cast.guard(shop, rules=[LARGE])
    call = cast.approved(cast.agent.refund())
    text = words(visitor(cast.auditor).get(f"/calls/{call['id']}"))
    assert "supportallowMatched" in text.replace(" ", "")
    assert "largeholdDidnotmatch" in text.replace(" ", "")
    assert call["content"].replace('"', "&quot;") in text
    assert all(phase in text for phase in ("Policy", "Human wait", "Queue", "Inspection", "Tool"))
    assert "Sandbox start" not in text


@pytest.mark.parametrize(
    ("kind", "label"),
    [
        ({"python": "tool.py", "sandbox": {"isolation": "none"}}, "No isolation"),
        ({"external": True}, "Not enforced by the gateway"),
    ],
)
def test_a_call_that_nothing_confines_is_labelled_wherever_it_is_shown(cast, visitor, kind, label):
    tools = {"loose": {"effect": "write", "high_impact": True, **kind}}
    config = {"version": 1, "tools": tools, "rules": [{"name": "all", "then": "allow"}]}
    cast.apply(config, {"tool.py": "def run(args, ctx): return 1"})
    call, client = Call.objects.get(id=cast.agent.call("loose")["id"]), visitor(cast.reviewer)
    for path in ("/", "/approvals/", f"/approvals/{call.id}", f"/calls/{call.id}", f"/runs/{call.run_id}"):
        assert label in client.get(path).text, path
    assert ("Not in a container" in client.get("/").text) == ("python" in kind)


def test_the_charts_count_calls_errors_and_latency(cast, shop):
    cast.guard(shop)
    calls = [cast.agent.call("echo", {"n": n}) for n in range(3)] + [cast.agent.call("no_such_tool")]
    records = CallRecord.objects.filter(tenant=cast.tenant)
    eventually(lambda: records.filter(status__in=["succeeded", "invalid"]).count() == 4)
    for call, took in zip(calls, (100, 400, 2000), strict=False):
        records.filter(id=call["id"]).update(run_ms=took, queue_ms=0)
    rate, errors, latency = charts(cast.tenant, timezone.now())
    assert rate.legend == [("succeeded", "good", "3"), ("other", "plain", "1")]
    assert errors.legend == [("model", "plain", "1")]
    assert [float(figure.split()[0]) for *_, figure in latency.legend] == pytest.approx([400, 2], rel=0.03)


def test_empty_pages_say_what_to_do_next(cast, visitor):
    client = visitor(cast.admin)
    for path in ("/", *(f"/catalog/{tab}" for tab in ("", "rules/", "budgets/", "versions/", "try/"))):
        assert "secondkey init" in client.get(path).text
    assert "then: hold" in client.get("/approvals/").text


def test_a_version_shows_what_it_changed(cast, shop, visitor):
    cast.guard(shop, rules=[LARGE])
    cast.guard(shop, rules=[LARGE | {"when": "args.cents > 5"}])
    text = words(visitor(cast.auditor).get("/catalog/versions/2"))
    assert "Rule large changed when args.cents &gt; 1000 → args.cents &gt; 5" in text
    assert "Tool " not in text


def test_a_call_is_tried_against_what_is_left_of_a_budget(cast, shop, visitor):
    cast.guard(shop, budgets=[{"name": "once", "per": "agent", "measure": "calls", "limit": 1}])
    client, trial = visitor(cast.auditor), {"agent": cast.agent.row.name, "tool": "echo"}
    assert "It would run" in words(client.post("/catalog/try/", trial))
    cast.agent.call("echo")
    assert "This would exceed the budget once" in words(client.post("/catalog/try/", trial))
    assert "No tool gives the label pii" in words(client.post("/catalog/try/", trial | {"labels": "pii"}))


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        ({}, "It depends on the resource"),
        ({"resource": '{"owner": "ada"}'}, "It would wait for approval hold"),
        ({"resource": '{"owner": "ben"}'}, "It would be denied"),
        ({"resource": "{}"}, "It would be denied"),
        ({"tool": "echo"}, "It would run"),
        ({"arguments": '{"cents": 5}'}, "Its arguments are invalid"),
        ({"tool": "send", "arguments": '{"text": "[REDACTED:secret]"}'}, "holds a redaction marker"),
        ({"arguments": '{"a": 1, "a": 2}'}, "See what policy would say"),
    ],
)
def test_a_call_is_tried_against_policy_and_nothing_runs(cast, shop, visitor, given, verdict):
    cast.guard(shop, rules=[LARGE])
    trial = {"agent": cast.agent.row.name, "tool": "refund_order", "principal": "ada"}
    trial |= {"arguments": '{"order": "ORDER-1", "cents": 5000}', **given}
    assert verdict in words(visitor(cast.auditor).post("/catalog/try/", trial))
    assert shop.requests == []
    assert not Call.objects.filter(tenant_id=cast.tenant).exists()


def test_a_refusal_in_a_view_becomes_a_page(cast, visitor):
    response = visitor(cast.reviewer).post("/freezes/set", {"scope": "tool", "target": "<b>"})
    assert response.status_code == 404
    assert "no tool named &#x27;&lt;b&gt;&#x27;" in response.text


@pytest.mark.parametrize("zone", ["../../etc/passwd", "Europe", "", "x" * 300, "%00"])
def test_a_zone_that_does_not_exist_means_utc(cast, visitor, zone):
    cast.apply({"version": 1})
    client = visitor(cast.auditor)
    client.cookies["zone"] = zone
    assert "UTC</time>" in client.get("/catalog/").text


def test_the_command_freezes_lists_and_lifts(cast, shop):
    def command(*arguments):
        return CliRunner().invoke(freeze, ["--tenant", cast.tenant, *arguments])

    cast.guard(shop)
    command("--tool", "echo", "--reason", "a leak")
    assert cast.agent.call("echo")["error"]["code"] == "frozen"
    assert "Frozen: tool echo, by cli" in command().output
    assert command("--lift").exit_code == command("--writes", "--tool", "echo").exit_code == 2
    assert command("--tool", "echo", "--lift").output == "Nothing is frozen.\n"
    assert cast.agent.call("echo", {"again": True})["status"] == "succeeded"


def test_the_count_of_waiting_calls_leads_reviewers_to_the_queue(cast, visitor):
    assert 'href="/waiting"' in visitor(cast.reviewer).get("/").text
    assert visitor(cast.reviewer).get("/waiting").url == "/approvals/"
    assert visitor(cast.auditor).get("/waiting").url == "/?outcome=held"


def test_a_version_shows_which_secret_a_credential_now_names(cast, visitor):
    for name in ("OLD_TOKEN", "NEW_TOKEN"):
        credential = {"hosts": ["shop.example"], "header": "Authorization", "secret": name}
        cast.apply({"version": 1, "credentials": {"shop": credential}})
    assert "secret OLD_TOKEN → NEW_TOKEN" in words(visitor(cast.auditor).get("/catalog/versions/2"))
