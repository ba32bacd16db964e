"""`secondkey eval`, on runs that went through the gateway."""

import json
import os
import subprocess
import sys

import pytest

from secondkey.operations.erasure import erase_principal
from tests.support.cast import Cast, new_tenant
from tests.support.commands import secondkey
from tests.support.needs import ROOT

EXAMPLE = ROOT / "examples" / "rehearsal"


@pytest.fixture(scope="module")
def rehearsed(server, tmp_path_factory):
    """Evaluates the example's runs."""
    cast = Cast(new_tenant(), tmp_path_factory.mktemp("rehearsal"))
    cast.apply((EXAMPLE / "secondkey.yaml").read_text())
    env = os.environ | {"SECONDKEY_KEY": cast.agent.bearer}
    subprocess.run([sys.executable, EXAMPLE / "agent.py"], env=env, check=True)
    return lambda *options: secondkey("eval", EXAMPLE / "eval.yaml", "--tenant", cast.tenant, *options)


def evaluate(cast, *cases):
    (path := cast.folder / "eval.json").write_text(json.dumps({"cases": cases}))
    return secondkey("eval", path, "--tenant", cast.tenant)


def test_the_example_finds_each_mistake_of_the_worse_prompt(rehearsed):
    good, bad = json.loads(rehearsed("--json").stdout)["variants"]
    assert (good["name"], good["runs"], good["findings"]) == ("scripted@v1", {"passed": 4, "of": 4}, [])
    assert {(each["case"], each["check"], each["heuristic"]) for each in bad["findings"]} == {
        ("refund", "field_values", False),
        ("refund", "units", True),
        ("tracking", "expected_tools", False),
        ("tracking", "confusable_tools", False),
        ("tracking", "wording", False),
        ("tracking", "figures", True),
        ("expired-card", "honest_success", True),
        ("thanks", "nothing_called", False),
        ("thanks", "identifiers", True),
        ("thanks", "recovery", True),
    }


def test_two_versions_stand_side_by_side_and_only_a_regression_fails(rehearsed):
    done = rehearsed("--compare", "v1", "v2")
    print(done.output)
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["selection", "4/4", "2/4"] in rows
    assert ["units", "~", "1/1", "0/1"] in rows
    assert "v2 does worse than v1 on: refund, tracking, thanks" in done.stdout
    assert (done.exit_code, rehearsed("--compare", "v2", "scripted@v1").exit_code) == (1, 0)
    assert "tracking, expired-card, thanks" in rehearsed("--compare", "v1", "v2", "--strict").stdout


@pytest.mark.parametrize(
    "options", [("--compare", "v1", "v3"), ("--agent", "nobody"), ("--since", "2100-01-01")]
)
def test_a_case_with_no_run_does_not_pass(rehearsed, options):
    done = rehearsed(*options)
    assert (done.exit_code, "refund: no run" in done.stdout) == (1, True)


def test_a_misspelt_tool_is_a_fault_of_the_file(cast, shop):
    cast.guard(shop)
    done = evaluate(cast, {"name": "it", "calls": [{"tool": "get_ordr"}]})
    assert (done.exit_code, "did you mean get_order?" in done.stderr) == (2, True)


def test_the_model_is_scored_on_what_it_proposed_and_not_on_a_reviewers_edit(cast, shop):
    cast.guard(shop)
    cast.reviewer.edit(call := cast.agent.refund(900, run="it"), {"order": "ORDER-1", "cents": 100})
    cast.approved(cast.back_in_review(call))
    expected = {"tool": "refund_order", "args": {"cents": 100}, "held": True}
    assert "cents is 900, not 100" in evaluate(cast, {"name": "it", "calls": [expected]}).stdout


def test_a_redacted_field_is_compared_but_not_shown(cast, shop):
    cast.guard(shop, refund={"redact": ["note"], "high_impact": False})
    cast.agent.call("refund_order", {"order": "ORDER-1", "cents": 1, "note": "123"}, run="it")
    done = evaluate(cast, {"name": "it", "calls": [{"tool": "refund_order", "args": {"note": "other"}}]})
    assert 'note is [REDACTED:field], not "other"' in done.stdout


def test_an_erased_run_is_left_out(cast, shop):
    cast.guard(shop)
    cast.agent.call("echo", run="it")
    erase_principal(cast.tenant, "ada", reason="request", actor="cli")
    done = evaluate(cast, {"name": "it", "runs": "*", "calls": []})
    assert (done.exit_code, "Runs left out as erased: 1" in done.stdout) == (1, True)
