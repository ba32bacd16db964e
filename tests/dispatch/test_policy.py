"""Policy as a pure function."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatch.catalog import Catalog
from dispatch.config.document import Bundle
from dispatch.policy import could_allow, decide

pytestmark = pytest.mark.no_database

AGENT = {"name": "helper", "roles": ["support"]}
ALLOW, DENY, HOLD = ({"then": then} for then in ("allow", "deny", "hold"))


def tool(rules, **keys):
    named = [{"name": f"rule-{number}", **rule} for number, rule in enumerate(rules)]
    tools = {"pay": {"effect": "write", "external": True, **keys}}
    return Catalog(Bundle(config={"version": 1, "tools": tools, "rules": named})).tools["pay"]


def outcome(rules, *, inspected=True, variables=None, **keys):
    known = {"args": {"cents": 100}, "agent": AGENT, **(variables or {})}
    return decide(tool(rules, **keys), known, inspected=inspected).outcome


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([], "deny"),
        ([ALLOW], "allow"),
        ([HOLD], "deny"),
        ([ALLOW, HOLD], "hold"),
        ([ALLOW, HOLD, DENY], "deny"),
        ([{**ALLOW, "roles": ["sales"]}], "deny"),
        ([{**ALLOW, "roles": []}], "deny"),
        ([{**ALLOW, "roles": ["sales", "support"], "agents": ["help*"], "tools": ["p*"]}], "allow"),
        ([{**ALLOW, "roles": ["support"], "agents": ["other"]}], "deny"),
        ([{**ALLOW, "when": "args.cents > 100"}], "deny"),
        ([ALLOW, {**DENY, "when": "args.cents > 100"}], "allow"),
        ([ALLOW, {**DENY, "shadow": True}, {**HOLD, "shadow": True}], "allow"),
        ([{**ALLOW, "shadow": True}], "deny"),
        ([ALLOW, {**DENY, "shadow": True, "when": "args.missing"}], "allow"),
    ],
)
def test_a_call_needs_an_allow_and_no_deny(rules, expected):
    assert outcome(rules) == expected


@pytest.mark.parametrize("then", ["allow", "deny", "hold"])
@pytest.mark.parametrize(
    "broken", ["args.missing > 1", "args.cents", "args.cents / 0 == 1", 'principal.id == "x"']
)
def test_a_rule_that_errors_denies(then, broken):
    assert outcome([ALLOW, {"then": then, "when": broken}]) == "deny"


def test_a_high_impact_tool_is_held_but_never_widened():
    assert (outcome([ALLOW], high_impact=True), outcome([], high_impact=True)) == ("hold", "deny")


def test_before_the_inspection_only_a_certain_denial_counts():
    on_resource = {"when": "resource.open"}

    assert outcome([ALLOW | on_resource, DENY | on_resource], inspected=False) == "allow"
    assert outcome([ALLOW | on_resource, DENY], inspected=False) == "deny"
    assert outcome([ALLOW | on_resource], variables={"resource": {"open": False}}) == "deny"


def test_an_agent_is_offered_only_what_could_be_allowed():
    offered = [
        could_allow(tool(rules), AGENT)
        for rules in ([HOLD], [ALLOW, DENY], [ALLOW, DENY | {"when": "false"}])
    ]

    assert offered == [False, False, True]


RULES = st.lists(
    st.fixed_dictionaries(
        {
            "then": st.sampled_from(["allow", "deny", "hold"]),
            "when": st.sampled_from([None, "true", "false", "args.x"]),
        }
    ),
    max_size=5,
)


@given(RULES.flatmap(lambda rules: st.tuples(st.just(rules), st.permutations(rules))))
def test_order_never_matters_and_a_hold_never_widens(pair):
    rules, shuffled = pair

    assert outcome(rules) == outcome(shuffled)
    assert outcome([*rules, HOLD]) == ("deny" if outcome(rules) == "deny" else "hold")


def test_a_hold_that_asks_the_principal_denies_when_there_is_none():
    rules = [ALLOW, {**HOLD, "approvers": "principal"}]

    assert [outcome(rules, variables=known) for known in ({"principal": {"id": "ada"}}, {})] == [
        "hold",
        "deny",
    ]
