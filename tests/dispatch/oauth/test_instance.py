"""Connections in a gateway of several processes, which is killed, has its keys rotated, and is restored."""

import json
import signal
import threading
import time
from types import SimpleNamespace

import pytest

from examples.oauth.provider import CLIENT_SECRET
from tests.dispatch.oauth.test_consent import APPLICATION, confirm
from tests.support.forks import Forks
from tests.support.oauth import Browser, mail_config, mail_provider
from tests.support.processes import Instance


@pytest.fixture(scope="module")
def mail():
    with mail_provider() as running:
        yield running


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, mail):
    folder = tmp_path_factory.mktemp("gateway")
    config = mail_config(mail, secret="SHOP_TOKEN", confirm_url=APPLICATION, revoke_url=None)
    as_itself = mail_config(mail, secret="SHOP_TOKEN", per=None, authorize_url=None)
    config["credentials"]["own"] = as_itself["credentials"]["mail"]
    with Instance(folder, SECONDKEY_LEASE_SECONDS="3") as instance:
        instance.guard(SimpleNamespace(config=lambda: config, token=CLIENT_SECRET))
        with Forks(folder, instance.settings) as instance.forks:
            yield instance


def test_a_burst_across_processes_makes_one_token_request(gateway, mail):
    mail.grants.clear()
    mail.before_token = lambda: time.sleep(0.3)

    workers = [gateway.forks.start(module="tests.support.token_worker") for _ in range(3)]
    for each in workers:
        each.says("waiting")
    for each in workers:
        each.signal(signal.SIGUSR1)

    (token,) = {each.says(r"got .*\n").output.split("got ")[1].strip() for each in workers}
    mail.before_token = lambda: None
    assert (token in mail.access_tokens, len(mail.grants)) == (True, 1)


@pytest.mark.no_database
def test_a_connection_survives_or_says_that_it_must_be_made_again(tmp_path, gateway, mail):
    server = gateway.forks.start("serve", "--port", gateway.port).says("is ready")
    agent, browser = gateway.agent, Browser()

    def run(*arguments):
        process = gateway.forks.start(*arguments)
        assert process.wait() == 0, process.output
        return process.output

    def me(who, **more):
        return agent.call("me", {}, on_behalf_of=who, **more)

    for who in ("steady", "revoked", "killed"):
        address = confirm(agent, browser.begin(me(who)["connect_url"]), who).json()["url"]
        browser.get(browser.consent(address, who))
    run("backup", "--unencrypted", backup := tmp_path / "before.skb")
    mail.access_tokens.clear()
    assert me("steady")["status"] == "succeeded"  # so the backup's refresh token is spent
    (listed,) = json.loads(run("connection", "list", "--principal", "revoked", "--json"))
    run("connection", "revoke", listed["id"])

    rotated, is_dead = threading.Event(), threading.Event()
    mail.after_token = lambda: (rotated.set(), is_dead.wait(60))
    me("killed", wait=0)
    assert rotated.wait(60)
    server.kill()
    is_dead.set()

    run("restore", backup, "--replace")
    run("keys", "rotate", "encryption")
    gateway.serve()  # not a fork, which would start with the old keys
    mail.access_tokens.clear()

    assert me("steady")["data"]["sub"] == "steady"
    assert [me(who)["error"]["code"] for who in ("revoked", "killed")] == ["connection_required"] * 2
    listed = json.loads(gateway.run("connection", "list", "--json").stdout)
    assert {each["principal"]: each["state"] for each in listed} == {"steady": "active", "killed": "broken"}
