"""Telling owners what others did to their accounts."""

import email
import re
from datetime import timedelta

import pytest
from aiosmtpd.controller import Controller
from django.core.exceptions import ImproperlyConfigured
from django.test import override_settings
from django.utils import timezone
from django.utils.html import strip_tags

from accounts import actions, links, notices
from accounts.mail import Mail, mail_settings
from accounts.models import Intervention
from tests.support.accounts import PASSWORD, new_user, text_of, visitor
from tests.support.ports import free_port
from tests.support.waiting import at_once, eventually


def banner(client):
    found = re.search(r'id="account-notices".*?</form>', text_of(client.get("/approvals/")), re.DOTALL)
    return found[0] if found else ""


def dismiss(client, shown):
    return client.post("/accounts/notices/dismiss/", {"up_to": re.search(r'"up_to" value="(.*?)"', shown)[1]})


def test_each_deed_is_on_the_owners_next_page_and_on_nobody_elses(tenant, ada):
    for _ in range(3):
        links.sign_in_link(ada, actor="user:adam")
    actions.issue_token(ada, actor="cli", can_vote=False)
    actions.set_password(ada, PASSWORD, actor="cli")
    actions.change_user(ada, actor="user:adam", principal_ids=["u-1"])

    said = strip_tags(banner(visitor(ada)))
    assert "adam made a sign-in link for your account, 3 times" in said
    for deed in ("line issued an API token", "line set the password", "adam changed the principal ids"):
        assert deed in said
    assert banner(visitor(new_user(tenant, "bo"))) == ""


def test_whoever_took_the_account_cannot_dismiss_the_notice_for_its_owner(ada):
    (intruder := visitor()).post(links.sign_in_link(ada, actor="user:adam"))
    dismiss(intruder, banner(intruder))
    assert (banner(intruder), "adam" in banner(visitor(ada))) == ("", True)

    ada.interventions.update(seen_at=timezone.now() - notices.AFTER_DISMISSAL)
    assert banner(visitor(ada)) == ""
    assert "adam made a sign-in link" in strip_tags(text_of(visitor(ada).get("/accounts/")))


def test_dismissing_leaves_a_notice_that_came_since_the_page(ada):
    links.sign_in_link(ada, actor="user:adam")
    shown = banner(client := visitor(ada))
    links.sign_in_link(ada, actor="user:bea")
    dismiss(client, shown)
    assert ("adam" in banner(client), "bea" in banner(client)) == (False, True)
    assert client.post("/accounts/notices/dismiss/", {"up_to": "soon"}).status_code == 422


class Mailbox:
    def __init__(self):
        self.received, self.full = [], set()

    async def handle_DATA(self, server, session, envelope):
        if self.full & set(envelope.rcpt_tos):
            return "452 Mailbox full"
        self.received.append(
            (*envelope.rcpt_tos, email.message_from_bytes(envelope.content).get_payload(decode=True).decode())
        )
        return "250 OK"

    def told_of(self, deed):
        return sorted(to for to, body in self.received if deed in body)


@pytest.fixture
def mailbox(db, monkeypatch):
    Intervention.objects.update(mail_at=None)  # other tests' mail
    controller = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    controller.start()
    monkeypatch.setenv("SECONDKEY_SMTP_URL", f"smtp://127.0.0.1:{controller.port}")
    monkeypatch.setenv("SECONDKEY_MAIL_FROM", "Secondkey <secondkey@shop.example>")
    with override_settings(MAIL=mail_settings()):
        yield controller.handler
    controller.stop()


def test_a_worker_mails_the_owner_even_at_an_address_that_the_admin_replaced(tenant, server, mailbox):
    fay = new_user(tenant, "fay", email="fay@shop.example")
    actions.change_user(fay, actor="user:adam", email="adam@shop.example")
    link = links.sign_in_link(fay, actor="user:adam")

    eventually(lambda: len(mailbox.received) == 4)
    for deed in ("adam changed the email address", "adam made a sign-in link"):
        assert mailbox.told_of(deed) == ["adam@shop.example", "fay@shop.example"]
    assert link.rpartition("/")[2] not in str(mailbox.received)


def test_refused_mail_is_tried_again_and_nobody_gets_it_twice(tenant, mailbox):
    mailbox.full = {"old@shop.example"}
    fay = new_user(tenant, "fay", email="old@shop.example")
    actions.change_user(fay, actor="cli", email="new@shop.example")
    at_once(4, lambda _: notices.send_mail())
    eventually(lambda: fay.interventions.get().mail_to == ["old@shop.example"])

    mailbox.full = set()
    fay.interventions.update(mail_at=timezone.now() - timedelta(seconds=1))
    notices.send_mail()
    eventually(lambda: fay.interventions.get().mail_at is None)
    assert mailbox.told_of("changed the email") == ["new@shop.example", "old@shop.example"]


def configured(monkeypatch, url, sender="a@shop.example"):
    monkeypatch.setenv("SECONDKEY_SMTP_URL", url)
    monkeypatch.setenv("SECONDKEY_MAIL_FROM", sender)
    return mail_settings()


def test_mail_that_leaves_the_machine_needs_tls(monkeypatch):
    usual = {"host": "mail.example", "username": "a@b", "password": "p/w", "timeout": 15}
    assert [configured(monkeypatch, f"{each}://a%40b:p%2Fw@mail.example") for each in ("smtp", "smtps")] == [
        Mail("a@shop.example", {**usual, "port": 587, "use_ssl": False, "use_tls": True}),
        Mail("a@shop.example", {**usual, "port": 465, "use_ssl": True, "use_tls": False}),
    ]


@pytest.mark.parametrize(
    ("url", "sender", "named"),
    [
        ("mail.example", "a@b.example", "SMTP_URL"),
        ("smtp://a:hush/x@mail.example", "a@b.example", "SMTP_URL"),
        ("", "a@b.example", "SMTP_URL"),
        ("smtp://a:hush@mail.example", "", "MAIL_FROM"),
    ],
)
def test_a_bad_mail_setting_is_named_without_its_password(monkeypatch, url, sender, named):
    with pytest.raises(ImproperlyConfigured, match=named) as caught:
        configured(monkeypatch, url, sender)
    assert "hush" not in str(caught.value)
