"""`secondkey policy test`."""

import json
import os
import subprocess

import pytest

from tests.support.commands import secondkey
from tests.support.needs import ROOT
from tests.support.processes import SECONDKEY

pytestmark = pytest.mark.no_database

EXAMPLE = ROOT / "examples" / "rehearsal"
DEFAULTS = {
    "agent": {"roles": ["support"]},
    "principal": "ada",
    "tool": "refund_order",
    "resource": {"owner": "ada"},
}


@pytest.fixture
def trying(tmp_path):
    def run(*options, rules="", budget=None, **case):
        config = (EXAMPLE / "secondkey.yaml").read_text().replace("rules:\n", f"rules:\n  {rules}\n")
        config = config.replace("get_invoice:\n", "get_invoice:\n    labels: [untrusted]\n")
        config += f"budgets: [{json.dumps(budget)}]" if budget else ""
        (tmp_path / "secondkey.yaml").write_text(config)
        case = {"name": "it", "args": {"order": "ORD-1", "cents": 100}, "expect": "allow", **case}
        (tmp_path / "cases.json").write_text(json.dumps({"defaults": DEFAULTS, "cases": [case]}, indent=1))
        return secondkey("policy", "test", tmp_path / "cases.json", *options)

    return run


def test_the_example_passes_and_leaves_no_data(tmp_path):
    env = os.environ | {"SECONDKEY_DATA": str(tmp_path / "data")}
    done = subprocess.run(
        [*SECONDKEY, "policy", "test"], cwd=EXAMPLE, env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (0, "5 passed, 0 failed\n", [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_failure_names_its_line_and_rules_however_the_file_was_saved(tmp_path, encoding):
    text = (EXAMPLE / "policy.test.yaml").read_text().replace("cents: 50000", "cents: 60000")
    (path := tmp_path / "cases.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    done = secondkey("policy", "test", path, "--config", EXAMPLE / "secondkey.yaml")
    assert done.exit_code == 1
    assert done.stdout.splitlines() == [
        "FAIL a refund of $500 needs nobody",
        f"  {path}:9: cases[0]: expected allow, got hold: large-refunds (1 of finance)",
        "    support (allow): matched",
        "    large-refunds (hold): matched",
        "",
        "4 passed, 1 failed",
    ]


@pytest.mark.parametrize(
    ("case", "told"),
    [
        ({"resource": None}, "the case gives none"),
        ({"resource": None, "expect": "deny"}, "the case gives none"),
        ({"by": ["large-refunds"]}, "but not by large-refunds"),
        ({"args": {"order": "A", "cents": 60000}, "expect": "hold", "holds": []}, "got [large-refunds]"),
        ({"args": {"order": "A"}}, "(invalid_arguments)"),
        ({"agent": {"roles": ["intern"]}}, "got deny: no rule allows it"),
        ({"rules": "- {name: vip, when: principal.attributes.vip, then: hold}"}, "vip cannot be judged"),
    ],
)
def test_a_case_fails_with_its_cause(trying, case, told):
    done = trying(**case)
    assert (done.exit_code, told in done.stdout) == (1, True), done.output


@pytest.mark.parametrize(
    ("case", "told"),
    [
        ({"tool": "refund_ordr", "expect": "deny"}, "did you mean refund_order?"),
        ({"by": ["suport"]}, "did you mean support?"),
        ({"expct": "deny"}, "did you mean expect?"),
        ({"expect": "maybe"}, "cases[0].expect"),
        ({"now": "soon"}, "cases[0].now"),
        ({"args": {"cents": 2**70}}, "cases[0].args"),
        ({"rules": "- {name: bad, when: 'args.', then: deny}"}, "secondkey.yaml:"),
    ],
)
def test_a_faulty_file_is_no_failed_case(trying, case, told):
    done = trying(**case)
    assert (done.exit_code, told in done.stderr) == (2, True), done.output


@pytest.mark.parametrize("text", ["", "cases: []", "[1]", "cases: [1]", "cases: {"])
def test_a_file_with_no_cases_does_not_pass(tmp_path, text):
    (tmp_path / "cases.yaml").write_text(text)
    assert secondkey("policy", "test", tmp_path / "cases.yaml").exit_code == 2


def test_a_case_sets_the_time_the_run_and_the_principal(trying):
    when = 'now.getHours() < 6 && "untrusted" in run.labels && principal.attributes.plan == "free"'
    given = {
        "rules": f"- {{name: night, when: '{when}', then: deny}}",
        "run": {"labels": ["untrusted"]},
        "principal": {"id": "ada", "attributes": {"plan": "free"}},
    }
    assert trying(**given, now="2026-10-31T03:00", expect="deny", by=["night"]).exit_code == 0
    assert trying(**given, now="2026-10-31T09:00Z", expect="allow").exit_code == 0


def test_budgets_are_judged(trying):
    cap = {"name": "cap", "per": "run", "tools": ["refund_order"], "amount": "args.cents", "limit": 100}
    large = {"order": "A", "cents": 5000}
    assert trying(budget=cap).exit_code == 0
    assert "expected allow, got deny: budget:cap" in trying(budget=cap, args=large).stdout
    assert trying(budget=cap, used={"cap": 1}, expect="deny", by=["budget:cap"]).exit_code == 0
    assert (
        trying(budget=cap | {"then": "hold"}, args=large, expect="hold", holds=["budget:cap"]).exit_code == 0
    )
    assert "could not count" in trying(budget=cap | {"amount": "-args.cents"}).stdout
    calls = {"name": "few", "per": "run", "measure": "calls", "limit": 5}
    assert [trying(budget=calls, run={"calls": count}).exit_code for count in (5, 6)] == [0, 1]


def test_a_misspelt_budget_or_label_is_a_fault_of_the_case(trying):
    assert "no budget named cap" in trying(used={"cap": 1}).stderr
    assert "did you mean untrusted?" in trying(run={"labels": ["untrustd"]}).stderr


def test_arguments_are_repaired_as_a_real_calls_are(trying):
    assert trying(args={"order": "A", "cents": "60000"}, expect="hold").exit_code == 0


def test_a_shadow_rule_decides_only_when_asked(trying):
    rules = "- {name: stop, then: deny, shadow: true}"
    assert trying(rules=rules, by=["stop"]).exit_code == 0
    assert trying("--shadow", rules=rules, expect="deny", by=["stop"]).exit_code == 0


def test_rules_that_no_case_matches_are_named(trying):
    assert trying().stdout.splitlines()[0].endswith("secondkey.yaml: large-refunds")
