"""Every denial explains itself to auditors, whatever the model is told."""

import html
import json

import pytest
from django.utils.html import strip_tags

from audit.proof.verify import verify
from tests.audit.stories import found
from tests.support.commands import secondkey

ORDER = {"order": "ORDER-1", "cents": 500}
ON_REFUNDS = {"name": "it", "tools": ["refund_order"]}


def trace(client, call):
    return " ".join(html.unescape(strip_tags(client.get(f"/calls/{call['id']}").text)).split())


def denial_of(cast, call):
    return cast.events(call)[-1][1]["denial"]


def test_an_ownership_denial_shows_authorize_and_its_values_but_not_to_the_model(cast, shop, visitor):
    cast.guard(shop)
    others, absent = cast.agent.refund(order="ORDER-9"), cast.agent.refund(order="ORDER-0")
    assert (others["content"], others["error"]) == (absent["content"], absent["error"])
    assert '"ben"' not in json.dumps(others)

    text = trace(visitor(cast.auditor), others)
    assert 'authorize: resource.owner == principal.id principal.id"ada"resource.owner"ben"' in text
    assert text.index("Decision") < text.index("Where the time went") < text.index("Arguments")
    assert "resource.owner" not in trace(visitor(cast.reviewer), others)
    assert "found no such resource" in trace(visitor(cast.auditor), absent)
    assert set(found(cast.tenant, "decision:deny")) == {others["id"], absent["id"]}
    assert verify(cast.tenant).findings == []


def test_the_values_are_redacted_as_the_log_is(cast, shop):
    check = 'resource.owner == principal.id || args.note == "x" || principal.attributes.password == "x"'
    cast.guard(shop, refund={"redact": ["owner", "note"], "authorize": check})
    principal = {"id": "ada", "attributes": {"password": "Tr0ub4dor-and-3"}}
    call = cast.agent.call(
        "refund_order", {**ORDER, "order": "ORDER-9", "note": "private"}, on_behalf_of=principal
    )
    values = {read["path"]: json.loads(read["json"]) for read in denial_of(cast, call)["checks"][0]["reads"]}
    assert values.pop("principal.id") == "ada"
    assert [value[:9] for value in values.values()] == ["[REDACTED"] * 3


@pytest.mark.parametrize(
    ("changes", "envelope", "says", "is_by_name"),
    [
        (
            {"rules": [{**ON_REFUNDS, "when": "args.cents > 9", "then": "deny"}]},
            {},
            "Denied by the rule it. it: args.cents > 9 args.cents500",
            True,
        ),
        (
            {"rules": [{**ON_REFUNDS, "when": 'args.note == "x"', "then": "hold"}]},
            {},
            "Error: args.note is missing args.notenot there",
            True,
        ),
        ({"rules": [{**ON_REFUNDS, "then": "deny"}]}, {}, "always denied this tool, by the rule it.", True),
        (
            {"budgets": [{**ON_REFUNDS, "per": "agent", "amount": "args.cents", "limit": 400}]},
            {},
            "allows 400 for each agent. 0 is used or reserved, and this call needs 500.",
            True,
        ),
        (
            {"budgets": [{**ON_REFUNDS, "per": "agent", "amount": "0 - args.cents", "limit": 400}]},
            {},
            "could not count it. amount: 0 - args.cents Error: An amount must be",
            True,
        ),
        ({"toolsets": {"reads": ["get_*"]}}, {"run": "held"}, "not in the run's toolset, reads.", False),
    ],
)
def test_each_denial_gives_its_grounds_and_is_found(cast, shop, visitor, changes, envelope, says, is_by_name):
    cast.guard(shop, **changes)
    if envelope:
        cast.agent.request("PUT", "/runs/held", {"toolset": "reads"})
    call = cast.agent.refund(**envelope)
    assert says in trace(visitor(cast.auditor), call)
    assert found(cast.tenant, "decision:deny tool:refund_order") == [call["id"]]
    assert found(cast.tenant, "rule:it") == [call["id"]] * is_by_name
    receipt = cast.auditor.get(f"/audit/calls/{call['id']}/receipt").json()
    assert receipt["summary"]["decision"]["outcome"] == "deny"


def test_a_hidden_tool_is_a_denial_and_a_made_up_one_is_not(cast, shop):
    cast.guard(shop, rules=[{**ON_REFUNDS, "then": "deny"}])
    repeats = [cast.agent.refund() for _ in range(6)]
    assert {call["error"]["code"] for call in repeats} == {"unknown_tool", "repeated_call"}
    stranger = cast.new_agent("stranger", roles=["other"]).call("send", {})
    assert (
        denial_of(cast, stranger)["reason"]
        == "No allow rule covers this tool for this agent. Its roles: other."
    )
    cast.agent.call("made_up")
    assert (len(found(cast.tenant, "decision:deny")), len(found(cast.tenant, "rule:it"))) == (7, 6)


def test_allow_rules_that_did_not_match_are_shown_and_find_nothing(cast, shop, visitor):
    cast.guard(shop, rules=[{**ON_REFUNDS, "roles": ["other"], "when": "args.cents < 9", "then": "allow"}])
    call = cast.new_agent("stranger", roles=["other"]).refund()
    assert "No allow rule matched. it: args.cents < 9 args.cents500" in trace(visitor(cast.auditor), call)
    assert found(cast.tenant, "rule:it") == []


def test_a_freeze_says_who_set_it_and_a_withheld_result_is_not_kept(cast, shop):
    config = shop.config()["tools"]["list_my_orders"] | {
        "authorize_result": "size(result) == 99 && principal.id != ''"
    }
    cast.guard(shop, tools={"list_my_orders": config})
    [check] = denial_of(cast, cast.agent.call("list_my_orders"))["checks"]
    assert (check["name"], check["reads"]) == (
        "authorize_result",
        [{"path": "principal.id", "json": '"ada"'}],
    )

    assert (
        secondkey("freeze", "--tool", "send", "--reason", "An incident", "--tenant", cast.tenant).exit_code
        == 0
    )
    assert denial_of(cast, cast.agent.call("send", {}))["reason"] == "cli froze the tool send: An incident"
