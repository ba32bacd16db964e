"""A service's own trial mode, through the whole gateway."""

import json

import pytest
from django.test import Client

from audit.proof.checking import check_receipt
from dispatch.calls.second_look import look_again
from dispatch.kinds.http import dry_runs
from dispatch.models import Call
from tests.support.descriptions import secondkey
from tests.support.waiting import eventually


class Service:
    """Keeps one item. `meanwhile` runs after each trial."""

    def __init__(self, upstream):
        self.upstream, self.item = upstream, {"owner": "ada", "size": 1, "revision": 1, "note": ""}
        self.honours, self.trial_answer, self.meanwhile, self.trials = True, None, lambda: None, []
        upstream.routes["GET /item"] = lambda _: (200, self.item)
        upstream.routes["PATCH /item"] = upstream.routes["DELETE /item"] = self.write

    def write(self, seen):
        changed = self.item | json.loads(seen.body or "{}") | {"revision": self.item["revision"] + 1}
        is_trial = "dryRun=All" in seen.target
        if changed["size"] < 0:
            return 422, {"message": "size must be positive"}
        if not (is_trial and self.honours):
            self.item = changed
        if is_trial:
            self.trials.append(seen)
            self.meanwhile()
        return self.trial_answer if is_trial and self.trial_answer else (200, changed)


@pytest.fixture
def service(upstream):
    return Service(upstream)


@pytest.fixture
def guard(cast, upstream):
    def apply(method="PATCH", rules=(), **inspect):
        url = f"{upstream.url}/item"
        inspect = {"url": url, "dry_run": {"query": {"dryRun": "All"}}, **inspect}
        tool = {
            "effect": "write",
            "high_impact": True,
            "authorize": "resource.owner == principal.id",
            "input": {"type": "object", "additionalProperties": True},
            "http": {
                "method": method,
                "url": url,
                "headers": {"X-Idempotency-Key": "mine"},
                "inspect": inspect,
            },
        }
        cast.apply({"version": 1, "tools": {"it": tool}, "rules": [{"name": "all", "then": "allow"}, *rules]})

    apply()
    return apply


def test_its_answer_is_the_after_and_it_has_no_idempotency_key(cast, guard, service):
    call = cast.agent.call("it", {"size": 3})
    preview = cast.reviewer.approval(call)["preview"]
    assert (preview["before"], preview["after"]) == (service.item, service.item | {"size": 3, "revision": 2})
    assert (service.item["size"], "inferred" in preview) == (1, False)

    assert (cast.approved(call)["status"], service.item["size"], len(service.trials)) == ("succeeded", 3, 2)
    assert [name for each in service.trials for name in each.headers if "idempotency" in name.lower()] == []


def test_none_is_sent_for_a_call_that_is_denied(cast, guard, service):
    guard(rules=[{"name": "small", "when": "args.size > resource.size * 10", "then": "deny"}])
    codes = [
        cast.agent.call("it", {"size": size}, on_behalf_of=who)["error"]["code"]
        for size, who in ((2, "ben"), (11, "ada"))
    ]
    assert (codes, service.trials) == (["not_found_or_forbidden", "forbidden"], [])


def test_none_is_sent_for_a_delete(cast, guard, service, upstream):
    guard("DELETE")
    preview = cast.reviewer.approval(cast.agent.call("it"))["preview"]
    assert (preview["before"], preview["after"]) == (service.item, None)
    assert {each.method for each in upstream.seen} == {"GET"}


def test_an_argument_cannot_switch_it_off(cast, upstream, service):
    inspect = {"url": f"{upstream.url}/item", "dry_run": {"query": {"dryRun": "All"}}}
    http = {"method": "PATCH", "url": f"{upstream.url}/item", "query": "args", "inspect": inspect}
    tool = {"effect": "write", "input": {"additionalProperties": True}, "http": http}
    cast.apply({"version": 1, "tools": {"it": tool}, "rules": [{"name": "all", "then": "allow"}]})
    assert "set by the tool itself" in cast.agent.call("it", {"DRYRUN": ""})["content"]
    assert {each.method for each in upstream.seen} == {"GET"}


def test_a_refused_trial_tells_the_model_why_and_troubles_no_reviewer(cast, guard, service):
    call = cast.agent.call("it", {"size": -1})
    assert (call["status"], "size must be positive" in call["content"]) == ("failed", True)


@pytest.mark.parametrize("answer", [None, (200, {"ok": True}), (204, b""), (500, {})])
def test_a_trial_that_takes_effect_quarantines_the_tool(cast, guard, service, answer):
    service.honours, service.trial_answer = False, answer

    call = cast.agent.call("it", {"size": 3})
    look_again(call["id"])
    again = cast.agent.call("it", {"size": 4})

    assert (call["status"], call["error"]["code"]) == ("unknown", "dry_run_took_effect")
    assert (again["error"]["code"], service.item["size"], len(service.trials)) == ("quarantined", 3, 1)
    (event,) = [payload for kind, payload in cast.events() if kind == "tool.quarantined"]
    assert event["diff"].endswith("took effect on: size, revision") or event["diff"].endswith(
        "revision, size"
    )

    service.honours, service.trial_answer = True, None
    assert "is released" in secondkey("tools", "release", "it", "--tenant", cast.tenant).stdout
    assert cast.agent.call("it", {"size": 5})["status"] == "pending_approval"
    assert secondkey("audit", "verify", "--tenant", cast.tenant).exit_code == 0


def test_someone_elses_write_at_that_moment_is_not_blamed_on_it(cast, guard, service):
    def once():
        service.item, service.meanwhile = service.item | {"note": "theirs", "revision": 2}, lambda: None

    service.meanwhile = once
    preview = cast.reviewer.approval(cast.agent.call("it", {"size": 3}))["preview"]
    assert (preview["before"]["note"], preview["after"]["size"], len(service.trials)) == ("theirs", 3, 2)


def test_a_trial_that_cannot_be_checked_is_not_called_harmless(cast, guard, service, upstream, monkeypatch):
    monkeypatch.setattr(dry_runs, "PAUSE_SECONDS", 0)
    service.meanwhile = lambda: upstream.routes.update({"GET /item": (503, {})})
    call = cast.agent.call("it", {"size": 3})
    assert (call["status"], call["error"]["code"], len(service.trials)) == ("unknown", "dry_run_unchecked", 1)


def test_what_the_server_makes_afresh_may_move_if_it_is_volatile(cast, guard, service):
    guard(volatile=["after.stamp"])
    write, stamps = service.write, iter(range(9))
    service.upstream.routes["PATCH /item"] = lambda seen: (200, write(seen)[1] | {"stamp": next(stamps)})
    assert cast.approved(cast.agent.call("it", {"size": 3}))["status"] == "succeeded"


def test_opening_the_page_repeats_no_trial_and_a_reviewer_may_ask_for_one(cast, guard, service):
    call, client = cast.agent.call("it", {"size": 3}), Client(headers={"host": "127.0.0.1"})
    client.force_login(cast.reviewer.user)
    page = f"/approvals/{call['id']}"
    eventually(lambda: "The preview is current" in client.get(page).text)
    service.item = service.item | {"size": 2, "revision": 5}
    eventually(lambda: "Out of date" in client.get(page).text)
    assert len(service.trials) == 1

    client.post(f"{page}/preview")
    eventually(lambda: cast.reviewer.approval(call)["preview"]["before"]["size"] == 2)
    assert "call.outdated" in dict(cast.events(call))
    assert cast.approved(cast.agent.now(call))["status"] == "succeeded"


def test_a_trial_that_takes_effect_before_a_retry_leaves_the_call_unknown(cast, guard, service, upstream):
    def turn_the_write_away(seen):
        if "dryRun" in seen.target:
            return service.write(seen)
        service.honours = False
        return 429, {}

    upstream.routes["PATCH /item"] = turn_the_write_away
    call = cast.approved(cast.agent.call("it", {"size": 3}))

    assert (call["status"], call["error"]["code"]) == ("unknown", "dry_run_took_effect")


@pytest.mark.parametrize("after_the_vote", [False, True])
def test_whoever_settles_a_trial_sees_what_it_changed(cast, guard, service, after_the_vote):
    service.honours = after_the_vote
    call = cast.agent.call("it", {"size": 3})
    if after_the_vote:
        service.honours = False
        cast.approved(call)
    look_again(call["id"])

    row = Call.objects.get(id=call["id"])
    sizes = [each["resource"]["size"] for each in (row.inspection, row.second_look["inspection"])]
    assert (row.status, sizes, bool(row.resource_key)) == ("unknown", [1, 3], True)
    receipt = cast.auditor.get(f"/audit/calls/{call['id']}/receipt").json()
    assert check_receipt(receipt, [receipt["key"]])
