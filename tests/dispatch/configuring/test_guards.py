"""Guards that would guard nothing are refused by `apply`, and stored catalogs that have them still run."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from dispatch.catalog.in_force import current_catalog
from dispatch.catalog.problems import BadFile, is_near_miss
from dispatch.catalog.schema.document import Config
from dispatch.configuring.load import load
from dispatch.models import CatalogVersion
from dispatch.values.units import DAY
from secondkey.analysis.insights.periods import start_of
from secondkey.operations import doctor, erasure
from secondkey_common.errors import Malformed
from tests.support.commands import secondkey

FILE = """\
version: 1
{top}
tools:
  inbox: {{effect: read, labels: [untrusted], mock: {{}}}}
  pay:
    effect: write
    mock: {{}}
    {tool}
    input:
      properties:
        cents: {{type: integer}}
        field: {{{field}}}
      required: [cents]
rules:
  - {{name: staff, roles: [billing], then: allow}}
  - name: guard
    then: {then}
    {rule}
budgets:
  - {{name: cap, per: run, measure: calls, limit: 9, {budget}}}
"""
LINES = {"top": 2, "tool": 8, "field": 12, "rule": 18, "budget": 20}


def text(**parts):
    return FILE.format(**dict.fromkeys(LINES, "") | {"then": "deny"} | parts)


@pytest.fixture
def loaded(tmp_path):
    def run(agents=None, **parts):
        (tmp_path / "s.yaml").write_text(text(**parts))
        return load(tmp_path / "s.yaml", agents)

    return run


@pytest.fixture
def refusal(loaded):
    """The one fault of the file, which must be on the line of the part that is given first."""

    def run(agents=None, **parts):
        with pytest.raises(BadFile) as refused:
            loaded(agents, **parts)
        (problem,) = refused.value.problems
        assert f"s.yaml:{LINES[next(iter(parts))]}: " in problem
        return problem

    return run


@pytest.mark.no_database
@pytest.mark.parametrize(
    ("part", "written", "cause"),
    [
        ("rule", "when: ! (args.cents < 100)", "takes a leading ! for a tag"),
        ("rule", "when: ! 'args.cents < 100'", "takes a leading ! for a tag"),
        ("rule", "when: &shared ! (args.cents < 100)", "takes a leading ! for a tag"),
        ("rule", "when: !<!> (args.cents < 100)", "takes a leading ! for a tag"),
        ("rule", "when: ! >-\n      args.cents < 100", "takes a leading ! for a tag"),
        ("rule", "roles: ! [billing]", "takes a leading ! for a tag"),
        ("rule", "tools: [! pay]", "takes a leading ! for a tag"),
        ("rule", "! tools: [pay]", "takes a leading ! for a tag"),
        ("rule", "!not tools: [pay]", "the tag !not is not supported"),
        ("tool", "authorize: ! (args.cents > 5)", "takes a leading ! for a tag"),
        ("top", "retention: !!null 90d", "would drop this value"),
        ("top", "retention: 30", "it needs a unit"),
        ("top", "retention: 7776000", "it needs a unit"),
        ("top", "retention: 23h", "at least 1d"),
        ("top", "retention: 6m", "at least 1d"),
        ("top", "retention: 6M", "write 6m for minutes or 6mo for months"),
        ("budget", "window: 1M", "M is ambiguous"),
        ("budget", "window: 30", "it needs a unit"),
        ("top", "rate_limits: [{requests: 5, window: 1}]", "it needs a unit"),
        ("budget", "then: hold, escalate: {after: 4, group: leads}", "it needs a unit"),
        ("field", "type: string, maximum: 5", "maximum applies only to numbers"),
        ("field", "type: [integer, 'null'], pattern: a", "nothing of type integer or null"),
        ("field", "type: array, allOf: [{maxLength: 5}]", "maxLength applies only to strings"),
        ("rule", "expires: 1 M", "M is ambiguous"),
        ("rule", "escalate: {after: 1.5M, group: leads}", "M is ambiguous"),
        ("tool", "timeout: 2M", "M is ambiguous"),
        ("top", "rate_limits: [{requests: 5, window: 1M}]", "M is ambiguous"),
        ("field", "maximun: 5", "did you mean maximum?"),
        ("field", "max: 5", "did you mean maximum?"),
        ("field", "max_length: 5", "did you mean maxLength?"),
        ("field", "Pattern: a", "did you mean pattern?"),
        ("field", "tpye: string", "did you mean type?"),
        ("field", "items: {anyOf: [{enmu: [a]}]}", "field.items.anyOf[0].enmu"),
        ("field", "additionalProps: false", "did you mean additionalProperties?"),
        ("field", "properties: {payee: {}}, required: [paye]", "payee stays optional"),
        ("tool", "output: {requierd: [id]}", "did you mean required?"),
        ("field", "type: string, enum: [01234, 1.10]", "put '...' around text"),
        ("field", "type: integer, enum: ['1', '2']", "no value can match it"),
        ("field", "type: string, maxLength: 2, enum: [euro]", "cannot meet maxLength: 2"),
        ("field", "type: string, const: true", "no value can match it"),
        ("field", "enum: []", "it is empty"),
        ("field", "type: string, not: {enum: [root, 0]}", "0 cannot meet type: string"),
        ("rule", "tools: ['pya*']", "no tool matches pya*"),
        ("budget", "tools: [pay, 'wire_*']", "no tool matches wire_*"),
        ("rule", "when: tool.name.startsWith('pya')", "is true of no tool"),
        ("rule", "when: '\"untrsted\" in run.labels'", "did you mean untrusted?"),
        ("rule", "when: run.labels.exists(each, each == 'pii')", "no tool gives the label pii"),
        ("rule", "when: \"['untrusted', 'pii'].exists(it, it in run.labels)\"", "gives the label pii"),
        ("budget", "when: '\"pii\" in run.labels'", "no tool gives the label pii"),
        ("tool", "authorize: '!(\"pii\" in run.labels)'", "no tool gives the label pii"),
        ("tool", "labels: [untrustd]", "nothing reads the label untrustd"),
        ("tool", "labels: ['untrusted, pii']", "read as one label"),
        ("rule", "roles: [biling]", "did you mean billing?"),
        ("rule", "roles: [Billing]", "did you mean billing?"),
        ("rule", "when: '\"biling\" in agent.roles'", "did you mean billing?"),
        ("rule", "roles: [\u2018temp\u2019]", "are part of the name"),
        ("rule", "roles: ['temp, guest']", "read as one role"),
        ("rule", "roles: [temp, temp billing]", "put a comma between two"),
        ("rule", "roles: ['temp*']", "roles take no globs"),
        ("rule", "roles: [cafe\u0301]", "combining accent"),
        ("rule", "agents: [\u201cbot-*\u201d]", "are part of the name"),
        ("rule", "agents: [bot one]", "cannot be an agent's name"),
        ("top", "rate_limits: [{requests: 5, agents: ['a, b']}]", "read as one agent"),
        ("top", "rate_limits: [{requests: 5, agents: []}]", "matches nothing"),
    ],
)
def test_a_guard_that_guards_nothing_is_refused_with_its_line(refusal, part, written, cause):
    assert cause in refusal(**{part: written})


@pytest.mark.no_database
@pytest.mark.parametrize(
    "parts",
    [
        {"rule": "when: '!(run.calls < 100)'"},
        {"rule": "message: Stop ! Now"},
        {"field": "type: string, enum: [!!str 01234, '1.10']"},
        {"field": "type: [string, 'null'], enum: [a, null]"},
        {"field": "example: 5, nullable: true, note: mine, cost: 3, unit: kg, x-maximun: 5"},
        {"field": "properties: {maximun: {default: {tpye: 1}}}"},
        {"field": "maximun: 5, type: string, enum: [1]", "tool": "imported: true"},
        {"rule": "roles: [nobody-yet, qa, pa]"},
        {"rule": "roles: [billings]", "top": "roles: [billing, billings]"},
        {"rule": "tools: ['wire_*']", "then": "allow"},
        {"rule": "when: run.labels.exists(each, each == 'verified')", "then": "allow"},
    ],
)
def test_what_was_meant_still_applies(loaded, parts):
    assert "pay" in loaded(**parts).catalog.tools


@pytest.mark.no_database
def test_an_exception_to_an_allow_rule_is_a_guard_too(refusal):
    assert "label pii" in refusal(rule="when: '!(\"pii\" in run.labels)'", then="allow")
    assert "no tool is named pya" in refusal(rule="when: '!(tool.name in [\"pya\"])'", then="allow")


@pytest.mark.no_database
def test_other_unknown_words_and_partly_impossible_enums_are_pointed_out(loaded):
    found = [each.message for each in loaded(field="type: string, enum: [a, 1], unit: kg").warnings]
    assert found == [
        "unit is not JSON Schema, so it checks nothing",
        "1 cannot meet type: string; put '...' around text",
    ]


@pytest.mark.no_database
def test_a_list_of_roles_admits_no_other(refusal):
    assert "temp is not listed under roles" in refusal(rule="roles: [temp]", top="roles: [billing]")


@pytest.mark.no_database
def test_roles_and_agents_are_compared_with_those_that_exist(loaded, refusal):
    agents = {"batch-1": ["intern", "tier1", "tier2"]}
    assert "did you mean intern?" in refusal(agents, rule="roles: [itnern]")
    assert "did you mean intern?" in refusal(agents, rule="roles: [itnern]", top="roles: [billing, itnern]")
    for pattern in ("btach-*", "Batch-*", "bach-1"):
        limit = f"rate_limits: [{{requests: 5, agents: ['{pattern}']}}]"
        assert "did you mean batch-1?" in refusal(agents, top=limit)
    assert loaded(agents, rule="roles: [tier1, tier2]").warnings == []
    (later,) = loaded(agents, rule="agents: [batch-2]").warnings
    assert later.message == "no agent matches batch-2 yet"


def test_apply_knows_the_tenants_agents(cast):
    cast.new_agent("new", roles=["trainee"])
    with pytest.raises(BadFile, match="did you mean trainee"):
        cast.apply(text(rule="roles: [traniee]"))


@pytest.mark.no_database
def test_a_near_miss_is_one_slip():
    assert all(is_near_miss("admin", each) for each in ("Admin", "admn", "admins", "amdin", "admim", "dmin"))
    assert not any(is_near_miss("admin", each) for each in ("admin", "adm", "sysadmin", "amdni", ""))


def test_months_and_years_are_durations_everywhere(cast):
    assert [Config(version=1, retention=each).retention / DAY for each in ("6mo", "1y")] == [180, 365]
    assert round((timezone.now() - start_of("2mo")) / timedelta(days=1)) == 60
    with pytest.raises(Malformed, match="6M is ambiguous"):
        start_of("6M")
    add = ("agent", "add", "short-lived", "--tenant", cast.tenant, "--expires")
    assert "M is ambiguous" in secondkey(*add, "6M").stderr
    assert secondkey(*add, "6mo").exit_code == 0


def test_a_stored_catalog_that_would_now_be_refused_runs_and_erases_nothing(cast, monkeypatch):
    field = {"type": "string", "enum": [1], "maximun": 5}
    config = {
        "version": 1,
        "retention": 7.0,
        "tools": {"look": {"effect": "read", "input": {"properties": {"a": field}}, "mock": {"result": 1}}},
        "rules": [
            {"name": "all", "then": "allow"},
            {"name": "idle", "tools": ["lok*"], "roles": ["a, b"], "then": "deny"},
        ],
    }
    CatalogVersion.objects.create(tenant_id=cast.tenant, number=1, bundle=json.dumps({"config": config}))
    (finding,) = doctor._retention(current_catalog(cast.tenant))
    assert "nothing is erased" in finding.detail
    call = cast.agent.call("look")
    assert call["status"] == "succeeded"
    later = timezone.now() + timedelta(days=2)
    monkeypatch.setattr(erasure.timezone, "now", lambda: later)
    erasure.tick()
    assert erasure.Call.objects.get(id=call["id"]).arguments == "{}"
