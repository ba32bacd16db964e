import json

import pytest

from accounts.actions import set_secret
from audit.models import Event
from dispatch.catalog.in_force import current_catalog
from dispatch.catalog.problems import BadFile
from dispatch.configuring.apply import apply_file
from dispatch.models import CatalogVersion
from tests.support.catalogs import taking, write_config
from tests.support.waiting import at_once

LOOK = {"description": "Look.", "effect": "read", "mock": {}}
ALLOW = [{"name": "all", "then": "allow"}]
CONFIG = """\
version: 1
tools:
  greet:
    description: |
      Says héllo.
      Twice.
    effect: read
    python: greet.py
"""
SOURCE = 'def run(args, ctx):\n    return "héllo"\n'


@pytest.fixture
def apply(tenant, tmp_path):
    def run(*, dry_run=False, **sections):
        return apply_file(tenant, write_config(tmp_path, **sections), actor="user:ann", dry_run=dry_run)

    return run


def applied_events(tenant):
    return Event.objects.filter(tenant=tenant, kind="catalog.applied").order_by("id")


def test_it_stores_only_what_was_set_with_its_event(apply, tenant):
    report = apply(tools={"look": LOOK})
    version, event = CatalogVersion.objects.get(tenant=tenant), applied_events(tenant).get()
    assert json.loads(version.bundle)["config"] == {"version": 1, "tools": {"look": LOOK}}
    assert json.loads(event.payload) == {"catalog": report.hash, "number": 1, "changes": ["+ tool look"]}
    assert event.actor == version.applied_by == "user:ann"
    assert current_catalog(tenant).hash == report.hash


def test_the_same_content_a_dry_run_and_a_bad_file_change_nothing(apply, tenant):
    first = apply(tools={"look": LOOK})
    assert not apply(tools={"look": dict(reversed(LOOK.items()))}).changed
    assert [str(change) for change in apply(dry_run=True).changes] == ["- tool look"]
    with pytest.raises(BadFile):
        apply(tools={"other": LOOK, "bad": LOOK | {"authorize": "nonsense"}})
    assert current_catalog(tenant).hash == first.hash
    assert applied_events(tenant).count() == 1


def test_an_earlier_file_can_be_put_back(apply):
    first, _, again = apply(tools={"look": LOOK}), apply(), apply(tools={"look": LOOK})
    assert (again.hash, again.number) == (first.hash, 3)


def test_a_failing_audit_write_leaves_the_old_catalog(apply, tenant, monkeypatch):
    monkeypatch.setattr("dispatch.configuring.apply.record", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        apply(tools={"look": LOOK})
    assert current_catalog(tenant).tools == {}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_saved_on_windows_give_the_same_catalog(tenant, tmp_path, encoding, newline):
    hashes = []
    for saved_as in (("utf-8", None, "\n"), (encoding, None, newline)):
        (tmp_path / "s.yaml").write_text(CONFIG, *saved_as)
        (tmp_path / "greet.py").write_text(SOURCE, *saved_as)
        hashes.append(apply_file(tenant, tmp_path / "s.yaml", actor="cli").hash)
    assert hashes[0] == hashes[1]
    assert current_catalog(tenant).bundle.sources == {"greet": {"greet.py": SOURCE}}


def test_changes_show_old_and_new_values_and_source(apply, tmp_path):
    tool = {"effect": "read", "python": "greet.py"}
    (tmp_path / "greet.py").write_text(SOURCE)
    apply(tools={"greet": tool, "look": LOOK}, rules=ALLOW)
    (tmp_path / "greet.py").write_text(SOURCE.replace("héllo", "bye"))
    greet, rule = apply(tools={"greet": tool, "look": LOOK}, rules=[{"name": "all", "then": "deny"}]).changes
    assert str(greet) == "~ tool greet (source.greet.py)"
    assert '+    return "bye"' in greet.details
    assert (str(rule), rule.details) == ("~ rule all (then)", ('then: "allow" -> "deny"',))


@pytest.mark.parametrize(("distinct", "numbers"), [(True, [1, 2, 3, 4, 5, 6]), (False, [1])])
def test_simultaneous_applies_take_turns(tenant, tmp_path, distinct, numbers):
    def act(number):
        (folder := tmp_path / str(number)).mkdir()
        return apply_file(tenant, write_config(folder, tools={f"t{number * distinct}": LOOK}), actor="cli")

    assert sorted(report.number for report in at_once(6, act) if report.changed) == numbers
    assert [len(json.loads(event.payload)["changes"]) for event in applied_events(tenant)][1:] == [2] * (
        len(numbers) - 1
    )


def test_it_warns_of_a_secret_until_it_is_set(apply, tenant):
    credentials = {"shop": {"hosts": ["shop.example"], "secret": "SHOP"}}
    (warning,) = apply(credentials=credentials).warnings
    assert warning.endswith(f"secondkey secret set SHOP --tenant {tenant}")
    set_secret(tenant, "SHOP", "a-long-enough-value", actor="cli")
    assert apply(credentials=credentials).warnings == []


BOUNDED = {"type": "string", "maxLength": 80}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"description": " "}, "no description"),
        ({"input": {"properties": {"a": {"items": {"type": "string"}}}}}, "unbounded text in a[]"),
        (
            {"input": taking(isAdmin="boolean", user_id="integer", rolls="integer")},
            "chooses isAdmin, user_id;",
        ),
        (
            {"input": {"properties": {"sql_query": BOUNDED, "query": BOUNDED}}},
            "input: sql_query looks like raw",
        ),
        ({"input": {"properties": {"q": BOUNDED | {"description": "A shell command"}}}}, "raw SQL or shell"),
        ({"high_impact": True}, "as a read it is still retried"),
    ],
)
def test_it_warns_of_a_weak_contract(apply, keys, message):
    (warning,) = apply(tools={"look": LOOK | keys}, rules=ALLOW, dry_run=True).warnings
    assert message in warning


def test_a_tight_contract_draws_no_warning(apply):
    properties = {"user_id": BOUNDED, "command": {"type": "string", "enum": ["start"]}}
    tool = LOOK | {"input": {"properties": properties, "required": ["user_id"]}}
    tool["authorize"] = "args.user_id == principal.id"
    assert apply(tools={"look": tool}, rules=ALLOW).warnings == []


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([], "no rule allows look"),
        ([*ALLOW, {"name": "r", "tools": ["x_*"], "then": "allow"}], "no tool matches x_*"),
        ([*ALLOW, {"name": "r", "when": "args.n > 1", "then": "deny"}], "test has(args.n)"),
        (
            [*ALLOW, {"name": "r", "when": '"untrustd" in run.labels', "then": "allow"}],
            "did you mean untrusted?",
        ),
    ],
)
def test_it_warns_of_policy_that_will_not_do_what_it_seems_to(apply, rules, message):
    tool = LOOK | {"labels": ["untrusted"], "input": {"properties": {"n": {"type": "integer"}}}}
    (warning,) = apply(tools={"look": tool}, rules=rules, dry_run=True).warnings
    assert message in warning


def test_it_estimates_each_toolsets_prompt(apply):
    tools = {"short": LOOK, "long": LOOK | {"description": "word " * 800}}
    whole, small = apply(tools=tools, toolsets={"small": ["s*"]}).prompt_costs
    assert (whole.tools, small.toolset, small.tools) == (2, "small", 1)
    assert small.tokens < 50
    assert 800 < whole.tokens < 1200
