import re

from approvals import queue
from approvals.review import NEARBY
from secondkey.operations.erasure import erase_principal
from tests.support.statements import statements
from tests.support.waiting import eventually

CARD = "card-ending-7731"


def hold(tool, name="careful", **terms):
    return {"name": name, "tools": [tool], "then": "hold", **terms}


def listed(client, **query):
    return re.findall(r'<tr id="(call_\w+)"', client.get("/approvals/", query).text)


def vote(client, call, **more):
    return client.post(f"/approvals/{call['id']}/approve", {"digest": call["approval"]["digest"], **more})


def test_the_queue_is_filtered_by_words_rule_and_whose_it_is(cast, shop, visitor):
    cast.guard(shop, rules=[hold("send", approvers={"group": "legal"})])
    refund, send = cast.agent.refund()["id"], cast.agent.call("send", on_behalf_of="ben")["id"]
    client = visitor(cast.reviewer)
    assert listed(client) == [refund, send]
    assert listed(client, mine="on") == listed(client, q="REFUND") == [refund]
    assert listed(client, rule="careful") == listed(client, q="ben") == [send]
    assert listed(client, q="%\0", after="²", shown="\0") == []


def test_the_search_finds_what_a_row_shows_and_nothing_that_it_hides(cast, shop, visitor):
    cast.guard(shop, rules=[hold("send")], refund={"redact": ["note"]})
    refund = cast.agent.call("refund_order", {"order": "ORDER-1", "cents": 123_4, "note": CARD})["id"]
    send, client = cast.agent.call("send", {"to": "Zoë", "text": "Dear\nمرحبا"})["id"], visitor(cast.reviewer)  # noqa: RUF001
    for words in ("order-1", "$12.34", "ORDER-1 refund", "high impact", refund):
        assert listed(client, q=words) == [refund]
    assert listed(client, q='to: "zoë"') == [send]
    assert listed(client, q=CARD) == []
    assert 'class="unseen"' not in client.get("/approvals/").text


def test_the_queue_sorts_by_time_left_and_a_call_that_comes_back_keeps_its_place(cast, shop, visitor):
    cast.guard(shop, rules=[hold("send", expires="10m")])
    refund, send, client = cast.agent.refund(), cast.agent.call("send"), visitor(cast.reviewer)
    shop.change_order("ORDER-1", refunded_cents=700)
    vote(client, refund)
    assert cast.back_in_review(refund)["status"] == "pending_approval"
    assert listed(client) == [refund["id"], send["id"]]
    assert listed(client, sort="left") == [send["id"], refund["id"]]


def test_opening_a_call_shows_the_resource_as_it_is_and_never_makes_it_stale(cast, shop, visitor):
    cast.guard(shop)
    call, client = cast.agent.refund(), visitor(cast.reviewer)
    for cents in range(701, 706):
        shop.change_order("ORDER-1", refunded_cents=cents)
        client.get(f"/approvals/{call['id']}")
        eventually(lambda: cast.reviewer.approval(call)["preview"]["before"] == {"refunded_cents": cents})  # noqa: B023
    digest = cast.reviewer.approval(call)["digest"]
    eventually(lambda: "The preview is current" in client.get(f"/approvals/{call['id']}").text)
    vote(client, call, digest=digest)
    assert cast.agent.outcome(call)["status"] == "succeeded"


def test_an_outage_on_opening_is_said_and_costs_nothing(cast, shop, visitor):
    cast.guard(shop, refund={"retries": 0})
    call, client = cast.agent.refund(), visitor(cast.reviewer)
    shop.fail_next("GET", 503)
    client.get(f"/approvals/{call['id']}")
    eventually(lambda: "may be out of date" in client.get(f"/approvals/{call['id']}?checked").text)
    assert cast.approved(call)["status"] == "succeeded"


def test_a_write_that_has_just_run_is_warned_of_and_a_rejected_one_is_not(cast, shop, visitor):
    cast.guard(shop, rules=[hold("send")])
    client = visitor(cast.reviewer)
    cast.reviewer.reject(cast.agent.call("send", {"n": 1}, run="a"))
    second = cast.agent.call("send", {"n": 1}, run="b")
    assert 'id="overlap"' not in client.get(f"/approvals/{second['id']}").text
    cast.approved(second)
    assert "Duplicate." in client.get(f"/approvals/{cast.agent.call('send', {'n': 1}, run='c')['id']}").text
    cast.approved(cast.agent.refund(1))
    assert "Same resource." in client.get(f"/approvals/{cast.agent.refund(2)['id']}").text


def test_the_queue_has_pages_and_no_query_for_each_row(cast, shop, visitor, monkeypatch):
    cast.guard(shop)
    client, calls, counts = visitor(cast.reviewer), [], []
    for cents in (1, 2, 3):
        calls.append(cast.agent.refund(cents)["id"])
        with statements("MainThread") as queries:
            listed(client)
        counts.append(len(queries))
    assert counts[1] == counts[2]
    monkeypatch.setattr(queue, "PAGE", 2)
    after = re.search(r"\?after=(\w+)", client.get("/approvals/").text)[1]
    assert (listed(client), listed(client, after=after)) == (calls[:2], calls[2:])


def test_the_page_says_why_you_cannot_vote(cast, shop, visitor):
    cast.guard(shop, rules=[hold("refund_order", approvers={"group": "finance"})])
    call = cast.agent.refund()
    for person, reason in (
        (cast.reviewer, "needs approval from finance"),
        (cast.admin, "reviewer role"),
        (cast.new_person("ada", groups=["finance"]), "on your behalf"),
    ):
        client = visitor(person)
        text = client.get(f"/approvals/{call['id']}").text
        assert reason in text
        assert 'id="approve"' not in text
        assert (
            vote(client, call).status_code == client.get(f"/approvals/{call['id']}/edit").status_code == 403
        )


def test_a_vote_on_another_digest_is_refused_and_keeps_its_comment(cast, shop, visitor):
    cast.guard(shop)
    response = vote(visitor(cast.reviewer), cast.agent.refund(), digest="0" * 64, comment="my long note")
    assert response.status_code == 409
    assert "my long note" in response.text


def test_a_redacted_argument_is_on_no_page_until_a_recorded_reveal(cast, shop, visitor):
    cast.guard(shop, refund={"redact": ["note"]})
    call = cast.agent.call("refund_order", {"order": "ORDER-1", "cents": 5, "note": CARD})
    review, client = f"/approvals/{call['id']}", visitor(cast.reviewer)
    run = f"/runs/{cast.events(call)[0][1]['run_id']}"
    assert not any(CARD in client.get(path).text for path in (review, f"{review}/edit"))
    assert "Reveal the redacted fields" in vote(client, call).text
    assert visitor(cast.admin).post(f"{review}/reveal").status_code == 403

    assert CARD in client.post(f"{review}/reveal", follow=True).text
    assert cast.events(call)[-1] == ("call.revealed", {"user": "rita", "round": 1})
    assert CARD not in visitor(cast.new_person("bo")).get(review).text
    assert not any(
        CARD in client.get(path).text for path in ("/", "/approvals/", f"/calls/{call['id']}", run)
    )
    vote(client, call)
    assert cast.agent.outcome(call)["status"] == "succeeded"
    assert CARD not in client.get(review).text


def test_a_redacted_field_that_the_call_leaves_alone_needs_no_reveal(cast, shop, visitor):
    cast.guard(shop, refund={"redact": ["total_cents"]})
    assert vote(visitor(cast.reviewer), cast.agent.refund()).status_code == 302


def test_a_change_to_a_redacted_field_needs_a_reveal(cast, shop, visitor):
    cast.guard(shop, refund={"redact": ["refunded_cents"]})
    assert vote(visitor(cast.reviewer), cast.agent.refund()).status_code == 422


def test_a_refused_edit_says_why_and_an_outdated_form_changes_nothing(cast, shop, visitor):
    cast.guard(shop)
    call, client = cast.agent.refund(), visitor(cast.reviewer)
    edit, typed = f"/approvals/{call['id']}/edit", {"field-0": "ORDER-1", "field-1": "999999"}
    assert client.post(edit, {**typed, "digest": "0" * 64}).status_code == 409
    refused = client.post(edit, {**typed, "digest": call["approval"]["digest"]})
    assert (refused.status_code, 'value="999999"' in refused.text) == (422, True)
    assert "More than was paid." in client.get(f"/approvals/{call['id']}").text
    assert "999999" not in client.get(f"/calls/{call['id']}").text


def test_rejecting_many_goes_on_past_one_that_has_changed(cast, shop, visitor):
    cast.guard(shop)
    stale, fresh = cast.agent.refund(1), cast.agent.refund(2)
    chosen = [f"{stale['id']}:{'0' * 64}", f"{fresh['id']}:{fresh['approval']['digest']}"]
    text = visitor(cast.reviewer).post("/approvals/reject", {"chosen": chosen}, follow=True).text
    assert "Rejected 1 call." in text
    assert "1 could not be rejected" in text
    assert [cast.agent.now(call)["status"] for call in (stale, fresh)] == ["pending_approval", "rejected"]


def test_a_grant_lets_the_next_call_through_until_it_is_revoked(cast, shop, visitor):
    cast.guard(shop, rules=[hold("send", grantable="30m")])
    first, client = cast.agent.call("send", {"n": 1}), visitor(cast.reviewer)
    assert "in this run for 30 min" in client.get(f"/approvals/{first['id']}").text
    assert 'name="grant"' not in client.get(f"/approvals/{cast.agent.refund()['id']}").text
    assert "plain number" in vote(client, first, grant="on", ceiling="3,5").text
    vote(client, first, grant="on", ceiling="3")
    assert re.search(r'"Up to"><div>3 ', client.get("/approvals/grants/").text)
    assert cast.agent.call("send", {"n": 2})["status"] == "succeeded"
    client.post(re.search(r"/approvals/grants/\d+/revoke", client.get("/approvals/grants/").text)[0])
    assert cast.agent.call("send", {"n": 3})["status"] == "pending_approval"


def test_a_grant_on_code_lets_only_that_code_through(cast, shop, visitor):
    cast.guard(shop, rules=[hold("send", grantable="30m")])
    code = {"query": "UPDATE orders SET paid = true WHERE id = 7"}
    first, client = cast.agent.call("send", code), visitor(cast.reviewer)
    assert "only exactly this call" in client.get(f"/approvals/{first['id']}").text
    assert "takes no ceiling" in cast.reviewer.approve(first, grant=True, ceiling=5).text
    vote(client, first, grant="on")
    cast.agent.outcome(first)
    assert cast.agent.call("send", code, key="again")["status"] == "succeeded"
    assert cast.agent.call("send", {"query": "DELETE FROM orders"})["status"] == "pending_approval"


def test_a_grant_on_plain_text_lets_no_code_through(cast, shop):
    cast.guard(shop, rules=[hold("send", grantable="30m")])
    first, waiting = (cast.agent.call("send", {"query": text}) for text in ("late orders", "DELETE FROM a"))
    assert cast.reviewer.approve(first, grant=True, cover_waiting=True).status_code == 200
    cast.agent.outcome(first)
    later = [cast.agent.call("send", {"query": text}) for text in ("lost orders", "DELETE FROM b")]
    statuses = [cast.agent.now(each)["status"] for each in (waiting, *later)]
    assert statuses == ["pending_approval", "succeeded", "pending_approval"]


def test_the_review_page_gives_the_context_of_the_call(cast, shop, visitor):
    budget = {
        "name": "refunds",
        "per": "agent",
        "tools": ["refund_order"],
        "amount": "args.cents",
        "limit": 9000,
    }
    config = shop.config(budgets=[budget], rules=[hold("refund_order", when="args.cents > 100")])
    config["tools"]["get_order"]["labels"] = ["untrusted"]
    cast.guard(shop)
    cast.apply(config)
    cast.agent.request("PUT", "/runs/r", {"task": "Help with a teapot"})
    read = cast.agent.call("get_order", {"order": "ORDER-1"}, run="r")
    call = cast.agent.call("refund_order", {"order": "ORDER-1", "cents": 700, "note": "100000"}, run="r")
    text = visitor(cast.reviewer).get(f"/approvals/{call['id']}").text
    for words in ("args.cents &gt; 100", "700 of 9,000", "Help with a teapot", "Atomic.", "untrusted result"):
        assert words in text
    # As the source of a value, as an earlier call, and as a call on the same resource.
    assert text.count(f"/calls/{read['id']}") == 3


def test_a_preview_that_changes_nothing_is_shown_open(cast, shop, visitor):
    inspect = {"resource": '"+ a line that is staged"', "summary": '"Commit"', "after": "resource"}
    cast.guard(shop, tools={"commit": {"effect": "write", "high_impact": True, "mock": {"inspect": inspect}}})
    text = visitor(cast.reviewer).get(f"/approvals/{cast.agent.call('commit')['id']}").text
    assert "What the inspection shows" in text
    assert "line listed added" in text


def test_pages_outlive_the_erasure_of_their_call(cast, shop, visitor):
    cast.guard(shop)
    call = cast.approved(cast.agent.refund())
    run = f"/runs/{cast.events(call)[0][1]['run_id']}"
    erase_principal(cast.tenant, "ada", reason="asked", actor="cli")
    client = visitor(cast.admin)
    for path in ("/", "/runs/", run, f"/calls/{call['id']}", f"/approvals/{call['id']}"):
        response = client.get(path, follow=True)
        assert response.status_code == 200
        assert "ORDER-1" not in response.text
    assert "have been erased" in response.text


def test_reads_do_not_bury_an_earlier_write_to_the_same_resource(cast, shop, visitor):
    cast.guard(shop)
    earlier = cast.approved(cast.agent.refund(run="first"))
    for number in range(NEARBY):
        cast.agent.call("get_order", {"order": "ORDER-1"}, run=f"read-{number}")
    again = cast.agent.refund(run="second")
    assert f"/calls/{earlier['id']}" in visitor(cast.reviewer).get(f"/approvals/{again['id']}").text


def test_the_page_names_what_the_approval_leaves_free_to_change(cast, shop, tab):
    cast.guard(shop)
    config = shop.config()
    config["tools"]["refund_order"]["http"]["inspect"]["volatile"] = ["note"]
    cast.apply(config)
    page = tab(cast.reviewer, f"/approvals/{cast.agent.refund()['id']}")
    assert page.locator("#volatile code").all_inner_texts() == ["note"]
