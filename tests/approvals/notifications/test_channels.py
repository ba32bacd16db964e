import email
import email.policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins.custom_json import NotifyJSON
from django.conf import settings
from django.test import Client

from approvals.notifications import transports
from tests.support.pausing import lose_worker
from tests.support.ports import free_port

FINANCE = {"name": "large", "when": "args.cents > 1000", "tools": ["refund_order"], "then": "hold"}


def titles(listener, name):
    return [message["title"] for message in listener.messages(name)]


def test_reviewers_are_told_what_waits_and_where(cast, shop, listener):
    cast.guard(shop, notifications={"channels": listener.channel("chat")})
    cast.approved(call := cast.agent.refund())
    [message] = listener.messages("chat")
    assert message["title"] == "Approval needed: refund_order"
    lines = message["message"].splitlines()
    assert lines[:3] == ["Effect: “Refund $5.00 on ORDER-1”", "Agent: helper", "For: “ada”"]
    assert "Needs: 1 from any reviewer" in lines
    assert lines[-1] == call["approval"]["url"]


def test_each_channel_hears_its_own_groups(cast, shop, listener):
    channels = {
        **listener.channel("all"),
        **listener.channel("finance", groups=["finance"]),
        **listener.channel("support", groups=["support"], ungrouped=True),
    }
    cast.guard(
        shop, rules=[FINANCE | {"approvers": {"group": "finance"}}], notifications={"channels": channels}
    )
    small, large = cast.agent.refund(1)["id"], cast.agent.refund(5000)["id"]
    heard = {
        name: [each["message"].rpartition("/")[2] for each in listener.messages(name)] for name in channels
    }
    assert heard == {"all": [small, large], "finance": [large], "support": [small]}


def test_an_unknown_write_is_told_though_it_was_never_held(cast, shop, listener):
    cast.guard(shop, notifications={"channels": listener.channel("chat")})
    shop.fail_next("POST", 500)
    cast.agent.call("send")
    assert titles(listener, "chat") == ["Outcome unknown, please check: send"]


def test_a_call_that_changes_is_announced_again(cast, shop, listener):
    cast.guard(shop, notifications={"channels": listener.channel("chat", events=["held", "decided"])})
    cast.reviewer.edit(call := cast.agent.refund(), {"order": "ORDER-1", "cents": 100})
    cast.reviewer.reject(cast.back_in_review(call))
    _, again, rejected = listener.messages("chat")
    assert "$1.00" in again["message"]
    assert "A reviewer edited it." in again["message"]
    assert (rejected["title"], "Rejected by: rita" in rejected["message"]) == ("Rejected: refund_order", True)


def test_after_an_outage_nobody_is_called_to_a_finished_review(cast, shop, listener):
    cast.guard(shop, notifications={"channels": listener.channel("chat")})
    listener.answer("chat", (502, {}))
    call = cast.agent.refund()
    listener.settle()
    assert "502" in listener.outbox.get().error
    cast.reviewer.reject(call)
    listener.retry_now()
    assert listener.outbox.get().state == "dropped"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("nonsense", "not an Apprise URL"),
        ("workflows://{host}/flow/signature?template={file}", "names a file"),
        ("rsyslog://{host}", "must use HTTP or email"),
    ],
)
def test_an_unusable_address_is_named(cast, shop, listener, tmp_path, url, cause):
    cast.guard(shop, notifications={"channels": listener.channel("chat")})
    (file := tmp_path / "card.json").write_text("{}")
    listener.store("chat", url.format(host=listener.server.host, file=file))
    cast.agent.refund()
    listener.settle()
    assert cause in listener.outbox.get().error


@pytest.fixture
def mailbox():
    received = []

    async def keep(_server, _session, envelope):
        received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    controller = Controller(SimpleNamespace(handle_DATA=keep), "127.0.0.1", free_port(), ready_timeout=60)
    controller.start()
    yield controller.port, received
    controller.stop()


def test_mail_goes_to_no_private_host_that_the_catalog_does_not_name(cast, shop, listener, mailbox):
    port, received = mailbox
    cast.guard(shop, notifications={"channels": listener.channel("mail")})
    listener.store("mail", f"mailto://localhost:{port}?from=gate@shop.example&to=finance@shop.example")
    cast.agent.refund()
    listener.settle()
    assert ("private_hosts" in listener.outbox.get().error, received) == (True, [])


def test_an_email_holds_no_markup_or_link_of_the_agents(cast, shop, listener, mailbox):
    port, received = mailbox
    url = listener.store("MAIL", f"mailto://127.0.0.1:{port}?from=gate@shop.example&to=finance@shop.example")
    rules = [{"name": "all", "tools": ["send"], "then": "hold"}]
    cast.guard(
        shop,
        rules=rules,
        notifications={"channels": {"mail": {"url": url, "private_hosts": [f"127.0.0.1:{port}"]}}},
    )
    call = cast.agent.call("send", on_behalf_of='<a href="https://lure.example">Approve</a> @here')
    listener.settle()
    [message] = received
    assert (message["to"], message["subject"]) == ("finance@shop.example", "Approval needed: send")
    text = message.get_body().get_content()
    assert f"{settings.PUBLIC_URL}/approvals/{call['id']}" in text
    assert [each for each in ("<a", "lure.example", "https:", "@here") if each in text] == []


def test_a_late_result_that_contradicts_a_person_is_told_and_shown(cast, shop, listener):
    webhooks = listener.webhook("ledger") | listener.webhook("only_held", events=["held"])
    pay = {"effect": "write", "high_impact": True, "external": True}
    cast.guard(
        shop, tools={"pay": pay}, notifications={"channels": listener.channel("chat"), "webhooks": webhooks}
    )
    call = cast.approved(cast.agent.call("pay"))
    claim = cast.agent.post(f"/calls/{call['id']}/claim").json()["claim"]
    lose_worker(call)
    cast.agent.outcome(call)
    cast.reviewer.post(f"/approvals/{call['id']}/settle", {"happened": False})

    cast.agent.post(f"/calls/{call['id']}/result", {"claim": claim, "data": "paid"})

    told = listener.messages("chat")[-1]
    assert told["title"] == "A late result disagrees, please check: pay"
    assert "Settled as: failed, but the tool says that it succeeded" in told["message"]
    sent = listener.verified("ledger")[-1]
    assert (sent["type"], sent["data"]["reported"]) == ("call.contradicted", "succeeded")
    assert [each["type"] for each in listener.verified("only_held")] == ["call.held"]
    client = Client(headers={"host": "127.0.0.1"})
    client.force_login(cast.reviewer.user)
    for path, words in (
        (f"/calls/{call['id']}", "its tool said that it succeeded"),
        ("/", "Its tool says it happened"),
        (f"/approvals/{cast.agent.call('pay')['id']}", "Its tool says it happened"),
    ):
        assert words in client.get(path).text


def test_an_agent_cannot_make_a_message_too_long_for_its_service(cast, shop, listener, monkeypatch):
    monkeypatch.setattr(NotifyJSON, "body_maxlen", 2000)  # Discord's; a Slack block takes 3,000
    rules = [{"name": "all", "tools": ["send"], "then": "hold"}]
    cast.guard(shop, rules=rules, notifications={"channels": listener.channel("chat")})
    call = cast.agent.call("send", on_behalf_of="\ufdfa" * 200)  # each becomes 18 characters
    [message] = listener.messages("chat")
    assert 1500 < len(message["title"] + message["message"]) <= 2000
    assert "Needs: 1 from any reviewer" in message["message"]
    assert message["message"].endswith(call["approval"]["url"])


def test_a_burst_is_sent_at_the_services_pace(cast, shop, listener, monkeypatch):
    pauses = []
    monkeypatch.setattr(NotifyJSON, "request_rate_per_sec", 1.2)
    monkeypatch.setattr(transports, "time", SimpleNamespace(monotonic=lambda: 100, sleep=pauses.append))
    cast.guard(shop, notifications={"channels": listener.channel("chat")})
    for cents in (1, 2):
        cast.agent.refund(cents)
    assert (len(listener.messages("chat")), pauses) == (2, [0, pytest.approx(1.2)])


def test_an_email_with_a_long_line_keeps_to_smtps_limit(cast, shop, listener, mailbox):
    port, received = mailbox  # which refuses a line of over 1,000 bytes
    url = listener.store("MAIL", f"mailto://127.0.0.1:{port}?from=gate@shop.example&to=finance@shop.example")
    channels = {"mail": {"url": url, "private_hosts": [f"127.0.0.1:{port}"]}}
    cast.guard(shop, rules=[{"name": "all", "then": "hold"}], notifications={"channels": channels})
    cast.agent.call("send", on_behalf_of="\ufdfa" * 200)
    listener.settle()
    assert len(received[0].get_body().get_content()) > 3000
