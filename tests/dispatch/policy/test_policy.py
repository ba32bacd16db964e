"""The judge, which is a pure function."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accounts.models import User
from dispatch.catalog.in_force import Catalog
from dispatch.catalog.schema.document import Bundle
from dispatch.policy import digest
from dispatch.policy.effect import Effect
from dispatch.policy.facts import Facts
from dispatch.policy.judge import AskReviewers, Deny, NeedsInspection, Start, judge
from dispatch.policy.state import Round, Standing, State

pytestmark = pytest.mark.no_database

AGENT = {"name": "helper", "roles": ["support"]}
RUN = {"name": "r", "labels": [], "calls": 1}
EFFECT = Effect(arguments={"cents": 100}, principal=None, tool_version="1")
ALLOW, DENY, HOLD = ({"then": then} for then in ("allow", "deny", "hold"))


def tool(rules, budgets=(), **keys):
    named = [{"name": f"rule-{number}", **rule} for number, rule in enumerate(rules)]
    tools = {"pay": {"effect": "write", "external": True, **keys}}
    return Catalog(
        Bundle(config={"version": 1, "tools": tools, "rules": named, "budgets": list(budgets)})
    ).tools["pay"]


def verdict(rules, *, inspected=True, variables=None, state=None, budgets=(), **keys):
    it = tool(rules, budgets, **keys)
    known = {"args": {"cents": 100}, "run": RUN, "now": "2026-01-02T03:04:05Z", **(variables or {})}
    facts = Facts(tool=it.facts, agent=AGENT, version="1" if inspected else None, **known)
    return judge(replace(it.policy, inspects=True), facts, EFFECT if inspected else None, state or State())


def outcome(rules, **given):
    return {Deny: "deny", AskReviewers: "hold", Start: "allow", NeedsInspection: "open"}[
        type(verdict(rules, **given))
    ]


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

    assert outcome([ALLOW | on_resource, DENY | on_resource], inspected=False) == "open"
    assert outcome([ALLOW | on_resource, DENY], inspected=False) == "deny"
    assert outcome([ALLOW | on_resource], variables={"resource": {"open": False}}) == "deny"


def test_an_agent_is_offered_only_what_could_be_allowed():
    offered = [
        tool(rules).policy.could_allow(AGENT, "2026-01-02T03:04:05Z")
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


PEOPLE = [
    User(name=name, roles=["reviewer"], groups=groups, principal_ids=[])
    for name, groups in (("ada", ["finance"]), ("fin", ["finance"]), ("law", ["legal"]), ("any", []))
]
ADA = {"principal": {"id": "ada", "attributes": {}, "locale": ""}}
APPROVERS = st.sampled_from(["principal", {}, {"count": 2}, {"group": "finance"}, {"group": "legal"}])
WHEN = st.sampled_from([None, None, "false", "args.cents > 5", "args.x"])
RESTRICTION = st.fixed_dictionaries(
    {"then": st.sampled_from(["hold", "hold", "hold", "deny"]), "when": WHEN, "approvers": APPROVERS},
    optional={"require": st.just(["comment"]), "grantable": st.just(60)},
)
BUDGET = st.fixed_dictionaries(
    {"limit": st.sampled_from([50, 500]), "then": st.sampled_from(["hold", "deny"]), "approvers": APPROVERS}
).map(lambda terms: {"name": "money", "per": "run", "amount": "args.cents", **terms})


def approved_by(people, effect=EFFECT, state="approved"):
    subject, salts = (
        {"tenant": "t", "call": "c", "round": 1, "agent": "helper", "tool": "pay"},
        {"arguments": "00"},
    )
    hashed = digest.hash_of(digest.bound(subject, effect, salts))
    votes = [SimpleNamespace(user=user, approve=True, met=[]) for user in people]
    shown = Round(
        subject=subject, state=state, digest=hashed, salts=salts, effect=effect, holds=[], votes=votes
    )
    return State(round=shown)


def ways_through(rules, **given):
    """Each set of votes or grants under which the call starts."""
    states = {"alone": State(), "granted": State(grants=[(f"rule-{n}", PEOPLE[1]) for n in range(9)])}
    for people in (each for size in range(1, 5) for each in combinations(PEOPLE, size)):
        states[" ".join(user.name for user in people)] = approved_by(people)
    return {
        way for way, state in states.items() if outcome(rules, variables=ADA, state=state, **given) == "allow"
    }


@given(st.lists(RESTRICTION, max_size=2), RESTRICTION, BUDGET, st.booleans())
def test_adding_a_restriction_never_lets_more_through(restrictions, added, budget, high_impact):
    rules = [ALLOW, *restrictions]
    before = ways_through(rules, high_impact=high_impact)

    assert ways_through([*rules, added], high_impact=high_impact) <= before
    assert ways_through(rules, budgets=[budget], high_impact=high_impact) <= before
    assert ways_through(rules, high_impact=True) <= before


def test_votes_start_only_the_effect_that_was_shown_and_only_once():
    def cause(state):
        return getattr(verdict([ALLOW, HOLD], state=state), "cause", "started")

    other = replace(EFFECT, arguments={"cents": 1})
    forged = State(round=replace(approved_by(PEOPLE, other).round, effect=EFFECT))

    assert [cause(approved_by(PEOPLE)), cause(approved_by([]))] == ["started", "reopened"]
    assert {cause(approved_by(PEOPLE, other)), cause(approved_by(PEOPLE, state="used")), cause(forged)} == {
        "changed"
    }


@pytest.mark.parametrize(
    "name", [name for name, value in vars(Standing()).items() if isinstance(value, bool)]
)
def test_no_vote_outweighs_a_loss_of_standing(name):
    lost = replace(Standing(), **{name: not getattr(Standing(), name)})

    assert outcome([ALLOW, HOLD], state=replace(approved_by(PEOPLE), standing=lost)) == "deny"


def test_a_denial_for_too_many_items_names_the_limit():
    many = {"args": {"items": [0] * 10_001}}
    rule = {**DENY, "when": "args.items.exists(item, item == 1)"}
    budget = {"name": "items", "per": "run", "amount": "size(args.items.filter(item, item == 1))", "limit": 5}

    for denial in (
        verdict([ALLOW, rule], variables=many),
        verdict([ALLOW], variables=many, budgets=[budget]),
    ):
        assert "the limit of 10,000 steps" in denial.ending.message
    assert outcome([ALLOW, {**rule, "shadow": True}], variables=many) == "allow"
