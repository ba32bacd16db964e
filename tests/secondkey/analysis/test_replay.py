"""A draft over recorded calls."""

import json
import sys

import pytest

from dispatch.catalog.in_force import current_catalog
from dispatch.models import Call, Run
from secondkey.analysis import replay
from secondkey.analysis.drafts import load_draft
from secondkey.operations.erasure import erase_principal
from tests.support.commands import secondkey
from tests.support.pausing import lose_worker

ORDINARY = {"high_impact": False}
LARGE = {"name": "large", "tools": ["refund_order"], "when": "args.cents > 1000", "then": "hold"}
RICH = {"name": "rich", "tools": ["refund_order"], "when": "resource.total_cents > 1000", "then": "deny"}


@pytest.fixture
def replaying(cast, shop, tmp_path):
    """For each call listed under a draft of the shop: its change, or why it cannot be judged."""
    cast.guard(shop, refund=ORDINARY)

    def run(*options, config=None, **changes):
        (path := tmp_path / "draft.json").write_text(
            json.dumps(config or shop.config(**{"refund": ORDINARY} | changes))
        )
        run.done = secondkey("policy", "replay", path, "--json", "--tenant", cast.tenant, *options)
        return {
            each["call"]: each.get("unjudged") or (each["before"]["outcome"], each["after"]["outcome"])
            for each in map(json.loads, run.done.stdout.splitlines())
        }

    return run


def test_the_catalog_in_force_changes_nothing(cast, shop, replaying):
    toolsets = {"reads": ["get_*"]}
    cast.guard(shop, refund=ORDINARY, rules=[LARGE], toolsets=toolsets)
    cast.agent.request("PUT", "/runs/narrow", {"toolset": "reads"})
    calls = [
        cast.agent.refund(),
        cast.agent.refund(5000),
        cast.agent.refund(order="ORDER-9"),
        cast.agent.refund(order="ORDER-404"),
        cast.agent.refund(-1),
        cast.agent.refund(run="narrow"),
        cast.agent.call("echo", "{"),
        cast.agent.call("no_such_tool"),
        cast.new_agent("intern", roles=[]).refund(),
    ]
    assert replaying("--check", rules=[LARGE], toolsets=toolsets) == {}
    assert replaying.done.exit_code == 0
    assert f"{len(calls)} stay the same" in replaying.done.stderr


def test_each_decision_that_would_change_is_listed_and_nothing_runs(cast, shop, replaying, monkeypatch):
    monkeypatch.setattr(replay, "BATCH", 2)
    ids = [cast.agent.refund(cents)["id"] for cents in (2000, 500, 3000, 4000, 600)]
    sent = len(shop.requests)
    assert list(replaying("--check", rules=[LARGE]).items()) == [
        (ids[n], ("allow", "hold")) for n in (3, 2, 0)
    ]
    assert "3  allow -> hold" in replaying.done.stderr
    assert (replaying.done.exit_code, len(shop.requests)) == (1, sent)
    assert (cast.events()[-1][0], current_catalog(cast.tenant).config.rules[1:]) == ("policy.replayed", [])


def test_rules_read_the_resource_as_it_was(cast, shop, replaying):
    _, second = cast.agent.refund(100), cast.agent.refund(200)
    again = {**RICH, "when": "resource.refunded_cents > 0"}
    assert replaying(rules=[again]) == {second["id"]: ("allow", "deny")}


def test_an_edited_call_is_judged_as_the_model_proposed_it(cast, shop, replaying):
    cast.guard(shop)
    cast.reviewer.edit(call := cast.agent.refund(5000), {"order": "ORDER-1", "cents": 100})
    cast.back_in_review(call)
    assert replaying(rules=[{**LARGE, "then": "deny"}]) == {call["id"]: ("hold", "deny")}


def test_other_approvers_are_a_change_and_another_name_is_not(cast, shop, replaying):
    cast.guard(shop, refund=ORDINARY, rules=[LARGE])
    held = cast.agent.refund(5000)
    assert replaying(rules=[{**LARGE, "name": "renamed"}]) == {}
    assert replaying(rules=[{**LARGE, "approvers": {"count": 2}}]) == {held["id"]: ("hold", "hold")}


def test_a_call_that_was_never_inspected_is_judged_only_if_the_resource_does_not_matter(
    cast, shop, replaying
):
    cast.guard(shop, refund=ORDINARY, rules=[{**LARGE, "then": "deny"}])
    denied = cast.agent.refund(5000)
    assert replaying() == {denied["id"]: "never_inspected"}
    assert replaying(refund={**ORDINARY, "authorize": "true"}) == {denied["id"]: ("deny", "allow")}


def test_a_tool_that_is_gone_or_looks_elsewhere_cannot_be_judged(cast, shop, replaying):
    refund, echo = cast.agent.refund(), cast.agent.call("echo")
    config = shop.config(refund=ORDINARY, rules=[RICH])
    del config["tools"]["echo"]
    config["tools"]["refund_order"]["http"]["inspect"]["url"] += "/v2"
    assert replaying(config=config) == {refund["id"]: "tool_changed", echo["id"]: "tool_gone"}


def test_a_tighter_schema_and_a_wider_role_show(cast, shop, replaying):
    echo, stranger = cast.agent.call("echo", {"a": 1}), cast.new_agent("intern", roles=[]).call("send")
    config = shop.config(rules=[{"name": "all", "then": "allow"}])
    config["tools"]["echo"]["input"] = {"type": "object"}
    assert replaying(config=config) == {echo["id"]: ("allow", "invalid"), stranger["id"]: ("deny", "allow")}


def test_an_erased_call_cannot_be_judged(cast, replaying):
    call = cast.agent.refund()
    erase_principal(cast.tenant, "ada", reason="request", actor="cli")
    assert Call.objects.get(id=call["id"]).arguments is None
    assert replaying(rules=[LARGE]) == {call["id"]: "erased"}


def test_shadow_rules_count_when_asked(cast, replaying):
    call, rules = cast.agent.refund(5000), [{**LARGE, "shadow": True}]
    assert replaying(rules=rules) == {}
    assert replaying("--shadow", rules=rules) == {call["id"]: ("allow", "hold")}


def test_only_this_tenants_calls_since_then_are_read(cast, outsiders, shop, replaying):
    outsiders.guard(shop, refund=ORDINARY)
    outsiders.agent.refund(5000)
    assert replaying(rules=[LARGE]) == {}
    cast.agent.refund(5000)
    assert replaying("--since", "2100-01-01", rules=[LARGE]) == {}
    assert (replaying("--since", "soon"), replaying.done.exit_code) == ({}, 2)


CAP = {"name": "cap", "per": "agent", "tools": ["refund_order"], "amount": "args.cents", "limit": 300}
TAINTED = {"name": "tainted", "tools": ["send"], "when": '"untrusted" in run.labels', "then": "hold"}


@pytest.mark.parametrize("then", ["deny", "hold"])
def test_removing_or_loosening_a_budget_shows_the_calls_that_it_stopped(cast, shop, replaying, then):
    cap = {**CAP, "then": then}
    cast.guard(shop, refund=ORDINARY, budgets=[cap])
    _, stopped = cast.agent.refund(200), cast.agent.refund(150)
    freed = {stopped["id"]: (then, "allow")}
    for same in (cap, {**cap, "name": "renamed"}, {**cap, "limit": 349}):
        assert (replaying("--check", budgets=[same]), replaying.done.exit_code) == ({}, 0)
    assert (replaying("--check"), replaying.done.exit_code) == (freed, 1)
    for change in (
        {"limit": 350},
        {"window": "1ms"},
        {"when": "args.cents > 160"},
        {"tools": ["send"], "amount": "1"},
    ):
        assert replaying(budgets=[cap | change]) == freed


def test_a_call_that_a_budget_stopped_before_its_inspection(cast, shop, replaying):
    once = {"name": "once", "per": "agent", "measure": "calls", "limit": 1}
    cast.guard(shop, refund=ORDINARY, budgets=[once])
    _, denied = cast.agent.refund(100), cast.agent.refund(200)
    assert replaying(budgets=[once], rules=[LARGE]) == {}
    assert replaying("--check") == {denied["id"]: "never_inspected"}
    assert replaying.done.exit_code == 1


def test_a_call_that_was_never_inspected_stays_the_same_under_the_same_policy(cast, replaying):
    cast.agent.request("PUT", "/runs/short", {"budgets": {"calls": 1}})
    _, stopped = cast.agent.refund(100, run="short"), cast.agent.refund(200, run="short")
    assert stopped["error"]["code"] == "budget_exhausted"
    assert (replaying("--check"), replaying.done.exit_code) == ({}, 0)
    assert replaying(rules=[RICH])[stopped["id"]] == "never_inspected"


def test_a_tighter_budget_shows_the_calls_that_it_would_have_stopped(cast, shop, replaying):
    cast.guard(shop, refund=ORDINARY, budgets=[CAP])
    _, second = cast.agent.refund(200), cast.agent.refund(100)
    assert replaying(budgets=[{**CAP, "limit": 299}]) == {second["id"]: ("allow", "deny")}
    assert json.loads(replaying.done.stdout)["after"]["cause"] == "budget:cap"


def test_a_new_budget_is_counted_from_the_recorded_calls(cast, replaying):
    ids = [cast.agent.refund(cents, run=run)["id"] for cents, run in ((200, "a"), (101, "a"), (301, "b"))]
    assert replaying(budgets=[{**CAP, "limit": 602}]) == {}
    assert replaying(budgets=[{**CAP, "per": "run"}]) == dict.fromkeys(ids[1:], ("allow", "deny"))
    few = {"name": "few", "per": "tenant", "measure": "calls", "limit": 2, "window": "1h", "then": "hold"}
    assert replaying(budgets=[few]) == {ids[2]: ("allow", "hold")}


def test_a_new_budget_counts_a_hooks_unreported_call(cast, replaying):
    tools, rules = {"shell": {"effect": "write", "external": "hook"}}, [{"name": "all", "then": "allow"}]
    cast.apply({"version": 1, "tools": tools, "rules": rules})
    first = cast.agent.call("shell")
    cast.agent.post(f"/calls/{first['id']}/claim")
    lose_worker(first)
    assert cast.agent.outcome(first)["status"] == "unreported"
    second = cast.agent.call("shell")
    cast.agent.post(f"/calls/{second['id']}/claim")

    once = {"name": "once", "per": "agent", "tools": ["shell"], "amount": "1", "limit": 1}
    assert replaying(tools=tools, rules=rules, budgets=[once]) == {second["id"]: ("allow", "deny")}


def test_a_new_budget_of_turns_is_counted_from_the_recorded_turns(cast, replaying):
    for number in range(3):
        cast.agent.turn([("echo", {"n": number})], run="chat", turn=number)
    found = replaying(budgets=[{"name": "few", "per": "run", "measure": "turns", "limit": 2}])
    assert found == {Call.objects.filter(tenant_id=cast.tenant).latest("id").id: ("allow", "deny")}


def test_check_fails_on_a_call_that_cannot_be_judged(cast, replaying):
    call = cast.agent.call("echo")
    size = {"name": "size", "per": "agent", "measure": "result_bytes", "limit": 10**6}
    assert replaying("--check", budgets=[size]) == {call["id"]: "usage_unknown"}
    assert replaying.done.exit_code == 1
    assert replaying("--check", budgets=[{**size, "per": "run"}]) == {}


def labelled(shop, *tools):
    config = shop.config(refund=ORDINARY, rules=[TAINTED])
    for name in tools:
        config["tools"][name]["labels"] = ["untrusted"]
    return config


@pytest.mark.parametrize("where", [{"run": "chat"}, {}])
def test_a_run_carries_the_labels_that_the_draft_would_have_given(cast, shop, replaying, where):
    cast.apply(labelled(shop, "echo", "get_order"))
    cast.agent.call("send", {"n": 1}, **where)
    cast.agent.call("echo", **where)
    held = cast.agent.call("send", {"n": 2}, **where)
    assert replaying(config=labelled(shop, "echo")) == {}
    assert replaying("--check", config=labelled(shop, "get_order")) == {held["id"]: ("hold", "allow")}
    assert replaying.done.exit_code == 1

    cast.apply(labelled(shop, "get_order"))
    cast.agent.call("echo", run="later")
    passed = cast.agent.call("send", {"n": 3}, run="later")
    assert replaying(config=labelled(shop, "echo")) == {passed["id"]: ("allow", "hold")}


def test_a_label_from_another_run_is_not_assumed_to_stay(cast, shop, replaying):
    cast.apply(labelled(shop, "echo", "get_order"))
    cast.agent.request("PUT", "/runs/resumed", {})
    Run.objects.filter(tenant_id=cast.tenant).update(labels=["untrusted"])
    held = cast.agent.call("send", run="resumed")
    assert replaying(config=labelled(shop, "echo", "get_order")) == {}
    assert replaying(config=labelled(shop, "echo")) == {held["id"]: "labels_unknown"}


def test_a_call_whose_toolset_changes_is_not_passed(cast, shop, replaying):
    cast.guard(shop, refund=ORDINARY, toolsets={"reads": ["echo"]})
    cast.agent.request("PUT", "/runs/narrow", {"toolset": "reads"})
    outside, _ = cast.agent.call("send", run="narrow"), cast.agent.call("send")
    assert replaying(toolsets={"reads": ["echo", "send"]}) == {outside["id"]: "toolset_changed"}


def test_it_says_that_rate_limits_are_not_replayed(replaying):
    replaying(rate_limits=[{"requests": 5}])
    assert "changes rate limits" in replaying.done.stderr


def test_a_pasted_draft_touches_no_file_that_it_names(cast, tmp_path):
    applied = {"effect": "read", "python": "kept.py"}
    server, pins = {"command": ["it"]}, {"tools": [{"name": "status", "inputSchema": {"type": "object"}}]}
    files = {"kept.py": "def run(args, ctx): return 1", "git.tools.json": json.dumps(pins)}
    cast.apply({"version": 1, "tools": {"kept": applied}, "mcp_servers": {"git": server}}, files)
    named = str(tmp_path / "named-by-the-draft")
    mounts = [{"source": named, "target": "/data"}]
    tools = {
        "kept": applied,
        "code": {"effect": "read", "python": named, "sandbox": {"mounts": mounts}},
        "canned": {"effect": "read", "mock": {"recording": named}},
    }
    draft = {"version": 1, "tools": tools, "credentials": {"shop": {"hosts": ["127.0.0.1:1"], "ca": named}}}
    mounted = {"sandbox": {"mounts": mounts}}
    draft["mcp_servers"] = {
        "new": {"command": ["it"], "pins": named},
        "git": {**server, **mounted, "pins": named, "tools": {"status": mounted}},
    }
    touched = []

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in ("open", "stat", "lstat", "scandir"):
            touched.extend(
                str(each) for each in frame.f_locals.values() if isinstance(each, str | type(tmp_path))
            )

    current = current_catalog(cast.tenant)
    sys.setprofile(watch)
    try:
        loaded = load_draft(named, json.dumps(draft).encode(), current)
        (tmp_path / "control").exists()
    finally:
        sys.setprofile(None)
    assert str(tmp_path / "control") in touched
    assert named not in touched
    assert set(loaded.catalog.tools) == {*tools, "status"}
    assert loaded.catalog.bundle.sources["kept"] == {"kept.py": "def run(args, ctx): return 1"}
